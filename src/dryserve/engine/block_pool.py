"""The paged KV cache (vLLM's BlockPool and KVCacheManager)."""

from mypy_extensions import i64

from dryserve.engine.prefix_cache import PrefixCache, Run, blocks_in, extents_of
from dryserve.engine.sequence import Sequence


class BlockPool:
    """All blocks with no references, cached or not, are in one queue; new ones leave its front."""

    def __init__(
        self, num_blocks: i64, block_size: i64, caching: bool, unhashed_to_front: bool
    ) -> None:
        self.block_size = block_size
        self.caching = caching
        self.unhashed_to_front = unhashed_to_front
        self.usable: i64 = num_blocks - 1  # vLLM keeps one as its null block.
        self.free: i64 = num_blocks - 1
        self.cache = PrefixCache()
        # The queue is a count of empty blocks, then a ring of runs that starts after `_anchor`.
        self._empty: i64 = num_blocks - 1
        anchor = Run(None, 0, 0)
        anchor.before = anchor.after = anchor
        self._anchor = anchor

    def blocks_for(self, tokens: i64) -> i64:
        return (tokens + self.block_size - 1) // self.block_size

    def find_prefix(self, sequence: Sequence) -> list[Run]:
        """Its cached leading blocks, short of the last token, which must be computed."""
        if not self.caching:
            return []
        if not sequence.extents:
            sequence.extents = extents_of(sequence.request, self.block_size)
        return self.cache.longest_hit(sequence.extents, (sequence.known - 1) // self.block_size)

    def still_needs(self, sequence: Sequence, tokens: i64) -> i64:
        """The free blocks that a running sequence may take on its way to `tokens`."""
        return self.blocks_for(tokens - sequence.slots)

    def attach(self, sequence: Sequence, hit: list[Run]) -> None:
        for run in hit:
            if not run.references:
                run.leave_queue()
                self.free -= run.end - run.first
            run.references += 1
        sequence.runs = hit
        sequence.cached_blocks = blocks_in(hit)
        sequence.slots = sequence.cached_blocks * self.block_size
        if self.caching:
            sequence.extent_index = 0
            sequence.next_full_at = sequence.slots + self.block_size

    def grow(self, sequence: Sequence, tokens: i64) -> bool:
        """Gives it room for `tokens` in all, if there are enough free blocks."""
        needed = self.blocks_for(tokens - sequence.slots)
        if needed > self.free:
            return False
        sequence.slots += needed * self.block_size
        self.free -= needed
        self._empty -= needed
        while self._empty < 0:
            self._empty += self._evict(-self._empty)
        return True

    def cache_full_blocks(self, sequence: Sequence, tokens: i64) -> None:
        """Makes the blocks that lie within its first `tokens` findable."""
        full = tokens // self.block_size
        while sequence.cached_blocks < full:
            extent = sequence.extents[sequence.extent_index]
            if extent.end <= sequence.cached_blocks:
                sequence.extent_index += 1
                continue
            stop = min(full, extent.end)
            self.cache.add(sequence.runs, extent.key, sequence.cached_blocks, stop)
            sequence.cached_blocks = stop
        sequence.next_full_at = (sequence.cached_blocks + 1) * self.block_size

    def release(self, sequence: Sequence) -> None:
        """Last block first, so that a prompt's tail is evicted before its head."""
        unhashed = sequence.slots // self.block_size - sequence.cached_blocks
        self.free += unhashed
        if self.unhashed_to_front:
            self._empty += unhashed
        elif unhashed:
            Run(None, 0, unhashed).queue_before(self._anchor)
        for run in reversed(_with_split_parts(sequence.runs, sequence.cached_blocks)):
            run.references -= 1
            if not run.references:
                run.queue_before(self._anchor)
                self.free += run.end - run.first
        sequence.runs.clear()
        sequence.slots = sequence.cached_blocks = 0

    def _evict(self, most: i64) -> i64:
        """Takes blocks off the end of the run at the front, and says how many."""
        run = self._anchor.after
        assert run is not None
        taken = min(most, run.end - run.first)
        run.end -= taken
        if run.end == run.first:
            run.leave_queue()
            if run.key is not None:
                self.cache.remove(run)
        return taken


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
