"""A router of your own. own_policy.yaml names it."""

from dryserve import Endpoint, Query


class ShortestPrefill:
    """Sends a request where the least prefill stands between it and its first token."""

    def __init__(self, tokens_per_request: float = 30) -> None:
        self.tokens_per_request = tokens_per_request  # What a request in flight counts for.

    def __call__(self, query: Query, endpoints: list[Endpoint]) -> Endpoint:
        def work(endpoint: Endpoint) -> float:
            prefill = endpoint.pending_tokens + endpoint.uncached_tokens(query)
            return prefill + self.tokens_per_request * endpoint.in_flight

        return min(endpoints, key=work)
