"""The blocks that one request holds in the KV groups of one kind."""

from mypy_extensions import i64, mypyc_attr

from dryserve.engine.free_queue import FreeQueue
from dryserve.engine.prefix_cache import Extent, PrefixCache, Run


@mypyc_attr(acyclic=True)
class Span:
    """Positions `first` up to `end`. If cached, they are `run` and the parts split off it."""

    def __init__(self, first: i64, end: i64, run: Run | None) -> None:
        self.first = first
        self.end = end
        self.run = run


@mypyc_attr(acyclic=True)
class BlockList:
    """It grows at the end, and a window gives up its front. A state leaves gaps between."""

    def __init__(self, queue: FreeQueue, cache: PrefixCache, hit: list[Run], end: i64) -> None:
        self.queue = queue
        self.cache = cache
        self.spans = [Span(run.first, run.end, run) for run in hit]
        self.first: i64 = hit[0].first if hit else end  # None before it is held.
        self.end = end
        self._released: Run | None = None  # The cached blocks that it gave up last.
        for run in hit:
            queue.reference(run)

    def uncached_positions(self) -> i64:
        positions: i64 = 0
        for span in self.spans:
            if span.run is None:
                positions += span.end - span.first
        return positions

    def extend(self, first: i64, end: i64) -> None:
        """Adds blocks that have been taken from the queue."""
        self.end = end
        if self.spans:
            last = self.spans[-1]
            if last.run is None and last.end == first:
                last.end = end
                return
        else:
            self.first = first
        self.spans.append(Span(first, end, None))

    def make_findable(self, extents: list[Extent], first: i64, end: i64) -> None:
        """Caches those of the positions from `first` to `end` that it holds and has not cached."""
        if first >= end:
            return
        spans = []
        for span in self.spans:
            position, last = max(first, span.first), min(end, span.end)
            if span.run is None and position < last:
                if span.first < position:
                    spans.append(Span(span.first, position, None))
                for extent in extents:
                    stop = min(last, extent.end)
                    if position < stop:
                        run = self.cache.new_run(extent.key, position, stop)
                        spans.append(Span(position, stop, run))
                        position = stop
                span.first = last
            if span.first < span.end:
                spans.append(span)
        self.spans = spans

    def release_before(self, position: i64, uncached_last: bool) -> None:
        """Last block first. With `uncached_last`, those not cached queue as if they were."""
        if position >= self.end:  # The last window is the newest, so it joins nothing older.
            self._released = None
        spans = self.spans
        emptied: i64 = 0
        index: i64 = 0
        while index < len(spans) and spans[index].first < position:
            index += 1
        while index:
            index -= 1
            span = spans[index]
            stop = min(position, span.end)
            blocks = (stop - span.first) * self.cache.width
            if span.run is not None:
                span.run = self._release_run(span.run, stop)
            elif uncached_last:
                self.queue.put_last(blocks)
            else:
                self.queue.put_unhashed(blocks)
            span.first = stop
            if stop == span.end:
                emptied += 1
        if emptied:
            self.spans = spans = spans[emptied:]
        self.first = spans[0].first if spans else self.end

    def _release_run(self, run: Run, stop: i64) -> Run | None:
        """Gives up a run and its parts as far as `stop`. Returns the part that follows."""
        if stop <= run.end and self._joins_released(run, stop):
            return run if run.first < run.end else run.rest
        parts = [run]
        while run.end < stop:
            assert run.rest is not None
            run = run.rest
            parts.append(run)
        if stop < run.end:
            run.split(stop)
        for part in reversed(parts):
            self.queue.dereference(part)
        self._released = run
        return run.rest

    def _joins_released(self, run: Run, stop: i64) -> bool:
        """Moves the front of a run that it alone holds to the free run just before, if any.

        A moving window would otherwise leave a run for every block.
        """
        free = self._released
        if free is None or free.references or run.references > 1:
            return False
        if free.end != run.first or free.shelf is not run.shelf:
            return False
        self.queue.lengthen(free, stop)
        run.first = stop
        if stop == run.end:
            self.cache.remove(run)
        return True
