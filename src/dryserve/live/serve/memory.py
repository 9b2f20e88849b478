"""The layout of the ring, which is all that the front end and the engine share.

Python has no memory fence, and on Arm one process may see another's writes in any order. So a
reader relies only on this: an aligned 64-bit word is read whole, and never goes back in time.
A payload has a ticket and a checksum, and each word of a result has its slot's epoch.
"""

import mmap
import time
from enum import IntEnum
from typing import Final

from msgspec import Struct

WORD_BYTES: Final = 8
HEAD_WORDS: Final = 7  # Checksum, ticket, arrival, two lengths, priority, and the count of pieces.

# A result's word is an epoch, then a value. Each use of a slot writes all its words, so a stale
# one is always of the use before, and a few bits tell them apart.
VALUE_BITS: Final = 48
VALUE_MASK: Final = (1 << VALUE_BITS) - 1
_EPOCH_MASK: Final = (1 << 15) - 1
LAST: Final = 1 << (VALUE_BITS - 1)  # Added to a count of tokens that is final.


class Stat(IntEnum):
    """The words in which the engine describes itself."""

    DUE_US = 0  # When its next step is, or NEVER.
    RUNNING = 1
    WAITING = 2
    USED_BLOCKS = 3
    PROMPT_TOKENS = 4
    CACHED_TOKENS = 5
    GENERATED_TOKENS = 6
    PREEMPTIONS = 7
    STEPS = 8
    LATE_STEPS = 9
    LATE_BY_US = 10  # Of the latest late step.


class Payload(Struct, frozen=True, kw_only=True):
    """A request, as the engine needs it. Only counts cross the ring: a token is its position."""

    arrival_us: int
    input_tokens: int
    output_tokens: int
    priority: int = 0  # llm-d's sign: larger matters more.
    pieces: list[int] = []  # Hashes of the content, for the prefix cache.


class RingMemory:
    """Anonymous, and shared by `fork`. It has no name to leave behind, however its users die."""

    def __init__(self, slots: int, most_pieces: int) -> None:
        self.slots = slots
        self.slot_words = HEAD_WORDS + most_pieces
        sizes = (len(Stat), slots, slots, slots, slots, slots * self.slot_words)
        self._map = mmap.mmap(-1, sum(sizes) * WORD_BYTES + slots)
        self._taken_bytes = 0
        # The engine writes these four.
        self.stats = self._words(len(Stat))
        self.counts = self._words(slots)
        self.cached_tokens = self._words(slots)
        self.queued_us = self._words(slots)
        # The front end writes these two.
        self.cancels = self._words(slots)  # The epoch of the latest use that was cancelled.
        self.payloads = self._words(slots * self.slot_words)
        self.states = memoryview(self._map)[self._taken_bytes :]

    def _words(self, count: int) -> memoryview:
        start = self._taken_bytes
        self._taken_bytes += count * WORD_BYTES
        return memoryview(self._map)[start : self._taken_bytes].cast("q")


def tag_of(epoch: int) -> int:
    """What is added to each value of that use of a slot."""
    return (epoch & _EPOCH_MASK) << VALUE_BITS


def clock_us() -> int:
    """The same in both processes."""
    return time.monotonic_ns() // 1000
