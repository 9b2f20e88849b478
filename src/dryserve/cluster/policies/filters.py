"""llm-d's filters, which narrow the endpoints before they are scored."""

from abc import abstractmethod
from random import Random

from mypy_extensions import i64

from dryserve.cluster.policies.view import Endpoint, Query, Watcher
from dryserve.scenario.policies import Affinity


class Filter(Watcher):
    @abstractmethod
    def keep(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]: ...


class PrefixFilter(Filter):
    """Keeps those that match the prompt well, unless they are far behind the others."""

    def __init__(self, settings: Affinity, random: Random) -> None:
        self.threshold: float = settings.affinity_threshold
        self.exploration: float = settings.exploration_probability
        self.most_tokens_behind: float = (
            settings.max_ttft_penalty_ms / 1000 * settings.peak_prefill_throughput
        )
        self.random = random

    def keep(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        if self.exploration and self.random.random() < self.exploration:
            return endpoints
        whole = float(max(i64(1), query.indexed_tokens))
        sticky = [e for e in endpoints if float(e.matched_tokens) / whole >= self.threshold]
        if not sticky:
            return endpoints
        behind = _fewest_pending(sticky) - _fewest_pending(endpoints)
        return endpoints if 0 < self.most_tokens_behind < float(behind) else sticky


class SessionFilter(Filter):
    def __init__(self) -> None:
        self.previous: dict[str, Endpoint] = {}

    def keep(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> list[Endpoint]:
        previous = self.previous.get(query.session)
        return [endpoint for endpoint in endpoints if endpoint is previous] or endpoints

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        if query.session:
            self.previous[query.session] = endpoint


def _fewest_pending(endpoints: list[Endpoint]) -> i64:
    fewest = endpoints[0].pending_tokens
    for endpoint in endpoints:
        fewest = min(fewest, endpoint.pending_tokens)
    return fewest
