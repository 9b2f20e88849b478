"""Admission: whether a request is let in at all."""

from mypy_extensions import i64

from dryserve.cluster.policies.saturation import Detector
from dryserve.cluster.policies.view import Endpoint, Query, Watcher
from dryserve.workload.request import US_PER_S


class Admission(Watcher):
    """By itself it is `always`."""

    def admits(self, query: Query, endpoints: list[Endpoint]) -> bool:
        """Asked on arrival, when there may be no endpoint."""
        return True

    def with_room(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        """Asked just before routing. If it leaves none, the request is shed after all."""
        return endpoints


class TokenBucket(Admission):
    """A request costs its prompt. One that is larger than the bucket empties it, and owes."""

    def __init__(self, tokens_per_s: float, burst_tokens: float, per_stream: bool) -> None:
        self.tokens_per_us = tokens_per_s / US_PER_S
        self.burst_tokens = burst_tokens
        self.per_stream = per_stream
        self.buckets: dict[str, tuple[float, i64]] = {}  # The tokens in each, and as of when.

    def admits(self, query: Query, endpoints: list[Endpoint]) -> bool:
        name, now_us = query.stream if self.per_stream else "", query.arrival_us
        tokens, then_us = self.buckets.get(name, (self.burst_tokens, now_us))
        tokens = min(self.burst_tokens, tokens + float(now_us - then_us) * self.tokens_per_us)
        cost = float(query.input_tokens)
        if tokens < min(cost, self.burst_tokens):
            return False
        self.buckets[name] = (tokens - cost, now_us)
        return True


class SaturationShedding(Admission):
    """llm-d's, when flow control is off."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector

    def admits(self, query: Query, endpoints: list[Endpoint]) -> bool:
        return not query.sheddable or self.detector.level(endpoints, query.arrival_us) < 1
