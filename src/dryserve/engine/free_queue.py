"""The blocks that no request holds (vLLM's FreeKVCacheBlockQueue)."""

from mypy_extensions import i64

from dryserve.engine.prefix_cache import Run


class FreeQueue:
    """All blocks with no references, cached or not, are in one queue; new ones leave its front."""

    def __init__(self, blocks: i64, unhashed_to_front: bool) -> None:
        self.blocks = blocks
        self.unhashed_to_front = unhashed_to_front
        # The queue is a count of empty blocks, then a ring of runs that starts after `_anchor`.
        self._empty = blocks
        anchor = Run(None, None, 0, 0)
        anchor.before = anchor.after = anchor
        self._anchor = anchor

    def take(self, blocks: i64) -> None:
        """There must be that many."""
        self.blocks -= blocks
        self._empty -= blocks
        while self._empty < 0:
            self._empty += self._evict(-self._empty)

    def put_unhashed(self, blocks: i64) -> None:
        if self.unhashed_to_front:
            self.blocks += blocks
            self._empty += blocks
        elif blocks:
            self.put_last(blocks)

    def put_last(self, blocks: i64) -> None:
        """Blocks that no lookup will find, but that are reused only after those before them."""
        self.blocks += blocks
        last = self._anchor.before
        assert last is not None
        if last.cache is None and last is not self._anchor:
            last.end += blocks
        else:
            Run(None, None, 0, blocks).queue_before(self._anchor)

    def reference(self, run: Run) -> None:
        if not run.references:
            run.leave_queue()
            self.blocks -= run.blocks()
        run.references += 1

    def dereference(self, run: Run) -> None:
        run.references -= 1
        if not run.references:
            run.queue_before(self._anchor)
            self.blocks += run.blocks()

    def lengthen(self, run: Run, end: i64) -> None:
        """Frees blocks into a run that is already in the queue, and keeps its place."""
        self.blocks += (end - run.end) * run.width
        run.end = end

    def _evict(self, wanted: i64) -> i64:
        """Takes positions off the end of the run at the front, and says how many blocks."""
        run = self._anchor.after
        assert run is not None
        if run.width > 1:
            wanted = (wanted + run.width - 1) // run.width
        taken = min(wanted, run.end - run.first)
        run.end -= taken
        if run.cache is not None and run.cache.events is not None:
            run.cache.publish(run.key, run.end, run.end + taken, False)
        if run.end == run.first:
            run.leave_queue()
            if run.cache is not None:
                run.cache.remove(run)
        return taken * run.width
