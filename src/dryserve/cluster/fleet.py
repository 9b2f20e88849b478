"""The pods of all pools: starting them, draining them, and losing them."""

from collections.abc import Callable
from functools import partial

from mypy_extensions import i64

from dryserve.cluster.clock import Clock
from dryserve.cluster.pod import Agenda, Pod
from dryserve.cluster.policies.view import Endpoint
from dryserve.cluster.pool import Pool
from dryserve.engine.tally import Gaps
from dryserve.workload.request import NEVER


class Fleet:
    def __init__(self, pools: list[Pool], clock: Clock, keep_steps: bool) -> None:
        self.pools = {pool.name: pool for pool in pools}
        self.clock = clock
        self.keep_steps = keep_steps
        self.publishes_kv_events = False
        self.pods: list[Pod] = []  # All there have been, by their endpoints' index.
        self.held: list[Pod] = []  # Starting, open or draining.
        self.open: list[Pod] = []
        self.agenda = Agenda()
        self.gaps: dict[str, Gaps] = {}  # One table for each stream, whatever the replica.
        self.on_change: Callable[[], None] = lambda: None  # Of which pods are open, or may be.
        self.on_ready: Callable[[Pod], None] = lambda pod: None
        self.on_end: Callable[[Pod], None] = lambda pod: None

    def start(self, pool: Pool, count: int, cold: bool) -> None:
        for _ in range(count):
            pod = self._new_pod(pool)
            pool.wanted.append(pod)
            if cold:
                self.clock.at(pod.start_us + pool.cold_start_us, partial(self._warmed_up, pod))
            else:
                self._make_ready(pod)
        held = [p for p in self.held if p.endpoint.pool == pool.name and p.end_us == NEVER]
        pool.peak_replicas = max(pool.peak_replicas, len(held))
        self._changed()

    def keep_out(self, pool: Pool, count: int) -> None:
        """Pods that are held and paid for, and never ready."""
        for _ in range(count):
            self._new_pod(pool).closed_us = self.clock.now_us
        pool.peak_replicas += count

    def drain(self, pod: Pod) -> None:
        """It takes no more requests, and is given back when it has answered those that it has."""
        self._close(pod)
        self._changed()
        self.end_if_drained(pod)

    def evict(self, pod: Pod) -> None:
        """It drains, and as in a Deployment another is started at once."""
        if pod.closed_us == NEVER:
            self._close(pod)
            self.end_if_drained(pod)
            self.start(self.pools[pod.endpoint.pool], 1, True)

    def end_if_drained(self, pod: Pod) -> None:
        if pod.closed_us != NEVER and pod.end_us == NEVER and not pod.endpoint.in_flight:
            self._end(pod)

    def lose(self, pod: Pod, replaced: bool) -> None:
        pool = self.pools[pod.endpoint.pool]
        was_wanted = pod.closed_us == NEVER
        if was_wanted:
            self._close(pod)
        pod.end_us = self.clock.now_us
        self.start(pool, int(replaced and was_wanted), True)
        self._end(pod)

    def scrape(self, time_us: i64) -> None:
        for pod in self.open:
            pod.scrape(time_us)

    def _new_pod(self, pool: Pool) -> Pod:
        settings, name = pool.server.settings, f"{pool.name}-{len(pool.pods)}"
        blocks = settings.num_gpu_blocks * settings.data_parallel_size
        endpoint = Endpoint(len(self.pods), name, pool.name, settings.block_size, blocks)
        endpoint.capacity_tokens = settings.replica_capacity_tokens
        endpoint.role, endpoint.max_adapters = pool.keys.role, settings.max_loras
        pod = Pod(endpoint, self.clock.now_us)
        for pods in (self.pods, self.held, pool.pods):
            pods.append(pod)
        return pod

    def _warmed_up(self, pod: Pod) -> None:
        if pod.end_us == NEVER:
            self._make_ready(pod)
            self._changed()

    def _make_ready(self, pod: Pod) -> None:
        pool = self.pools[pod.endpoint.pool]
        replica = pool.new_replica(self.keep_steps, pod.endpoint.index)
        if not replica.threads.cores.are_quiet:
            replica.threads.cores.begin(
                self.clock.start_us, pool.seed * 65_537 + pod.endpoint.index
            )
        replica.tally.gaps = self.gaps
        replica.start_cruise()
        if self.publishes_kv_events:
            pod.listen(replica)
        pod.replica, pod.tally, pod.ready_us = replica, replica.tally, self.clock.now_us
        pod.scrape(pod.ready_us)
        self.on_ready(pod)

    def _close(self, pod: Pod) -> None:
        pod.closed_us = self.clock.now_us
        self.pools[pod.endpoint.pool].wanted.remove(pod)

    def _end(self, pod: Pod) -> None:
        pod.end_us = self.clock.now_us
        self.held.remove(pod)
        self.on_end(pod)
        pod.replica = None

    def _changed(self) -> None:
        self.open = [pod for pod in self.held if pod.is_open]
        self.on_change()
