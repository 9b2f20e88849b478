"""A floor on the time that requests need to move their KV: between replicas, and from tiers."""

from collections import defaultdict

from dryserve.cluster.pool import Pool
from dryserve.workload.request import Request

_LINK = "link"


class LinkFloor:
    """That of the busiest kind of link, were each pool's replicas evenly loaded."""

    def __init__(self, pool_of_replica: list[Pool]) -> None:
        self.pool_of_replica = pool_of_replica

    def least_time_s(self, requests: list[Request]) -> float:
        moved: dict[tuple[Pool, str], float] = defaultdict(float)  # Bytes.
        for request in requests:
            first = request.prefill or request
            if request.replica < 0:
                continue
            if request.prefill and request.load:
                for leg in (request.prefill, request):
                    moved[self.pool_of_replica[leg.replica], _LINK] += request.load.size_bytes
            if (load := first.load) and (tokens := int(load.host_tokens + load.disk_tokens)):
                pool = self.pool_of_replica[first.replica]
                moved[pool, "host"] += load.size_bytes  # What comes from disk passes through it.
                moved[pool, "disk"] += load.size_bytes * int(load.disk_tokens) / tokens
        return max((size / _bytes_per_s(*way) for way, size in moved.items()), default=0.0)


def _bytes_per_s(pool: Pool, way: str) -> float:
    assert pool.fittings is not None
    if way == _LINK:
        gb_per_s = pool.link_gbit_per_s / 8 * pool.keys.dp
    else:
        _, gb_per_s = pool.fittings.tiers.get(way, (0, float("inf")))
    return 1e9 * gb_per_s * max(1, pool.most_serving)
