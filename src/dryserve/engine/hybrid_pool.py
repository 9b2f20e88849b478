"""The KV cache of a model with windows or recurrent state (vLLM's HybridKVCacheCoordinator)."""

from mypy_extensions import i64

from dryserve.engine.block_list import BlockList
from dryserve.engine.group_manager import GroupManager
from dryserve.engine.pool import Pool
from dryserve.engine.prefix_cache import extents_of
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.workload.request import NEVER


class HybridPool(Pool):
    """A sequence has a list of blocks for each kind of group, all drawn from one queue.

    An answer's blocks are cached as they are released, which keeps decode steps cheap.
    """

    def __init__(self, settings: EngineSettings, unhashed_to_front: bool) -> None:
        super().__init__(settings, unhashed_to_front)
        groups = sorted(settings.kv_groups, key=lambda group: group.kind != "full")
        self.managers = [GroupManager(group, settings) for group in groups]
        self.cache = self.managers[0].cache
        has_state = any(group.kind == "state" for group in groups)
        self.cuts_chunks = has_state and self.caching and settings.enable_chunked_prefill
        threshold = settings.long_prefill_token_threshold or NEVER
        largest_chunk = min(settings.max_num_batched_tokens, threshold)
        self.chunk_holds_block: bool = largest_chunk >= settings.block_size
        self.marks_junctions: bool = settings.rules.caches_only_checkpoints
        self._hit_end: i64 = 0

    def find_prefix(self, sequence: Sequence) -> i64:
        if not self.caching:
            return 0
        if not sequence.extents:
            sequence.extents = extents_of(sequence.request, self.block_size, self.hashes_ahead)
        sequence.prompt_blocks = sequence.known // self.block_size
        sequence.resend_blocks = (sequence.known - 1) // self.block_size
        longest = end = self.managers[0].find(sequence.extents, sequence.resend_blocks)
        if self.drops and end:
            end = self.managers[0].find(sequence.extents, end - self.drops)
        # A shorter hit needs other window blocks, so go round until all groups agree.
        agreed: i64 = 1
        index: i64 = 0
        while agreed < len(self.managers):
            index = (index + 1) % len(self.managers)
            accepted = self.managers[index].find(sequence.extents, end)
            agreed = agreed + 1 if accepted == end else i64(1)
            end = accepted
        sequence.junction = longest if self.marks_junctions else i64(0)
        self._hit_end = end
        return end * self.block_size

    def admission_needs(self, tokens: i64) -> i64:
        needed: i64 = 0
        for manager in self.managers:
            needed += manager.admission_needs(self._hit_end, tokens)
        return needed

    def still_needs(self, sequence: Sequence, tokens: i64) -> i64:
        needed: i64 = 0
        for manager, held in zip(self.managers, sequence.block_lists, strict=True):
            needed += manager.still_needs(held, tokens)
        return needed

    def attach(self, sequence: Sequence) -> None:
        sequence.block_lists = [
            BlockList(self.queue, manager.cache, manager.hit, self._hit_end)
            for manager in self.managers
        ]
        if self.caching:
            sequence.next_full_at = (self._hit_end + 1) * self.block_size

    def grow(self, sequence: Sequence, tokens: i64) -> bool:
        managers, lists = self.managers, sequence.block_lists
        needed: i64 = 0
        for index in range(i64(len(managers))):
            manager, held = managers[index], lists[index]
            manager.release_skipped(held, sequence)
            needed += manager.missing(held, tokens)
        if needed > self.queue.blocks:
            return False
        self.queue.take(needed)
        slots: i64 = NEVER
        for index in range(i64(len(managers))):
            slots = min(slots, managers[index].extend(lists[index], sequence, tokens))
        sequence.slots = slots
        return True

    def receive(self, sequence: Sequence, tokens: i64) -> i64:
        """Of a window, only the blocks that its last token reads."""
        for manager, held in zip(self.managers, sequence.block_lists, strict=True):
            first = manager.first_needed(tokens - 1)
            if first > held.end:
                held.release_before(held.end, False)
                held.first = held.end = first
        sequence.computed = sequence.scheduled_tokens = 0  # So that no window moves meanwhile.
        return super().receive(sequence, tokens)

    def cache_full_blocks(self, sequence: Sequence, tokens: i64) -> None:
        full = min(tokens // self.block_size, sequence.prompt_blocks)
        for index in range(i64(len(self.managers))):
            self.managers[index].cache_prompt(sequence.block_lists[index], sequence, full)
        done = full == sequence.prompt_blocks
        sequence.next_full_at = i64(NEVER) if done else (full + 1) * self.block_size

    def release(self, sequence: Sequence) -> None:
        """Full attention goes last, since most models begin with a layer of another kind."""
        for index in range(i64(len(self.managers)) - 1, -1, -1):
            self.managers[index].release(sequence.block_lists[index], sequence)
        sequence.block_lists = []
        sequence.slots = 0

    def cut(self, sequence: Sequence, start: i64, tokens: i64) -> i64:
        """A state can be cached only if a step ends with its block (_mamba_block_aligned_split)."""
        if start + 1 >= sequence.known:
            return tokens
        size, end = self.block_size, start + tokens
        if end < sequence.known and (self.chunk_holds_block or end // size > start // size):
            end = max(start, end // size * size)
        if start % size:
            end = min(end, (start // size + 1) * size)
        if start < sequence.junction * size:
            end = min(end, sequence.junction * size)
        if start < sequence.resend_blocks * size:
            end = min(end, sequence.resend_blocks * size)
        return end - start
