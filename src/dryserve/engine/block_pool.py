"""The KV cache of a model whose layers all have full attention."""

from mypy_extensions import i64

from dryserve.engine.pool import Pool
from dryserve.engine.prefix_cache import Run, extents_of
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings


class BlockPool(Pool):
    """One group, so a sequence's blocks are its cached runs and then a count."""

    def __init__(self, settings: EngineSettings, unhashed_to_front: bool) -> None:
        super().__init__(settings, unhashed_to_front)
        self._hit: list[Run] = []
        self._hit_blocks: i64 = 0

    def find_prefix(self, sequence: Sequence) -> i64:
        if not self.caching:
            return 0
        if not sequence.extents:
            sequence.extents = extents_of(sequence.request, self.block_size, self.hashes_ahead)
        hit = self.cache.longest_hit(sequence.extents, 0, (sequence.known - 1) // self.block_size)
        if self.drops and hit:
            hit = self.cache.longest_hit(sequence.extents, 0, hit[-1].end - self.drops)
        self._hit = hit
        self._hit_blocks = hit[-1].end if hit else i64(0)
        return self._hit_blocks * self.block_size

    def admission_needs(self, tokens: i64) -> i64:
        needed = self._blocks_for(tokens)
        for run in self._hit:
            if run.references:  # Any other hit leaves the free queue, as a new block does.
                needed -= run.blocks()
        return needed

    def still_needs(self, sequence: Sequence, tokens: i64) -> i64:
        return self._blocks_for(tokens - sequence.slots)

    def attach(self, sequence: Sequence) -> None:
        if not self.caching:
            return
        for run in self._hit:
            self.queue.reference(run)
        sequence.runs = self._hit
        sequence.cached_blocks = self._hit_blocks
        sequence.slots = self._hit_blocks * self.block_size
        sequence.extent_index = 0
        sequence.shared_blocks = sequence.extents[-2].end if len(sequence.extents) > 1 else i64(0)
        sequence.next_full_at = sequence.slots + self.block_size

    def grow(self, sequence: Sequence, tokens: i64) -> bool:
        missing = tokens - sequence.slots
        needed = missing if missing == 1 else self._blocks_for(missing)  # A decode need not divide.
        queue = self.queue
        if needed > queue.blocks:
            return False
        sequence.slots += needed * self.block_size
        queue.take(needed)
        return True

    def cache_full_blocks(self, sequence: Sequence, tokens: i64) -> None:
        """Nobody else can match its own blocks, so they are filed only if it is preempted."""
        if tokens == sequence.next_full_at:  # As in a decode, which is spared the division.
            sequence.next_full_at += self.block_size
        else:
            sequence.next_full_at = (tokens // self.block_size + 1) * self.block_size
        if sequence.cached_blocks < sequence.shared_blocks:
            self._file(sequence, min(tokens // self.block_size, sequence.shared_blocks))

    def _file(self, sequence: Sequence, full: i64) -> None:
        while sequence.cached_blocks < full:
            extent = sequence.extents[sequence.extent_index]
            if extent.end <= sequence.cached_blocks:
                sequence.extent_index += 1
                continue
            stop = min(full, extent.end)
            self.cache.add(sequence.runs, extent.key, sequence.cached_blocks, stop)
            sequence.cached_blocks = stop

    def release(self, sequence: Sequence) -> None:
        full = sequence.next_full_at // self.block_size - 1 if self.caching else i64(0)
        if not sequence.gone:
            self._file(sequence, full)
        self.queue.put_unhashed(sequence.slots // self.block_size - full)
        if full > sequence.cached_blocks:
            self.queue.put_last(full - sequence.cached_blocks)
        for run in reversed(_with_split_parts(sequence.runs, sequence.cached_blocks)):
            self.queue.dereference(run)
        sequence.runs.clear()
        sequence.slots = sequence.cached_blocks = 0

    def _blocks_for(self, tokens: i64) -> i64:
        return (tokens + self.block_size - 1) // self.block_size


def _with_split_parts(runs: list[Run], end: i64) -> list[Run]:
    """A sequence's runs, with the parts that others' hits have split off them since."""
    parts = []
    for index, run in enumerate(runs):
        stop = runs[index + 1].first if index + 1 < len(runs) else end
        parts.append(run)
        while run.end < stop:
            assert run.rest is not None
            run = run.rest
            parts.append(run)
    return parts
