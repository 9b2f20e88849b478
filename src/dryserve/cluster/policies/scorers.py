"""llm-d's scorers (pkg/epp/framework/plugins/scheduling/scorer). Each gives from 0 to 1."""

from abc import abstractmethod
from typing import Final

from mypy_extensions import i64

from dryserve.cluster.policies.view import Endpoint, Query, Watcher
from dryserve.scenario.choices import Choice

_HOST_DISCOUNT: Final = 0.2  # A block in host memory is worth 0.8 (DefaultKVCacheBackendConfig).


class Scorer(Watcher):
    def __init__(self, choice: Choice) -> None:
        self.weight: float = choice.weight

    @abstractmethod
    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        """Adds its weighted score to that of each endpoint."""


class PrefixScorer(Scorer):
    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.length_weight: float = choice.settings.match_length_weight
        self.length_scale: float = float(choice.settings.match_length_scale_tokens)

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        whole, mix = float(query.indexed_tokens), self.length_weight
        if not whole:
            return
        for endpoint in query.holders:  # Nothing reads the score of one that is no candidate.
            matched = float(endpoint.matched_tokens) - _HOST_DISCOUNT * float(endpoint.host_tokens)
            score = min(1.0, matched / whole)
            if mix:
                length = min(1.0, matched / self.length_scale)
                score = mix * length * length + (1 - mix) * score
            endpoint.score += self.weight * score


class ScrapedScorer(Scorer):
    """Reads nothing but scraped metrics, so its scores hold until the next scrape."""


class CountScorer(ScrapedScorer):
    """1 for the fewest waiting, or running, and 0 for the most, however close they are."""

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.of_queue: bool = choice.name == "queue-scorer"

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        fewest = most = self._count(endpoints[0])
        for endpoint in endpoints:
            fewest, most = min(fewest, self._count(endpoint)), max(most, self._count(endpoint))
        span = float(most - fewest)
        for endpoint in endpoints:
            score = float(most - self._count(endpoint)) / span if span else 1.0
            endpoint.score += self.weight * score

    def _count(self, endpoint: Endpoint) -> i64:
        return endpoint.waiting if self.of_queue else endpoint.running


class KvScorer(ScrapedScorer):
    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        for endpoint in endpoints:
            endpoint.score += self.weight * (1 - endpoint.kv_usage)


class LoadScorer(ScrapedScorer):
    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.threshold: float = float(choice.settings.threshold)

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        for endpoint in endpoints:
            full = min(1.0, float(endpoint.waiting) / self.threshold)
            endpoint.score += self.weight * 0.5 * (1 - full)


class ActiveScorer(Scorer):
    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.idle_threshold: i64 = choice.settings.idle_threshold
        self.max_busy_score: float = choice.settings.max_busy_score

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        most: i64 = 0
        for endpoint in endpoints:
            most = max(most, endpoint.in_flight)
        for endpoint in endpoints:
            score = 1.0
            if endpoint.in_flight > self.idle_threshold:
                score = float(most - endpoint.in_flight) / float(most) * self.max_busy_score
            endpoint.score += self.weight * score


class TokenScorer(Scorer):
    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.threshold: float = float(choice.settings.queue_threshold_tokens)

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        for endpoint in endpoints:
            tokens = float(endpoint.pending_tokens + endpoint.uncached_tokens(query))
            endpoint.score += self.weight * (1 - min(1.0, tokens / self.threshold))


class NoHitScorer(Scorer):
    """Spreads prompts that match nowhere, starting with whoever had one longest ago."""

    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.used: dict[int, None] = {}  # The endpoints' indices, from the longest ago.
        self.is_cold = False

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        self.is_cold = not any(endpoint.matched_tokens for endpoint in endpoints)
        if not self.is_cold:
            for endpoint in endpoints:
                endpoint.score += self.weight * 0.5
            return
        unused = {int(endpoint.index): endpoint for endpoint in endpoints}
        used = [unused.pop(index) for index in self.used if index in unused]
        for rank, endpoint in enumerate([*unused.values(), *used]):
            endpoint.score += self.weight * (1 - rank / max(1, len(endpoints) - 1))

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        if self.is_cold:
            self.used.pop(endpoint.index, None)
            self.used[endpoint.index] = None


class SessionScorer(Scorer):
    def __init__(self, choice: Choice) -> None:
        super().__init__(choice)
        self.previous: dict[str, Endpoint] = {}

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        previous = self.previous.get(query.session)
        for endpoint in endpoints:
            if endpoint is previous:
                endpoint.score += self.weight

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        if query.session:
            self.previous[query.session] = endpoint


class AdapterScorer(Scorer):
    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        for endpoint in endpoints:
            running, waiting = endpoint.running_adapters, endpoint.waiting_adapters
            if query.adapter in running:
                endpoint.score += self.weight
            elif len(running) + len(waiting) < endpoint.max_adapters:
                endpoint.score += self.weight * 0.8
            elif query.adapter in waiting:
                endpoint.score += self.weight * 0.6
