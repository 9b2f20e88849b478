"""Sheds sheddable requests before they can make the others miss their TTFT target.

A queue at the engine shows too late: by then first tokens are late. So the gateway works out how
long a protected request would wait behind this one, from first tokens that it has timed itself.
"""

from typing import Final

from mypy_extensions import i64

from dryserve.cluster.policies.admission import Admission
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.scenario.policies import Protection
from dryserve.workload.request import NEVER, US_PER_S

_SMOOTHING: Final = 0.05  # The weight of a new sample in a running mean.
_SAFE_SHARE: Final = 0.7  # Of a target. It leaves room for what is not predicted.
_LEAST_SHARE: Final = 0.1
_MOST_SHARE: Final = 2.0  # Prompts that share a step can take less than they would in turn.
_FIRST_WINDOW: Final = 4.0
_CUT: Final = 0.1  # Of the share and the window, for each late first token.
_FORGET_US: Final = 60 * US_PER_S


class Guard:
    """What has been learned about one pool's replicas, and the two limits that follow."""

    def __init__(self, target_ms: float, may_be_late: float) -> None:
        self.target_us = target_ms * 1000
        # Cuts and growth balance when half as many are late as the target allows.
        self.growth = 1 + _CUT * may_be_late / 2
        self.us_per_token = 0.0  # The fastest prefill seen.
        self.sessions: set[str] = set()
        self.has_timed_sheddable = False
        self.unanswered: i64 = 0  # Sheddable requests in flight.
        # Of protected requests: the last one's time, and two means.
        self.protected_us: i64 = 0
        self.prompt_tokens = 0.0
        self.overhead_us = 0.0  # TTFT, less the prefill of it and of those ahead.

        self.share = _SAFE_SHARE  # Of the target, that a predicted TTFT may come to.
        self.share_binds = False  # Since the last first token.
        self.window = _FIRST_WINDOW  # Sheddable requests in flight on one replica.
        self.is_probing = True  # The window doubles with each round of answers, as TCP's does.

    def ttft_us(self, tokens: float) -> float:
        """Of a request that has this much prefill to wait for, its own included."""
        return self.overhead_us + self.us_per_token * tokens

    def allows(self, tokens_ahead: i64) -> bool:
        """Whether a protected request could wait behind that much."""
        ttft_us = self.ttft_us(float(tokens_ahead) + self.prompt_tokens)
        return ttft_us <= self.share * self.target_us

    def learn(self, query: Query, taken_us: float) -> None:
        tokens = float(max(i64(1), query.uncached_tokens))
        # A later turn may hit on its last answer, which the index may not know of.
        if query.session not in self.sessions:
            self.us_per_token = min(self.us_per_token or taken_us / tokens, taken_us / tokens)
        if query.session:
            self.sessions.add(query.session)
        if query.sheddable:
            self.has_timed_sheddable = True
            return
        overhead_us = max(0.0, taken_us - self.us_per_token * (float(query.tokens_ahead) + tokens))
        weight = _SMOOTHING if self.prompt_tokens else 1.0
        self.overhead_us += (overhead_us - self.overhead_us) * weight
        self.prompt_tokens += (tokens - self.prompt_tokens) * weight

    def adapt(self, is_late: bool, in_flight: float) -> None:
        """A limit grows only while it is in use, so that a quiet spell earns no credit."""
        if is_late:
            self.share = max(_LEAST_SHARE, self.share * (1 - _CUT))
            self.window = max(1.0, self.window * (1 - _CUT))
            self.is_probing = False
            return
        if self.share_binds:
            self.share = min(_MOST_SHARE, self.share * self.growth)
        if self.window < 2 * in_flight:
            self.window *= self.growth
        self.share_binds = False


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
        self.steers: bool = settings.steer
        self.guards = guards
        self.loads: dict[int, Load] = {}
        self.output_tokens: dict[str, float] = {}  # The mean of each stream's answers so far.

    def with_room(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        if not query.sheddable:
            return self._in_time(query, endpoints) if self.steers else endpoints
        # While most replicas are clear, steering can keep protected requests away from another.
        clear = sum([self._is_clear(endpoint) for endpoint in endpoints])
        can_spare = self.steers and 2 * clear > len(endpoints) + 1
        return [e for e in endpoints if self._has_room(query, e, can_spare, now_us)]

    def _is_clear(self, endpoint: Endpoint) -> bool:
        guard = self.guards.get(endpoint.pool)
        if guard is None or endpoint.waiting:
            return False
        return guard.allows(endpoint.pending_tokens)

    def _has_room(self, query: Query, endpoint: Endpoint, can_spare: bool, now_us: i64) -> bool:
        guard, load = self.guards.get(endpoint.pool), self._load(endpoint)
        if guard is None:
            return True
        if endpoint.waiting or endpoint.kv_usage >= self.kv_usage:
            return False
        if not guard.has_timed_sheddable:
            return not guard.unanswered
        if now_us - guard.protected_us > _FORGET_US:  # Nothing else would lift old cuts.
            guard.share, guard.overhead_us, guard.is_probing = _SAFE_SHARE, 0.0, True
        if float(load.sheddable) >= guard.window:
            return False
        tokens = endpoint.uncached_tokens(query)
        is_spared = can_spare and not endpoint.pending_tokens and not guard.allows(tokens)
        if not is_spared and not guard.allows(endpoint.pending_tokens + tokens):
            guard.share_binds = True
            return False
        # The cache must still have room when the answers now under way are at their longest.
        tokens_to_come = float(load.prompt_tokens + tokens)
        for stream, count in load.streams.items():
            tokens_to_come += count * self.output_tokens.get(stream, 0.0)
        return tokens_to_come < float(endpoint.capacity_tokens)

    def _in_time(self, query: Query, endpoints: list[Endpoint]) -> list[Endpoint]:
        """Or else the quickest. With no sheddable traffic, routing is left alone."""
        guards = [self.guards.get(endpoint.pool) for endpoint in endpoints]
        if not any(guard is not None and guard.has_timed_sheddable for guard in guards):
            return endpoints
        target_us = min(query.ttft_target_ms * 1000, float(NEVER))
        ttfts_us = []
        for endpoint, guard in zip(endpoints, guards, strict=True):
            tokens = float(endpoint.pending_tokens + endpoint.uncached_tokens(query))
            # Nobody knows how long a queue at the engine lasts, so it counts as a miss.
            queue_us = target_us if endpoint.waiting else 0.0
            ttfts_us.append(queue_us + (0.0 if guard is None else guard.ttft_us(tokens)))
        limit_us = max(_SAFE_SHARE * target_us, min(ttfts_us))
        return [e for e, ttft_us in zip(endpoints, ttfts_us, strict=True) if ttft_us <= limit_us]

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        self._count(query, endpoint, 1)
        guard = self.guards.get(endpoint.pool)
        if guard is not None and not query.sheddable:
            guard.protected_us = query.routed_us

    def on_first_token(self, query: Query, endpoint: Endpoint, now_us: i64) -> None:
        guard = self.guards.get(endpoint.pool)
        if guard is None:
            return
        guard.learn(query, float(now_us - query.routed_us))
        if not query.sheddable:
            ttft_ms = float(now_us - query.arrival_us) / 1000
            in_flight = float(self._load(endpoint).sheddable)
            guard.adapt(ttft_ms > self.late_share * query.ttft_target_ms, in_flight)

    def on_end(self, query: Query, endpoint: Endpoint, output_tokens: i64) -> None:
        guard = self.guards.get(endpoint.pool)
        if output_tokens:
            mean = self.output_tokens.get(query.stream, float(output_tokens))
            self.output_tokens[query.stream] = mean + (float(output_tokens) - mean) * _SMOOTHING
            if guard is not None and guard.is_probing and query.sheddable:
                guard.window = max(guard.window, float(self._load(endpoint).sheddable + 1))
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
