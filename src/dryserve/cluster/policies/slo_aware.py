"""Sheds sheddable requests before they can make the others miss their TTFT target.

A queue at the engine shows too late: by then first tokens are late. So the gateway works out how
long a protected request would wait behind this one, from first tokens that it has timed itself.
"""

from typing import Final

from mypy_extensions import i64

from dryserve.cluster.policies.admission import Admission
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.scenario.policies import Protection
from dryserve.workload.request import US_PER_S

_SMOOTHING: Final = 0.05  # The weight of a new sample in a running mean.
_FIRST_SHARE: Final = 0.7
_LEAST_SHARE: Final = 0.1
_CUT: Final = 0.1  # Of the share and the window, for each late first token.
_FIRST_WINDOW: Final = 4.0
_FORGET_US: Final = 60 * US_PER_S


class Guard:
    """What has been learned about one pool's replicas."""

    def __init__(self, target_ms: float, may_be_late: float) -> None:
        self.target_us = target_ms * 1000
        self.may_be_late = may_be_late  # The share of protected requests.
        self.us_per_token = 0.0  # The fastest prefill seen.
        self.clear_us = 0.0  # A protected request's TTFT, less the prefill ahead of it.
        self.has_timed_sheddable = False
        self.unanswered: i64 = 0  # Sheddable requests in flight.
        self.share = _FIRST_SHARE  # Of the target, that a predicted TTFT may come to.
        self.window = _FIRST_WINDOW  # Sheddable requests in flight on one replica.
        self.is_probing = True  # The window doubles with each round of answers.
        self.protected_us: i64 = 0  # When a protected request was last routed.


class Load:
    """Of one endpoint, in the gateway's own books."""

    def __init__(self) -> None:
        self.sheddable: i64 = 0
        self.prompt_tokens: i64 = 0
        self.streams: dict[str, int] = {}


class SloAware(Admission):
    """A pool with no guard has no protected traffic, and sheds nothing."""

    def __init__(self, settings: Protection, guards: dict[str, Guard]) -> None:
        self.late_share: float = 1 - settings.margin
        self.kv_usage: float = settings.kv_usage
        self.guards = guards
        self.loads: dict[int, Load] = {}
        self.output_tokens: dict[str, float] = {}  # The mean of each stream's answers so far.

    def with_room(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        if not query.sheddable:
            return endpoints
        return [endpoint for endpoint in endpoints if self._has_room(query, endpoint, now_us)]

    def _has_room(self, query: Query, endpoint: Endpoint, now_us: i64) -> bool:
        guard, load = self.guards.get(endpoint.pool), self._load(endpoint)
        if guard is None:
            return True
        if endpoint.waiting or endpoint.kv_usage >= self.kv_usage:
            return False
        if not guard.has_timed_sheddable:
            return not guard.unanswered
        if now_us - guard.protected_us > _FORGET_US:
            guard.share, guard.clear_us, guard.is_probing = _FIRST_SHARE, 0.0, True
        tokens = endpoint.uncached_tokens(query)
        wait_us = guard.us_per_token * float(endpoint.pending_tokens + tokens)
        if guard.clear_us + wait_us > guard.share * guard.target_us:
            return False
        # The cache must still have room when the answers now under way are at their longest.
        tokens_to_come = float(load.prompt_tokens + tokens)
        for stream, count in load.streams.items():
            tokens_to_come += count * self.output_tokens.get(stream, 0.0)
        return float(load.sheddable) < guard.window and tokens_to_come < float(
            endpoint.capacity_tokens
        )

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        self._count(query, endpoint, 1)
        guard = self.guards.get(endpoint.pool)
        if guard is not None and not query.sheddable:
            guard.protected_us = query.routed_us

    def on_first_token(self, query: Query, endpoint: Endpoint, now_us: i64) -> None:
        guard = self.guards.get(endpoint.pool)
        if guard is None:
            return
        taken_us = float(now_us - query.routed_us)
        pace = taken_us / float(max(i64(1), query.uncached_tokens))
        guard.us_per_token = min(guard.us_per_token or pace, pace)
        if query.sheddable:
            guard.has_timed_sheddable = True
            return
        clear_us = max(0.0, taken_us - guard.us_per_token * float(query.tokens_ahead))
        guard.clear_us += (clear_us - guard.clear_us) * _SMOOTHING if guard.clear_us else clear_us

        # The cuts and the growth balance when half as many are late as the target allows.
        if float(now_us - query.arrival_us) > self.late_share * query.ttft_target_ms * 1000:
            in_use = max(1.0, float(self._load(endpoint).sheddable))
            guard.share = max(_LEAST_SHARE, guard.share * (1 - _CUT))
            guard.window = max(1.0, min(guard.window, 2 * in_use) * (1 - _CUT))
            guard.is_probing = False
        else:
            growth = 1 + _CUT * guard.may_be_late / 2
            guard.share = min(1.0, guard.share * growth)
            guard.window = min(1e6, guard.window * growth)

    def on_end(self, query: Query, endpoint: Endpoint, output_tokens: i64) -> None:
        guard = self.guards.get(endpoint.pool)
        if output_tokens:
            mean = self.output_tokens.get(query.stream, float(output_tokens))
            self.output_tokens[query.stream] = mean + (float(output_tokens) - mean) * _SMOOTHING
            in_use = float(self._load(endpoint).sheddable)
            if guard is not None and guard.is_probing and query.sheddable:
                guard.window = max(guard.window, min(guard.window, in_use) * (1 + 1 / in_use))
        self._count(query, endpoint, -1)

    def _count(self, query: Query, endpoint: Endpoint, change: int) -> None:
        load, guard = self._load(endpoint), self.guards.get(endpoint.pool)
        load.prompt_tokens += change * query.uncached_tokens
        load.streams[query.stream] = load.streams.get(query.stream, 0) + change
        if guard is not None and query.sheddable:
            load.sheddable += change
            guard.unanswered += change

    def _load(self, endpoint: Endpoint) -> Load:
        load = self.loads.get(endpoint.index)
        if load is None:
            load = self.loads[endpoint.index] = Load()
        return load
