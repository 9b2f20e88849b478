"""The scheduler's second pass: which of the waiting sequences may start."""

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.connector import Connector
from dryserve.engine.roster import Roster
from dryserve.engine.sequence import Sequence


def admit_waiting(roster: Roster, batch: Batch, cap: i64) -> None:
    """Nobody overtakes a head that lacks blocks or budget, and admission never preempts."""
    pool, adapters = roster.pool, roster.adapters
    if adapters is not None and roster.waiting_count:
        adapters.note_running(roster.running)
    while roster.waiting_count and batch.budget > 0:
        if len(roster.running) >= roster.max_num_seqs:
            batch.short_of_slots = True
            return
        if adapters is not None:
            adapters.put_next_first(roster.waiting, batch)
        if not roster.waiting:
            return
        sequence = roster.waiting[0][2]
        if sequence.pending:  # It was preempted, and its token is still in the pipeline.
            return
        cached, budget = pool.find_prefix(sequence), batch.budget
        if roster.connector is not None:
            outside = roster.connector.find(sequence, cached)
            if outside > cached:
                if _start_load(roster, roster.connector, sequence, outside):
                    continue
                batch.short_of_blocks = True
                return
        if budget < sequence.known - cached <= roster.longest_whole_prompt:
            if batch.sequences or not roster.stretches_budget:
                return
            budget = sequence.known - cached
        tokens = min(sequence.known - cached, min(cap, budget))
        if pool.cuts_chunks:
            tokens = pool.cut(sequence, cached, tokens)
            if not tokens:
                return
        chunk_end = _slots_for(roster, sequence, cached + tokens)
        if _blocks_to_admit(roster, sequence, chunk_end) > pool.free:
            batch.short_of_blocks = True
            return

        batch.budget = budget
        roster.unqueue(sequence)
        roster.start_running(sequence)
        sequence.computed = cached
        if not sequence.was_preempted:
            sequence.request.cached_tokens = cached
        pool.attach(sequence)
        pool.grow(sequence, chunk_end)
        roster.run(batch, sequence, tokens)


def resume_loaded(roster: Roster, connector: Connector, batch: Batch) -> bool:
    """They hold blocks, and so go first. False if one lacks more, and holds up the queue."""
    connector.catch_up(roster.now_us)  # Also past the loads of those that were aborted.
    if not connector.parked:
        return True
    if roster.adapters is not None:
        roster.adapters.note_running(roster.running)
    for sequence in [sequence for sequence in connector.parked if not sequence.loading]:
        if len(roster.running) >= roster.max_num_seqs:
            batch.short_of_slots = True
            break
        if roster.adapters is not None and not roster.adapters.has_slot(sequence):
            batch.short_of_slots = True
            continue
        if _blocks_to_sample(roster, sequence) > roster.pool.free:
            batch.short_of_blocks = True
            return False
        connector.unpark(sequence)
        roster.waiting_count -= 1
        roster.start_running(sequence)
    return True


def _start_load(roster: Roster, connector: Connector, sequence: Sequence, tokens: i64) -> bool:
    """Only if every prompt that is under way can still be finished, or loads could deadlock."""
    needed = _blocks_to_admit(roster, sequence, _slots_for(roster, sequence, sequence.known))
    if not roster.reserves_output:
        for other in roster.running + connector.parked:
            if other.parked or other.is_prefilling():
                needed += _blocks_to_sample(roster, other)
    if needed > roster.pool.free:
        return False
    roster.unqueue(sequence)
    roster.waiting_count += 1
    connector.start(sequence, tokens, roster.now_us)
    return True


def _blocks_to_admit(roster: Roster, sequence: Sequence, chunk_end: i64) -> i64:
    """How many must be free. It takes only those of its first chunk."""
    needed = roster.watermark_blocks if roster.running else i64(0)
    length = max(sequence.known, chunk_end) if roster.reserve_full_isl else chunk_end
    if roster.reserves_output:
        length = max(length, _slots_to_finish(roster, sequence))
        for other in roster.running + (roster.connector.parked if roster.connector else []):
            needed += max(i64(0), roster.pool.still_needs(other, _slots_to_finish(roster, other)))
    return needed + roster.pool.admission_needs(length)


def _blocks_to_sample(roster: Roster, sequence: Sequence) -> i64:
    """The further ones that it takes until its next token."""
    length = _slots_for(roster, sequence, sequence.known)
    return max(i64(0), roster.pool.still_needs(sequence, length))


def _slots_to_finish(roster: Roster, sequence: Sequence) -> i64:
    return _slots_for(roster, sequence, sequence.final_length - 1)  # The last is never fed back.


def _slots_for(roster: Roster, sequence: Sequence, length: i64) -> i64:
    return length if roster.drafts is None else roster.drafts.slots_for(sequence, length)
