"""Overflow: a request is offered to a later pool only when the earlier ones have no room."""

from collections.abc import Callable

from mypy_extensions import i64

from dryserve.cluster.policies.saturation import Detector
from dryserve.cluster.policies.view import Endpoint
from dryserve.cluster.pool import Pool


class Basin:
    """One pool's part in it."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.overflows = pool.keys.overflow is not None
        self.in_flight: i64 = pool.room.in_flight
        self.pending_tokens: i64 = pool.room.pending_tokens
        self.kv_usage: float = pool.room.kv_usage
        self.endpoints: list[Endpoint] = []

    def with_room(self) -> list[Endpoint]:
        """The same list if all have, since routers remember scores by the list."""
        roomy = [
            endpoint
            for endpoint in self.endpoints
            if endpoint.in_flight < self.in_flight
            and endpoint.pending_tokens <= self.pending_tokens
            and endpoint.kv_usage <= self.kv_usage
        ]
        return self.endpoints if len(roomy) == len(self.endpoints) else roomy


class Spillway:
    """`tiers` are tried in turn. The pools in `apart` have no part in any overflow.

    Where a detector queues or sheds requests, a pool that it finds saturated has no room either.
    Otherwise it would hold them back before they could ever fill the pool.
    """

    def __init__(
        self, tiers: list[list[Pool]], apart: list[Pool], detector: Detector | None, ceiling: float
    ) -> None:
        self.tiers = [[Basin(pool) for pool in tier] for tier in tiers]
        self.apart = [Basin(pool) for pool in apart]
        self.detector = detector
        self.ceiling = ceiling
        self.reserves = {pool.name for tier in tiers[1:] for pool in tier}
        self.wake: Callable[[Pool], None] = lambda pool: None

    def refresh(self, endpoints: list[Endpoint]) -> None:
        for basins in [*self.tiers, self.apart]:
            for basin in basins:
                basin.endpoints = [e for e in endpoints if e.pool == basin.pool.name]

    def offer(self, now_us: i64) -> list[Endpoint]:
        """Empty only if no replica at all is ready."""
        offered = self._first_with_room(now_us)
        for basin in self.apart:
            offered = _joined(offered, basin.endpoints)
        return offered

    def _first_with_room(self, now_us: i64) -> list[Endpoint]:
        """Or else all the full ones. It wakes the first pool at zero that it passes."""
        help_is_coming = False
        for tier in self.tiers:
            roomy: list[Endpoint] = []
            for basin in tier:
                roomy = _joined(roomy, self._with_room(basin, now_us))
            if roomy:
                return roomy
            for basin in tier:
                pool = basin.pool
                if not basin.endpoints and not help_is_coming:
                    if not pool.wanted and pool.keys.autoscaling:
                        self.wake(pool)
                    help_is_coming = bool(pool.wanted or pool.keys.autoscaling)
        full: list[Endpoint] = []
        for tier in self.tiers:
            for basin in tier:
                full = _joined(full, basin.endpoints)
        return full

    def _with_room(self, basin: Basin, now_us: i64) -> list[Endpoint]:
        if not basin.overflows:
            return basin.endpoints
        roomy = basin.with_room()
        if self.detector is not None and self.detector.level(roomy, now_us) >= self.ceiling:
            return []
        return roomy


def _joined(some: list[Endpoint], others: list[Endpoint]) -> list[Endpoint]:
    """In order of their indexes, as routers expect."""
    if not some or not others:
        return some or others
    return sorted(some + others, key=lambda endpoint: endpoint.index)
