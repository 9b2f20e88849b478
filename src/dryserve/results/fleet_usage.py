"""What each replica and pool did, and for how long it was held."""

from collections.abc import Set

from dryserve.catalog.devices import Gpu
from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Tenant
from dryserve.cluster.pod import Pod
from dryserve.cluster.pool import Pool
from dryserve.results.any_trust import judge_pool
from dryserve.results.bottleneck import bottleneck, links_bind
from dryserve.results.host_usage import HostUsage
from dryserve.results.latency import Measures, grouped
from dryserve.results.link_floor import LinkFloor
from dryserve.results.remedy import remedy
from dryserve.results.schema import HostResult, PoolResult, ReplicaResult, TokenCounts
from dryserve.results.spending import Spending, Use, idle_share, utilisation
from dryserve.results.trust import load_of
from dryserve.results.work_floor import ClusterFloor, WorkFloor
from dryserve.workload.request import US_PER_S, Request

_NOTABLE_WAIT = 0.25  # A GPU that waits this share of the time is told how not to.
_NOTABLE_CROWDED_WAIT = 0.1  # Waits for neighbours come in bursts, which a tail feels sooner.


class FleetUsage:
    """Times count from the first arrival, and end with the last answer."""

    def __init__(self, fleet: Fleet, tenants: list[Tenant], measures: Measures) -> None:
        self.pods, self.pools = fleet.pods, list(fleet.pools.values())
        self.tenants, self.measures = tenants, measures
        self.start_us, self.end_us = int(fleet.clock.start_us), measures.end_us
        self.is_split = any(pool.keys.role == "prefill" for pool in self.pools)
        names = list(fleet.pools)
        self.pool_of_replica = [names.index(pod.endpoint.pool) for pod in self.pods]
        floors = [
            (WorkFloor(pool.server.settings, pool.timer, pool.host), pool.most_serving)
            for pool in self.pools
        ]
        reserves = [[names.index(name) for name in pool.chain[1:]] for pool in self.pools]
        self.floor = ClusterFloor(floors, self.pool_of_replica, reserves)
        if self.is_split or any(pool.keys.kv_offload for pool in self.pools):
            self.floor.links = LinkFloor([self.pools[index] for index in self.pool_of_replica])
        groups = dict(enumerate(grouped(measures.requests, self.pool_of_replica)))
        self.sent = {pool.name: groups.get(index, []) for index, pool in enumerate(self.pools)}
        self.spending = {
            pool.name: Spending(pool, self._use(pool, floor))
            for pool, (floor, _) in zip(self.pools, floors, strict=True)
        }
        self.hosts = {pool.name: self._host_usage(pool) for pool in self.pools if pool.billing.host}

    def host_joules(self) -> float | None:
        hosts = self.hosts.values()
        return sum(host.joules(self._held_us(host.pool)) for host in hosts) if hosts else None

    def joules(self) -> float:
        return sum(pod.tally.joules_above_idle for pod in self.pods) + sum(
            pool.timer.idle_watts * (self._held_us(pool) / US_PER_S) for pool in self.pools
        )

    def replica_results(self) -> dict[str, ReplicaResult]:
        groups = grouped(self.measures.requests, list(range(len(self.pods))))
        return {
            pod.endpoint.name: self._replica_result(pod, self._measured(requests))
            for pod, requests in zip(self.pods, groups, strict=True)
        }

    def pool_results(self, troubles: set[str]) -> dict[str, PoolResult]:
        return {pool.name: self._pool_result(pool, troubles) for pool in self.pools}

    def busiest_pool(self, troubles: Set[str] = frozenset()) -> Pool:
        """One that its links hold back comes first. A prefill pool cannot slow an answer down."""
        if len(self.pools) == 1:
            return self.pools[0]
        times_s = self.floor.least_times_s([r for r in self.measures.requests if r.completed])
        only_decoding = bool(troubles) and troubles <= {"tpot", "itl"}

        def blame(index: int) -> tuple[bool, bool, float]:
            pool = self.pools[index]
            is_spared = only_decoding and pool.keys.role == "prefill"
            return self._links_bind(pool, troubles), not is_spared, times_s[index]

        return self.pools[max(range(len(self.pools)), key=blame)]

    def link_busy(self, pool: Pool) -> float:
        """The share of time for which a replica's link to others is in use."""
        times_us = [int(pod.tally.link_busy_us) // pool.keys.dp for pod in pool.pods]
        return self._share_of_ready(pool, times_us)

    def imbalance(self, replicas: dict[str, ReplicaResult]) -> float:
        """The most requests on one replica over its fair share, by the time that it was open.

        Replicas that were open for under half of the longest time in their pool are left out.
        """
        worst = 1.0
        for pool in self.pools:
            open_us = {p.endpoint.name: self._span_us(p.ready_us, p.closed_us) for p in pool.pods}
            least_us = max([1, *open_us.values()]) / 2
            sent = {n: replicas[n].requests.arrived for n, us in open_us.items() if us >= least_us}
            if total := sum(sent.values()):
                total_us = sum(open_us[name] for name in sent)
                worst = max(worst, *(n * total_us / (total * open_us[k]) for k, n in sent.items()))
        return worst

    def _replica_result(self, pod: Pod, own: Measures) -> ReplicaResult:
        ready_us = self._span_us(pod.ready_us, pod.end_us)
        return ReplicaResult(
            pool=pod.endpoint.pool,
            start_s=self._span_us(self.start_us, pod.start_us) / US_PER_S,
            ready_s=self._span_us(self.start_us, pod.ready_us) / US_PER_S if ready_us else None,
            end_s=self._span_us(self.start_us, pod.end_us) / US_PER_S,
            requests=own.counts(),
            tokens=TokenCounts(own.input_tokens, own.output_tokens),
            prefix_hit_rate=own.cached_tokens / max(1, own.input_tokens),
            preemptions=own.preemptions,
            busy=self._busy_us(pod) / max(1, ready_us),
            ttft_ms=own.latency("ttft"),
        )

    def _pool_result(self, pool: Pool, troubles: set[str]) -> PoolResult:
        own, spending = self._measured(self.sent[pool.name]), self.spending[pool.name]
        spills = [tenant.lane.holds_in_reserve(pool) for tenant in self.tenants]
        ready_us = [self._span_us(pod.ready_us, pod.end_us) for pod in pool.pods]
        tallies = [pod.tally for pod in pool.pods]
        binds = bottleneck(tallies, ready_us, troubles, self._window_hurts_most(pool))
        if self._links_bind(pool, troubles):
            binds = "interconnect"
        return PoolResult(
            device=pool.server.device.name,
            gpus_per_replica=pool.server.device_count * isinstance(pool.server.device, Gpu),
            mean_replicas=spending.use.held,
            peak_replicas=pool.peak_replicas,
            replica_seconds=self._held_us(pool) / US_PER_S,
            usd_per_hour=spending.usd_per_hour,
            bottleneck=binds,
            engine=pool.server.settings,
            trust=judge_pool(pool, load_of(own, max(1, sum(ready_us)) / US_PER_S)),
            buy=pool.billing.buy,
            utilisation=utilisation([spending]),
            idle_share=idle_share([spending]),
            co2_grams_per_hour=spending.co2_grams_per_hour,
            interruptions=pool.interruptions,
            spilled=sum(spills[r.stream_index] for r in own.requests) if any(spills) else 0,
            host=self._host_result(pool, binds, own),
            role=pool.keys.role,
            nodes_per_replica=pool.server.layout.nodes
            if isinstance(pool.server.device, Gpu)
            else 1,
        )

    def _links_bind(self, pool: Pool, troubles: Set[str]) -> bool:
        if not pool.fittings:
            return False
        in_tiers_us = [
            max([0, *(int(store.busy_us) for store in pod.tally.stores)]) for pod in pool.pods
        ]
        busy = max(self.link_busy(pool), self._share_of_ready(pool, in_tiers_us))
        return links_bind(busy, self.sent[pool.name], troubles)

    def _share_of_ready(self, pool: Pool, times_us: list[int]) -> float:
        ready_us = sum(self._span_us(pod.ready_us, pod.end_us) for pod in pool.pods)
        return min(1.0, sum(times_us) / max(1, ready_us))

    def _window_hurts_most(self, pool: Pool) -> bool:
        """Whether the request that waited longest for its first token met a spell of neighbours."""
        host = pool.host.machine
        if host.is_always_busy or not host.neighbours:
            return False

        def waited_until_us(request: Request) -> int:
            return min(int(request.first_token_us), int(request.end_us))

        requests = self.sent[pool.name]
        worst = max(requests, key=lambda r: waited_until_us(r) - r.arrival_us, default=None)
        return worst is not None and (
            worst.arrival_us - self.start_us < host.until_us
            and waited_until_us(worst) - self.start_us > host.from_us
        )

    def _host_usage(self, pool: Pool) -> HostUsage:
        ready_us = sum(self._span_us(pod.ready_us, pod.end_us) for pod in pool.pods)
        return HostUsage(pool, ready_us, sum(map(self._busy_us, pool.pods)))

    def _host_result(self, pool: Pool, binds: str, own: Measures) -> HostResult | None:
        if pool.billing.host is None:
            return None
        usage = self.hosts[pool.name]
        needs_cure = binds == "host-cpu" or usage.gpu_wait_share > _NOTABLE_WAIT
        needs_cure |= usage.crowded_wait_share > _NOTABLE_CROWDED_WAIT
        hit_rate = own.cached_tokens / max(1, own.input_tokens)
        return HostResult(
            control=pool.server.settings.control,
            cores=int(pool.host.machine.cores),
            cores_in_use=usage.cores_in_use,
            threads={name: use.busy for name, use in usage.threads.items()},
            gpu_wait_share=usage.gpu_wait_share,
            remedy=remedy(usage, hit_rate) if needs_cure else None,
            usd_per_hour=pool.billing.host.usd_per_hour,
        )

    def _use(self, pool: Pool, floor: WorkFloor) -> Use:
        duration_us = self.end_us - self.start_us
        held = self._held_us(pool) / duration_us
        served = [request for request in self.sent[pool.name] if request.completed]
        joules = sum(pod.tally.joules_above_idle for pod in pool.pods)
        return Use(
            paid=max(held, pool.most_replicas) if pool.billing.buy == "owned" else held,
            held=held,
            busy=sum(map(self._busy_us, pool.pods)) / duration_us,
            needed=floor.least_time_s(served) * US_PER_S / duration_us if served else 0.0,
            watts_above_idle=joules * US_PER_S / duration_us,
        )

    def _busy_us(self, pod: Pod) -> int:
        """A step is counted as it starts, and the last may outlive the replica."""
        in_steps_us = sum(int(time.total_us) for time in pod.tally.by_limit)
        return min(in_steps_us, self._span_us(pod.ready_us, pod.end_us))

    def _measured(self, requests: list[Request]) -> Measures:
        is_all = len(requests) == len(self.measures.requests) and not self.is_split
        return self.measures if is_all else Measures(requests, [], False)

    def _held_us(self, pool: Pool) -> int:
        return sum(self._span_us(pod.start_us, pod.end_us) for pod in pool.pods)

    def _span_us(self, from_us: int, to_us: int) -> int:
        return max(0, min(to_us, self.end_us) - from_us)
