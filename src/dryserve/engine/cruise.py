"""A shortcut: the sequences that only decode move on as one, at a cost that their number does
not change. No result changes.
"""

from typing import Final

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.pool import Pool
from dryserve.engine.sequence import Sequence, take_out
from dryserve.engine.tally import Gaps
from dryserve.workload.request import NEVER

LARGEST_BLOCK: Final = 1024  # It keeps a count for each place in a block.


class _Stream:
    def __init__(self, gaps: Gaps) -> None:
        self.gaps = gaps
        self.members: i64 = 0


class Cruise:
    """The members are at the front of the running list, and get one token in every step.

    Every batch in flight has them all in its shape, and none in its `sequences`. A member's own
    fields stand still until it leaves. It needs a `BlockPool`, and at most two batches in flight.
    """

    def __init__(self, running: list[Sequence], pool: Pool) -> None:
        self.running = running
        self.pool = pool
        self.front: i64 = 0  # How many of `running` are members, or wait for their last token.
        self.members: i64 = 0
        self._steps: i64 = 0
        self._context: i64 = 0  # The members' computed tokens.
        self._leavers: list[Sequence] = []  # The members, with the next to leave last.
        self._needing = [0] * pool.block_size  # How many need a block, by the step's place.
        self._place: i64 = 0
        self._streams: list[_Stream] = []
        # The batches in flight. Between a step's output and its schedule, only the latest can be.
        self._earlier: Batch | None = None
        self._latest: Batch | None = None
        self._applied_us: i64 = 0
        self._has_scheduled = False  # Since then.

    def schedule(self, batch: Batch, is_open: bool) -> i64:
        """Does the start of the running pass. Returns where the scheduler's own goes on."""
        running = self.running
        while is_open and self.front < len(running) and self._join(running[self.front]):
            self.front += 1
        while self._blocks_needed() > self.pool.queue.blocks:
            self._shorten()
        self._earlier, self._latest = self._latest, batch
        self._has_scheduled = True
        if self.members:  # They were all in the last batch, so the budget has room for them.
            self.pool.queue.take(self._blocks_needed())
            self._steps += 1
            self._place = 0 if self._place + 1 == self.pool.block_size else self._place + 1
            self._context += self.members
            batch.budget -= self.members
            batch.shape.add_decodes(self.members, self._context)
            while self.members and self._leavers[-1].leaves_at == self._steps:
                self._leave(self._leavers.pop())  # That was its last token.
        return self.front

    def apply(self, batch: Batch, now_us: i64) -> None:
        self._earlier = None
        self._has_scheduled = False
        if batch is self._latest:
            self._latest = None
        for stream in self._streams:
            stream.gaps.add(now_us - self._applied_us, stream.members)
        self._applied_us = now_us

    def break_up(self) -> None:
        while self.front:
            self._shorten()

    def _blocks_needed(self) -> i64:
        return self._needing[self._place]

    def _join(self, sequence: Sequence) -> bool:
        computed = sequence.computed
        if (
            sequence.last_token_us != self._applied_us
            or sequence.pending != int(self._latest is not None)
            or sequence.known + sequence.pending != computed + 1
            or sequence.final_length <= computed + 1
            or sequence.cached_blocks < sequence.shared_blocks  # Others could match its answer.
        ):
            return False
        if self._latest is not None:
            take_out(self._latest.sequences, sequence)
        sequence.leaves_at = self._steps + sequence.final_length - 1 - computed
        self._line_up(sequence)
        self._count(sequence, 1)
        return True

    def _shorten(self) -> None:
        self.front -= 1
        sequence = self.running[self.front]
        if sequence.leaves_at != NEVER:
            take_out(self._leavers, sequence)
            self._leave(sequence)

    def _line_up(self, sequence: Sequence) -> None:
        """Behind those that leave at the same step, since they must finish in their order."""
        leavers = self._leavers
        low, high = i64(0), i64(len(leavers))
        while low < high:
            middle = (low + high) >> 1
            if leavers[middle].leaves_at > sequence.leaves_at:
                low = middle + 1
            else:
                high = middle
        leavers.insert(low, sequence)

    def _leave(self, sequence: Sequence) -> None:
        size = self.pool.block_size
        sequence.computed = sequence.final_length - 1 - (sequence.leaves_at - self._steps)
        sequence.leaves_at = NEVER
        sequence.pending = 0
        _put_back(sequence, self._earlier)
        _put_back(sequence, self._latest)
        sequence.known = sequence.computed + 1 - sequence.pending
        sequence.slots = (sequence.computed + size - 1) // size * size
        sequence.scheduled_tokens = 1
        sequence.last_token_us = self._applied_us
        # Blocks are cached up to what was known at the latest schedule, or before the latest token.
        seen = sequence.known - (0 if self._has_scheduled else 1)
        if seen >= sequence.next_full_at:
            self.pool.cache_full_blocks(sequence, seen)
        self._count(sequence, -1)

    def _count(self, sequence: Sequence, sign: i64) -> None:
        self.members += sign
        self._context += sign * sequence.computed
        place = (self._place + sequence.slots - sequence.computed) % self.pool.block_size
        self._needing[place] = self._needing[place] + int(sign)
        stream = self._stream_of(sequence.gaps)
        stream.members += sign
        if not stream.members:
            self._streams.remove(stream)

    def _stream_of(self, gaps: Gaps) -> _Stream:
        for stream in self._streams:
            if stream.gaps is gaps:
                return stream
        self._streams.append(_Stream(gaps))
        return self._streams[-1]


def _put_back(sequence: Sequence, batch: Batch | None) -> None:
    if batch is not None:
        batch.sequences.append(sequence)
        sequence.pending += 1
