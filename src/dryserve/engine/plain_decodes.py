"""A shortcut for nearly all of the scheduler's running pass."""

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.pool import Pool
from dryserve.engine.sequence import Sequence


def run_plain_decodes(running: list[Sequence], start: i64, pool: Pool, batch: Batch) -> i64:
    """Does what the pass would for each sequence that is one token behind and gets its block.

    Returns where it had to stop.
    """
    index, stop = start, min(i64(len(running)), start + batch.budget)
    context: i64 = 0
    while index < stop:
        sequence = running[index]
        length = sequence.known + sequence.pending
        if length != sequence.computed + 1 or length >= sequence.final_length:
            break
        if length > sequence.slots and not pool.grow(sequence, length):
            break
        if sequence.known >= sequence.next_full_at:
            pool.cache_full_blocks(sequence, sequence.known)
        sequence.computed = length
        sequence.scheduled_tokens = 1
        sequence.pending += 1
        context += length
        index += 1
    if index > start:
        batch.add_decodes(running[start:index], context)
    return index
