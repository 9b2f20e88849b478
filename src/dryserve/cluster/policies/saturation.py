"""llm-d's saturation detectors. Each also serves as a filter."""

from abc import abstractmethod

from mypy_extensions import i64

from dryserve.cluster.policies.filters import Filter
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.scenario.policies import Concurrency, Utilization
from dryserve.workload.request import US_PER_S


class Detector(Filter):
    def __init__(self, only_scraped: bool) -> None:
        self.only_scraped = only_scraped
        self.prefillers: list[Endpoint] = []

    def level(self, endpoints: list[Endpoint], now_us: i64) -> float:
        """Saturated from 1. No term is capped, so one long queue can saturate the pool.

        With prefill replicas, it is the worse of the two roles.
        """
        if not endpoints:
            return 1.0
        level = self._mean_load(endpoints, now_us)
        return max(level, self._mean_load(self.prefillers, now_us)) if self.prefillers else level

    def prefill_is_worse(self, endpoints: list[Endpoint], now_us: i64) -> bool:
        if not endpoints or not self.prefillers:
            return False
        return self._mean_load(self.prefillers, now_us) > self._mean_load(endpoints, now_us)

    def _mean_load(self, endpoints: list[Endpoint], now_us: i64) -> float:
        total = 0.0
        for endpoint in endpoints:
            total += self.load(endpoint, now_us)
        # Rounded, since ten shares of a tenth must come to 1.
        return round(total / len(endpoints), 9)

    @abstractmethod
    def load(self, endpoint: Endpoint, now_us: i64) -> float: ...


class UtilizationDetector(Detector):
    def __init__(self, settings: Utilization) -> None:
        super().__init__(True)
        self.queue_depth: float = float(settings.queue_depth_threshold)
        self.kv_usage: float = settings.kv_cache_util_threshold
        self.stale_us: i64 = round(settings.metrics_staleness_threshold_s * US_PER_S)
        self.limit: float = 1 + settings.headroom

    def load(self, endpoint: Endpoint, now_us: i64) -> float:
        if now_us - endpoint.scraped_us > self.stale_us:
            return 1.0
        return max(float(endpoint.waiting) / self.queue_depth, endpoint.kv_usage / self.kv_usage)

    def keep(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        fresh = [e for e in endpoints if now_us - e.scraped_us <= self.stale_us]
        return [e for e in fresh if self.load(e, now_us) < self.limit] or endpoints


class ConcurrencyDetector(Detector):
    def __init__(self, settings: Concurrency) -> None:
        super().__init__(False)
        mode, unlimited = settings.concurrency_mode, 1e18
        self.requests: float = unlimited if mode == "tokens" else float(settings.max_concurrency)
        self.tokens: float = unlimited if mode == "requests" else settings.max_token_concurrency
        self.most_requests = float(int(self.requests * (1 + settings.headroom)))
        self.most_tokens = float(int(self.tokens * (1 + settings.headroom)))

    def load(self, endpoint: Endpoint, now_us: i64) -> float:
        requests, tokens = float(endpoint.in_flight), float(endpoint.pending_tokens)
        return max(requests / self.requests, tokens / self.tokens)

    def keep(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        """It may leave none."""
        return [
            e
            for e in endpoints
            if float(e.in_flight) < self.most_requests
            and float(e.pending_tokens) < self.most_tokens
        ]
