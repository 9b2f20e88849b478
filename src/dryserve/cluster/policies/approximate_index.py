"""llm-d's default index (approx-prefix-cache-producer): where the gateway sent each prompt."""

from typing import Final

from mypy_extensions import i64

from dryserve.cluster.policies.prefix_index import Holding, PrefixIndex
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.scenario.policies import Approximate
from dryserve.workload.request import NEVER

_SMALLEST_BLOCK: Final = 64


class Lru:
    """An endpoint's holdings, in a ring from the oldest. Unshared blocks are only counted."""

    def __init__(self, endpoint: Endpoint, capacity_tokens: i64) -> None:
        self.room_tokens = capacity_tokens
        anchor = Holding(endpoint, -1, 0, 0)
        anchor.older = anchor.newer = anchor
        self.anchor = anchor

    def append(self, holding: Holding) -> None:
        anchor = self.anchor
        newest = anchor.older
        assert newest is not None
        holding.older, holding.newer = newest, anchor
        newest.newer = anchor.older = holding
        holding.unshared_tokens, anchor.unshared_tokens = anchor.unshared_tokens, 0


class ApproximateIndex(PrefixIndex):
    """It never hears of evictions. A prompt goes in from its head, which so ages out first."""

    def __init__(self, settings: Approximate, engine_block_size: int) -> None:
        super().__init__()
        self.settings = settings
        asked = engine_block_size if settings.auto_tune else settings.block_size_tokens
        block = max(asked, _SMALLEST_BLOCK)
        self.block: i64 = block
        most_blocks = settings.max_prefix_blocks_to_match
        if settings.max_prefix_tokens_to_match:
            most_blocks = max(1, settings.max_prefix_tokens_to_match // block)
        self.most_tokens: i64 = min(most_blocks * block or NEVER, NEVER)
        self.lrus: dict[int, Lru] = {}

    def look_up(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> None:
        """Up to the first block that nobody has, an endpoint earns each block that it has."""
        whole = (query.input_tokens + self.block - 1) // self.block * self.block
        query.indexed_tokens = min(whole, self.most_tokens)
        self.clear_matches(query)
        for key, first, end in self._ranges(query):
            holdings = self.holdings.get(key)
            if holdings is None:
                return
            reach = _reach(holdings, first, end)
            for holding in holdings:
                if holding.first < reach:
                    endpoint, tokens = holding.endpoint, min(holding.end, reach) - holding.first
                    self.match(endpoint, endpoint.matched_tokens + tokens)
            if reach < end:
                return

    def note_routed(self, query: Query, endpoint: Endpoint) -> None:
        lru = self.lrus.get(endpoint.index)
        if lru is None:
            settings = self.settings
            blocks = (
                int(endpoint.blocks) if settings.auto_tune else settings.lru_capacity_per_server
            )
            lru = self.lrus[endpoint.index] = Lru(endpoint, min(blocks * int(self.block), NEVER))
        unshared = query.indexed_tokens
        for key, first, end in self._ranges(query):
            for held in self.holdings_of(endpoint, key):
                self._trim(lru, held, end - held.first)
            lru.append(self.hold(endpoint, key, first, end))
            unshared -= end - first
        lru.anchor.unshared_tokens += unshared
        lru.room_tokens -= query.indexed_tokens
        while lru.room_tokens < 0:
            oldest = lru.anchor.newer
            assert oldest is not None
            aged_out = min(oldest.unshared_tokens, -lru.room_tokens)
            oldest.unshared_tokens -= aged_out
            lru.room_tokens += aged_out
            self._trim(lru, oldest, -lru.room_tokens)

    def forget(self, endpoint: Endpoint) -> None:
        super().forget(endpoint)
        self.lrus.pop(endpoint.index, None)

    def _ranges(self, query: Query) -> list[tuple[int, i64, i64]]:
        """A block belongs to the segment that it ends in. Unlike in vLLM, a partial one counts."""
        ranges: list[tuple[int, i64, i64]] = []
        first: i64 = 0
        for key, tokens in query.prefix:
            end = min(tokens // self.block * self.block, query.indexed_tokens)
            if first < end:
                ranges.append((key, first, end))
                first = end
            if tokens == query.input_tokens and first < query.indexed_tokens:
                ranges.append((hash((key, tokens)), first, query.indexed_tokens))
        return ranges

    def _trim(self, lru: Lru, holding: Holding, tokens: i64) -> None:
        """Takes up to that many off its front."""
        if tokens <= 0:
            return
        tokens = min(tokens, holding.end - holding.first)
        holding.first += tokens
        lru.room_tokens += tokens
        if holding.first == holding.end:
            older, newer = holding.older, holding.newer
            assert older is not None
            assert newer is not None
            older.newer, newer.older = newer, older
            newer.unshared_tokens += holding.unshared_tokens
            self.drop(holding)


def _reach(holdings: list[Holding], position: i64, end: i64) -> i64:
    """How far the holdings of all endpoints together go on without a gap."""
    while True:
        start = position
        for holding in holdings:
            if holding.first <= position < holding.end:
                if holding.end >= end:
                    return end
                position = holding.end
        if position == start:
            return position
