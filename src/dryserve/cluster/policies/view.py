"""What a gateway can see. No output length, and nothing of a replica but its metrics."""

import math
from typing import Final

from mypy_extensions import i64, mypyc_attr

from dryserve.workload.request import NEVER, US_PER_S

_NOBODY: Final[list["Endpoint"]] = []


@mypyc_attr(acyclic=True)
class Query:
    """A request, as its body and headers show it."""

    def __init__(self, input_tokens: i64, arrival_us: i64) -> None:
        self.input_tokens = input_tokens
        self.arrival_us = arrival_us
        self.priority: i64 = 0
        self.stream = ""
        self.session = ""
        self.adapter = 0  # Its LoRA adapter's id, or 0 for the base model.
        self.pool = ""  # Empty if any will do.
        self.rota = ""  # Requests that have the same one take turns at the same replicas.
        self.ttft_target_ms = math.inf
        self.deadline_us: i64 = NEVER  # When its client would leave.
        # For each shared part of the prompt, a hash of all up to there, and where it ends.
        self.prefix: list[tuple[int, i64]] = []
        self.indexed_tokens: i64 = 0  # What a whole match in the prefix index would be.
        self.holders = _NOBODY  # While it is in hand: the endpoints with any matched tokens.
        # Set when it is routed.
        self.routed_us: i64 = NEVER
        self.uncached_tokens: i64 = 0
        self.tokens_ahead: i64 = 0  # The endpoint's pending tokens.

    @property
    def arrival_s(self) -> float:
        return float(self.arrival_us) / US_PER_S

    @property
    def sheddable(self) -> bool:
        return self.priority < 0

    def __repr__(self) -> str:
        return f"Query({self.stream}, {self.input_tokens} tokens at {self.arrival_s} s)"


class Endpoint:
    """A replica, as the gateway knows it."""

    def __init__(self, index: i64, name: str, pool: str, block_size: i64, blocks: i64) -> None:
        # For the request in hand.
        self.matched_tokens: i64 = 0  # In whole blocks of the index.
        self.host_tokens: i64 = 0  # Of those, the ones that only its host memory has.
        self.score = 0.0
        self.scraped_score = 0.0  # The part of it that holds until the next scrape.

        self.index = index
        self.name = name
        self.pool = pool
        self.block_size = block_size
        self.blocks = blocks
        self.capacity_tokens: i64 = blocks * block_size
        self.role = "both"
        self.max_adapters: i64 = 0
        # Scraped, and so late.
        self.scraped_us: i64 = 0
        self.waiting: i64 = 0
        self.running: i64 = 0
        self.kv_usage = 0.0
        self.running_adapters: set[int] = set()
        self.waiting_adapters: set[int] = set()
        # The gateway's own counts.
        self.in_flight: i64 = 0
        self.pending_tokens: i64 = 0  # Uncached prompt tokens of requests with no first token.

    def uncached_tokens(self, query: Query) -> i64:
        return max(i64(0), query.input_tokens - self.matched_tokens)

    def __repr__(self) -> str:
        return f"Endpoint({self.name})"


class Watcher:
    """Hears what becomes of the requests that are routed."""

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        pass

    def on_first_token(self, query: Query, endpoint: Endpoint, now_us: i64) -> None:
        pass

    def on_end(self, query: Query, endpoint: Endpoint, output_tokens: i64) -> None:
        """With 0 tokens if it did not complete there."""
