"""The rules for the KV groups of one kind (vLLM's SingleTypeKVCacheManager and its subclasses)."""

from mypy_extensions import i64

from dryserve.engine.block_list import BlockList
from dryserve.engine.kv_groups import KvGroup
from dryserve.engine.prefix_cache import Extent, PrefixCache, Run
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.workload.request import NEVER


class GroupManager:
    """Groups of one kind always hold the same positions, so a position is `width` blocks."""

    def __init__(self, group: KvGroup, settings: EngineSettings) -> None:
        caching = settings.enable_prefix_caching
        self.width: i64 = group.count
        self.is_state: bool = group.kind == "state"
        self.is_chunked: bool = group.kind == "chunk"
        # A step needs the state of the token before it, as a window of two would.
        self.reach: i64 = 2 if self.is_state else group.tokens or NEVER
        one_block = self.is_state and not caching
        self.block_size: i64 = settings.max_model_len if one_block else settings.block_size
        self.most_positions: i64 = settings.most_blocks_in(group)
        checkpoints = group.kind in ("window", "state") and settings.rules.caches_only_checkpoints
        self.caches_checkpoints: bool = caching and checkpoints
        self.caches_all: bool = caching and not checkpoints
        self.keeps_last_state: bool = self.is_state and self.caches_checkpoints
        # How many of a sequence's earlier steps may still be reading what its window has left.
        batches = settings.tokens_in_flight // settings.max_num_batched_tokens
        self.prefill_lag: i64 = 0 if self.is_state else batches - 1
        self.decode_lag: i64 = 0 if settings.pipeline_parallel_size > 1 else self.prefill_lag
        self.cache = PrefixCache(self.width)
        self.hit: list[Run] = []  # From the latest search.

    def first_needed(self, computed: i64) -> i64:
        """The first position that is read by the token after `computed` tokens."""
        if computed < self.reach:
            return 0
        if self.is_chunked:
            return computed // self.reach * self.reach // self.block_size
        return (computed - self.reach + 1) // self.block_size

    def find(self, extents: list[Extent], most: i64) -> i64:
        """The furthest position, up to `most`, from which the cache lets a sequence go on."""
        while True:
            first = self.first_needed(most * self.block_size)
            self.hit = self.cache.longest_hit(extents, first, most)
            reached = self.hit[-1].end if self.hit else first
            if self.first_needed(reached * self.block_size) == first:
                return reached
            # The start of a chunk needs no blocks at all; a window needs the one before it.
            most = reached if self.is_chunked else self.cache.last_end(extents, reached)

    def admission_needs(self, hit_end: i64, tokens: i64) -> i64:
        positions = self._positions_for(tokens) - hit_end
        for run in self.hit:
            if not run.references:
                positions += run.end - run.first
        return min(positions, self.most_positions) * self.width

    def still_needs(self, held: BlockList, tokens: i64) -> i64:
        """Only uncached blocks are sure to come back: another request may share the rest."""
        room = self.most_positions - held.uncached_positions()
        return min(self._positions_for(tokens) - held.end, room) * self.width

    def missing(self, held: BlockList, tokens: i64) -> i64:
        """The blocks to take for a step that ends at `tokens`."""
        if tokens <= held.end * self.block_size:
            return 0
        if self.is_state:
            return self.width
        return self.width * (self._positions_for(tokens) - held.end)

    def extend(self, held: BlockList, sequence: Sequence, tokens: i64) -> i64:
        """Adds the missing blocks. Returns the length up to which it needs no further care."""
        if tokens > held.end * self.block_size:
            end = self._positions_for(tokens)
            held.extend(end - 1 if self.is_state else held.end, end)
        slots = held.end * self.block_size
        if self.keeps_last_state and held.first >= sequence.prompt_blocks:
            return slots
        passed = (held.first + 1) * self.block_size + self.reach - 1
        if self.is_chunked:
            passed = passed // self.reach * self.reach
        return min(slots, passed + self.decode_lag)

    def release_skipped(self, held: BlockList, sequence: Sequence) -> None:
        if sequence.computed < self.reach:
            return
        lag = self.decode_lag
        if lag != self.prefill_lag and sequence.is_prefilling():
            lag = self.prefill_lag
        returned = sequence.computed - lag * sequence.scheduled_tokens
        first = self.first_needed(returned)
        if self.keeps_last_state and returned // self.block_size > sequence.prompt_blocks:
            first = returned // self.block_size - 1  # A later turn could go on from it.
        if first <= held.first:
            return
        if self.caches_all:
            # Of an answer's window, only the last is worth finding: a later turn starts there.
            whole_blocks = (sequence.final_length - 1) // self.block_size * self.block_size
            wanted = i64(0) if self.is_state else self.first_needed(whole_blocks)
            held.make_findable(sequence.extents, wanted, first)
        held.release_before(first, self.caches_all)

    def cache_prompt(self, held: BlockList, sequence: Sequence, full: i64) -> None:
        """Caches what is to be kept of the first `full` positions."""
        extents = sequence.extents
        if self.caches_all:
            held.make_findable(extents, 0, full)
            return
        junction = sequence.junction
        start = self.first_needed(junction * self.block_size)
        held.make_findable(extents, start, min(junction, full))
        start = self.first_needed(sequence.resend_blocks * self.block_size)
        held.make_findable(extents, start, full)

    def release(self, held: BlockList, sequence: Sequence) -> None:
        full = min(sequence.computed, sequence.known) // self.block_size
        if self.caches_all:
            held.make_findable(sequence.extents, 0, full)
        elif self.keeps_last_state:
            held.make_findable(sequence.extents, sequence.prompt_blocks, full)
        held.release_before(held.end, False)

    def _positions_for(self, tokens: i64) -> i64:
        return (tokens + self.block_size - 1) // self.block_size
