"""Finds cached KV blocks by their content, without token ids or a hash for each block.

vLLM names a block by a hash of all the tokens up to its end. Here the same blocks match: the
chain of segments up to the one that a block ends in gives a key, and its position does the rest.
Blocks are kept in runs, so the cost follows the number of segments and not their length.
"""

from __future__ import annotations

from mypy_extensions import i64, mypyc_attr

from dryserve.workload.request import NEVER, Request


class Run:
    """The blocks from position `first` up to `end`, all held by the same sequences."""

    def __init__(self, cache: PrefixCache | None, key: object, first: i64, end: i64) -> None:
        self.cache = cache  # None for blocks with nothing cached in them: vLLM's "no hash".
        self.width: i64 = i64(1) if cache is None else cache.width
        self.key = key
        self.first = first
        self.end = end
        self.references: i64 = 0
        self.shelf: list[Run] = []  # All the runs with its key, in the order they were cached.
        self.rest: Run | None = None  # What was last split off its end.
        # Its neighbours in the free queue.
        self.before: Run | None = None
        self.after: Run | None = None

    def blocks(self) -> i64:
        return (self.end - self.first) * self.width

    def split(self, position: i64) -> None:
        """Cuts it in two, which changes nothing that vLLM would see."""
        rest = Run(self.cache, self.key, position, self.end)
        rest.references = self.references
        rest.shelf = self.shelf
        rest.rest = self.rest
        self.shelf.insert(self.shelf.index(self) + 1, rest)
        self.end = position
        self.rest = rest
        if not self.references:
            rest.queue_before(self)  # Later blocks are evicted first.

    def queue_before(self, other: Run) -> None:
        before = other.before
        assert before is not None
        self.before = before
        self.after = other
        before.after = other.before = self

    def leave_queue(self) -> None:
        before, after = self.before, self.after
        assert before is not None
        assert after is not None
        before.after = after
        after.before = before
        self.before = self.after = None


@mypyc_attr(acyclic=True)
class Extent:
    """The positions of a sequence's blocks that end within one segment, up to `end`."""

    def __init__(self, key: object, end: i64) -> None:
        self.key = key
        self.end = end


def segment_key(key_before: int, tokens_before: i64, segment: int) -> int:
    """Never negative, unlike the key of a request's own tokens."""
    return abs(hash((key_before, tokens_before, segment)))


def extents_of(request: Request, block_size: i64, ahead: i64 = 0) -> list[Extent]:
    """A block's hash may also cover the `ahead` tokens after it."""
    extents = []
    key = request.cache_salt
    first: i64 = 0
    tokens: i64 = 0
    for segment, length in request.segments:
        key = segment_key(key, tokens, segment)
        tokens += length
        end = (tokens - ahead) // block_size
        if end > first:
            extents.append(Extent(key, end))
            first = end
    extents.append(Extent(-1 - request.id, NEVER))  # Its own tokens.
    return extents


class PrefixCache:
    """Duplicates are not merged: of several blocks with one content, the earliest is found."""

    def __init__(self, width: i64) -> None:
        self.width = width  # Blocks at each position: one for each KV group that it serves.
        self.shelves: dict[object, list[Run]] = {}
        # vLLM's KV events, if anyone listens: key, first and end position, and stored or removed.
        self.events: list[tuple[int, i64, i64, bool]] | None = None

    def publish(self, key: object, first: i64, end: i64, stored: bool) -> None:
        """Leaves out the blocks that no other prompt can match."""
        if self.events is not None and isinstance(key, int) and key >= 0:
            self.events.append((key, first, end, stored))

    def longest_hit(self, extents: list[Extent], position: i64, most: i64) -> list[Run]:
        """The runs that follow on from `position` without a gap, as far as `most`."""
        hit: list[Run] = []
        for extent in extents:
            if extent.end <= position:
                continue
            shelf = self.shelves.get(extent.key)
            if shelf is None:
                break
            stop = min(extent.end, most)
            while position < stop:
                run = _earliest_at(shelf, position, stop)
                if run is None:
                    return hit
                hit.append(run)
                position = run.end
            if position == most:
                break
        return hit

    def last_end(self, extents: list[Extent], most: i64) -> i64:
        """The furthest position, up to `most`, that has a cached block just before it, or 0."""
        furthest: i64 = 0
        for extent in extents:
            stop = min(extent.end, most)
            for run in self.shelves.get(extent.key, ()):
                if run.first < stop:
                    furthest = max(furthest, min(run.end, stop))
            if stop == most:
                break
        return furthest

    def add(self, held: list[Run], key: object, first: i64, end: i64) -> None:
        """Caches the blocks from `first` to `end` of the sequence whose runs are `held`."""
        if held:
            last = held[-1]
            alone = last.references == 1 and last.shelf[-1] is last
            if alone and last.end == first and (last.key is key or last.key == key):
                last.end = end
                self.publish(key, first, end, True)
                return
        held.append(self.new_run(key, first, end))

    def new_run(self, key: object, first: i64, end: i64) -> Run:
        """Caches blocks that one sequence holds."""
        run = Run(self, key, first, end)
        run.references = 1
        run.shelf = self.shelves.setdefault(key, run.shelf)
        run.shelf.append(run)
        self.publish(key, first, end, True)
        return run

    def remove(self, run: Run) -> None:
        run.shelf.remove(run)
        if not run.shelf:
            del self.shelves[run.key]


def _earliest_at(shelf: list[Run], position: i64, stop: i64) -> Run | None:
    """A run that starts at `position` and ends by `stop`, each block the earliest of its kind."""
    for run in shelf:
        if position < run.first:
            stop = min(stop, run.first)
        elif position < run.end:
            if stop < run.end:
                run.split(stop)
            if run.first == position:
                return run
            run.split(position)
            return run.rest
    return None
