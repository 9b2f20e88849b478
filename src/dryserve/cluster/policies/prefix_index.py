"""Which endpoints the gateway believes to hold which parts of a prompt."""

from __future__ import annotations

from abc import abstractmethod

from mypy_extensions import i64

from dryserve.cluster.policies.view import Endpoint, Query


class Holding:
    """One endpoint has the tokens from `first` up to `end` of the segment with this key."""

    def __init__(self, endpoint: Endpoint, key: int, first: i64, end: i64) -> None:
        self.endpoint = endpoint
        self.key = key
        self.first = first
        self.end = end
        self.slot: i64 = 0  # Its place among the holdings with its key.
        self.on_host = False  # In the precise index: in host memory, not on the device or on disk.
        # In the approximate index: its neighbours by age, and unshared tokens just older than it.
        self.older: Holding | None = None
        self.newer: Holding | None = None
        self.unshared_tokens: i64 = 0


class PrefixIndex:
    """It keeps ranges and not blocks, so its cost does not grow with the length of a prompt."""

    def __init__(self) -> None:
        self.holdings: dict[int, list[Holding]] = {}
        self._holders: list[Endpoint] = []

    @abstractmethod
    def look_up(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> None:
        """Sets `matched_tokens` of endpoints, and `indexed_tokens` and `holders` of the query."""

    @abstractmethod
    def note_routed(self, query: Query, endpoint: Endpoint) -> None: ...

    def clear_matches(self, query: Query) -> None:
        """Only those of the last look-up, which in a large pool are few."""
        for endpoint in self._holders:
            endpoint.matched_tokens = endpoint.host_tokens = 0
        self._holders.clear()
        query.holders = self._holders

    def match(self, endpoint: Endpoint, tokens: i64) -> None:
        if tokens and not endpoint.matched_tokens:
            self._holders.append(endpoint)
        endpoint.matched_tokens = tokens

    def forget(self, endpoint: Endpoint) -> None:
        for holdings in list(self.holdings.values()):
            for holding in [held for held in holdings if held.endpoint is endpoint]:
                self.drop(holding)

    def hold(self, endpoint: Endpoint, key: int, first: i64, end: i64) -> Holding:
        holding = Holding(endpoint, key, first, end)
        holdings = self.holdings.setdefault(key, [])
        holding.slot = len(holdings)
        holdings.append(holding)
        return holding

    def drop(self, holding: Holding) -> None:
        holdings = self.holdings[holding.key]
        last = holdings.pop()
        if last is not holding:
            last.slot = holding.slot
            holdings[holding.slot] = last
        elif not holdings:
            del self.holdings[holding.key]

    def holdings_of(self, endpoint: Endpoint, key: int) -> list[Holding]:
        holdings = self.holdings.get(key)
        return [] if holdings is None else [held for held in holdings if held.endpoint is endpoint]
