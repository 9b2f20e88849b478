"""Enters a step in its replica's tally, from which the bottleneck is told."""

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.host_threads import HostThreads
from dryserve.engine.scheduler import Scheduler
from dryserve.engine.tally import Step, Tally
from dryserve.hardware.step import HOST_CPU, MEMORY_BANDWIDTH


def note_step(tally: Tally, batch: Batch, limit: i64, spent_us: i64) -> None:
    if batch.shape.prefills:
        tally.by_limit[limit].with_prefill_us += spent_us
    else:
        tally.by_limit[limit].decode_only_us += spent_us
    # Spending the whole budget is no loss in a step whose time grows with its tokens.
    budget_binds = not batch.budget and limit in (MEMORY_BANDWIDTH, HOST_CPU)
    if batch.short_of_blocks:
        tally.short_of_blocks_us += spent_us
    elif batch.short_of_slots or budget_binds:
        tally.batch_full_us += spent_us


def note_contention(
    tally: Tally, threads: HostThreads, start_us: i64, spent_us: i64, waited_us: i64
) -> None:
    tally.unspun_us += float(spent_us) * (1 - 1 / threads.engine.turns)
    if threads.cores.neighbours_at(start_us):
        tally.crowded_us += spent_us
        tally.crowded_wait_us += waited_us


def step_record(scheduler: Scheduler, batch: Batch, limit: i64, start_us: i64) -> Step:
    step = Step(batch.shape, limit, start_us, batch.end_us)
    step.graph_tokens = batch.graph_tokens
    step.waiting = scheduler.waiting_count
    step.preempted = len(batch.preempted)
    step.kv_usage = scheduler.kv_usage()
    return step
