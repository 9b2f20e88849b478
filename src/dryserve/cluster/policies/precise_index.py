"""llm-d's index from KV events (precise-prefix-cache-producer): the true caches, a little late."""

from collections import deque

from mypy_extensions import i64

from dryserve.cluster.policies.prefix_index import PrefixIndex
from dryserve.cluster.policies.view import Endpoint, Query
from dryserve.scenario.policies import Precise
from dryserve.workload.request import US_PER_S

Event = tuple[int, i64, i64, bool]  # Key, first and end block, and stored or else removed.
_Line = deque[tuple[i64, Endpoint, list[Event], bool]]  # With whether they are of host memory.


class PreciseIndex(PrefixIndex):
    def __init__(self, settings: Precise) -> None:
        super().__init__()
        self.delay_us: i64 = round(settings.event_delay_ms * 1000)
        self.speculates: bool = settings.speculative_indexing
        self.guess_us: i64 = round(settings.speculative_ttl_s * US_PER_S)
        # Each in order of the time at which it takes effect.
        self._on_the_way: _Line = deque()
        self._guesses: _Line = deque()
        self._gone: set[int] = set()
        self._has_tiers = False

    def publish(
        self, endpoint: Endpoint, events: list[Event], now_us: i64, on_host: bool = False
    ) -> None:
        self._has_tiers |= on_host
        self._on_the_way.append((now_us + self.delay_us, endpoint, events, on_host))
        self._apply_due(self._on_the_way, now_us)

    def look_up(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> None:
        """An endpoint's match is its unbroken run from the first block, in any of its tiers."""
        self._apply_due(self._on_the_way, now_us)
        self._apply_due(self._guesses, now_us)
        self.clear_matches(query)
        block = endpoints[0].block_size
        query.indexed_tokens = query.input_tokens // block * block
        for key, end in query.prefix:
            holdings = self.holdings.get(key)
            may_go_on = True
            while holdings is not None and may_go_on:
                may_go_on = False
                for holding in holdings:
                    endpoint = holding.endpoint
                    if holding.first <= endpoint.matched_tokens < min(holding.end, end):
                        if holding.end > end:
                            self.match(endpoint, end - end % endpoint.block_size)
                        else:
                            self.match(endpoint, holding.end)
                            may_go_on = may_go_on or holding.end + endpoint.block_size <= end
        if self._has_tiers:
            self._count_host_tokens(query)

    def note_routed(self, query: Query, endpoint: Endpoint) -> None:
        """A guess stands in for the events that are still to come."""
        if not self.speculates:
            return
        removals: list[Event] = []
        first: i64 = 0
        block = endpoint.block_size
        for key, tokens in query.prefix:
            end = tokens // block
            if first < end:
                self._store(endpoint, key, first * block, end * block, False)
                removals.append((key, first, end, False))
                first = end
        self._guesses.append((query.routed_us + self.guess_us, endpoint, removals, False))

    def forget(self, endpoint: Endpoint) -> None:
        super().forget(endpoint)
        self._gone.add(endpoint.index)

    def _count_host_tokens(self, query: Query) -> None:
        """A block is worth what its best tier is, and llm-d gives disk the device's weight."""
        counted: dict[int, int] = {}  # By the endpoint's index: up to where.
        for endpoint in query.holders:
            endpoint.host_tokens = endpoint.matched_tokens
        for key, end in query.prefix:
            elsewhere = [held for held in self.holdings.get(key, []) if not held.on_host]
            for held in sorted(elsewhere, key=lambda held: held.first):
                endpoint = held.endpoint
                first = max(held.first, i64(counted.get(endpoint.index, 0)))
                stop = min(held.end, min(end, endpoint.matched_tokens))
                if first < stop:
                    endpoint.host_tokens -= stop - first
                    counted[endpoint.index] = stop

    def _apply_due(self, line: _Line, now_us: i64) -> None:
        while line and line[0][0] <= now_us:
            _, endpoint, events, on_host = line.popleft()
            if endpoint.index in self._gone:
                continue
            block = endpoint.block_size
            for key, first, end, stored in events:
                if stored:
                    self._store(endpoint, key, first * block, end * block, on_host)
                else:
                    self._remove(endpoint, key, first * block, end * block, on_host)

    def _store(self, endpoint: Endpoint, key: int, first: i64, end: i64, on_host: bool) -> None:
        for held in self.holdings_of(endpoint, key):
            if held.end == first and held.on_host == on_host:
                held.end = end
                return
        self.hold(endpoint, key, first, end).on_host = on_host

    def _remove(self, endpoint: Endpoint, key: int, first: i64, end: i64, on_host: bool) -> None:
        """Each position once, since an engine can hold a block twice."""
        while first < end:
            holdings = self.holdings_of(endpoint, key)
            held = next(h for h in holdings if h.first <= first < h.end and h.on_host == on_host)
            stop = min(end, held.end)
            if stop < held.end:
                self.hold(endpoint, key, stop, held.end).on_host = on_host
            held.end = first
            if held.first == first:
                self.drop(held)
            first = stop
