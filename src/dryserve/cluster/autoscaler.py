"""Kubernetes' HorizontalPodAutoscaler, with its default behaviour, and scaling to and from zero."""

import math
from collections import deque

from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Lane
from dryserve.cluster.policies.saturation import Detector
from dryserve.cluster.policies.view import Endpoint
from dryserve.cluster.pool import Pool
from dryserve.scenario.schema import Autoscaling
from dryserve.workload.request import US_PER_S

_TOLERANCE = 0.1
# In this long, HPA adds at most this many replicas or doubles them, whichever is more.
_GROWTH_PERIOD_US = 15 * US_PER_S
_GROWTH_REPLICAS = 4


def replicas_for(total: float, target: float, ready: int, current: int) -> int:
    """From a metric's sum over the ready replicas (calcPlainMetricReplicas).

    Those still starting count as idle on the way up, and as on target on the way down.
    """
    wanted = round(total / target, 9)
    rises = wanted > ready
    if not rises:
        wanted += current - ready
    if round(abs(wanted / current - 1), 9) <= _TOLERANCE or rises != (wanted > current):
        return current
    return math.ceil(wanted)


class Autoscaler:
    def __init__(
        self,
        keys: Autoscaling,
        pool: Pool,
        fleet: Fleet,
        lanes: list[Lane],
        detector: Detector | None = None,
    ) -> None:
        """`detector` tells which role the requests at the gateway wait for."""
        self.keys, self.pool, self.fleet, self.clock = keys, pool, fleet, fleet.clock
        self.detector, self.prefills = detector, pool.keys.role == "prefill"
        self.lanes = [lane for lane in lanes if self.prefills or pool in lane.pools]
        self.period_us = round(keys.period_s * US_PER_S)
        # As in HPA, the first advice is the first size, so it cannot shrink within one window.
        self.advice = deque([(int(self.clock.now_us), pool.keys.first_replicas)])
        self.growth: deque[tuple[int, int]] = deque()  # When it changed the size, and by how much.
        self.clock.at(self.clock.now_us + self.period_us, self._decide)

    def wake(self) -> None:
        """From zero at once, as an activator does."""
        if not self.pool.wanted:
            self._remember(1)
            self.fleet.start(self.pool, 1, True)

    def _decide(self) -> None:
        keys, now_us, current = self.keys, int(self.clock.now_us), len(self.pool.wanted)
        self.clock.at(now_us + self.period_us, self._decide)
        advised = self._advise(current)
        up_us, down_us = (s * US_PER_S for s in (keys.scale_up_window_s, keys.scale_down_window_s))
        while self.advice and self.advice[0][0] <= now_us - max(up_us, down_us):
            self.advice.popleft()
        least = min([advised, *(n for time_us, n in self.advice if time_us > now_us - up_us)])
        most = max([advised, *(n for time_us, n in self.advice if time_us > now_us - down_us)])
        self._remember(advised)

        while self.growth and self.growth[0][0] <= now_us - _GROWTH_PERIOD_US:
            self.growth.popleft()
        before = current - sum(added for _, added in self.growth)
        limit = min(keys.max_replicas, max(current, before + _GROWTH_REPLICAS, 2 * before))
        desired = max(keys.min_replicas, min(max(current, least), most, limit))
        if desired != current:
            self.growth.append((now_us, desired - current))
        if desired > current:
            self.fleet.start(self.pool, desired - current, True)
        # The newest go first, and so those that are still starting.
        for pod in self.pool.wanted[desired:][::-1]:
            self.fleet.drain(pod)

    def _remember(self, advised: int) -> None:
        if self.advice and self.advice[-1][1] == advised:
            self.advice.pop()  # The later of two equal ones outlasts the earlier.
        self.advice.append((int(self.clock.now_us), advised))

    def _advise(self, current: int) -> int:
        pods = [pod for pod in self.pool.wanted if pod.is_open]
        queued = sum(self._share_of_queue(lane) for lane in self.lanes)
        if not pods:
            # With no metrics HPA holds still. From zero, it goes by the pools that it could help.
            # One that is held in reserve waits to be woken by an overflow.
            lanes = [lane for lane in self.lanes if not lane.holds_in_reserve(self.pool)]
            others = [lane.endpoints for lane in lanes if lane.endpoints]
            needed = any(self._wish(ready, len(ready), 0) > len(ready) for ready in others)
            return max(current, int(needed or queued > 0))
        since_us = self.clock.now_us - self.period_us
        in_use = queued > 0 or any(p.endpoint.in_flight or p.used_us >= since_us for p in pods)
        return max(int(in_use), self._wish([pod.endpoint for pod in pods], current, queued))

    def _share_of_queue(self, lane: Lane) -> float:
        """Requests that only wait for a first pool's cold start have not overflowed."""
        if self.detector and self.detector.prefill_is_worse(lane.endpoints, self.clock.now_us):
            prefill_pools = sum(pool.keys.role == "prefill" for pool in self.fleet.pools.values())
            return self.prefills * len(lane.queued) / prefill_pools
        if self.prefills:
            return 0.0
        is_starting = not lane.endpoints and any(pool.wanted for pool in lane.pools)
        if is_starting and lane.holds_in_reserve(self.pool):
            return 0.0
        return len(lane.queued) / len(lane.pools)

    def _wish(self, ready: list[Endpoint], current: int, queued: float) -> int:
        metrics = (
            (queued + sum(int(endpoint.waiting) for endpoint in ready), self.keys.queue_length),
            (math.fsum(endpoint.kv_usage for endpoint in ready), self.keys.kv_usage),
        )
        return max(replicas_for(n, target, len(ready), current) for n, target in metrics if target)
