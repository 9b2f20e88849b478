"""What held a run back."""

from collections.abc import Set

from dryserve.engine.host_threads import STREAM
from dryserve.engine.tally import Tally
from dryserve.hardware.step import COMPUTE, LIMIT_NAMES
from dryserve.workload.request import Request

_FRONT_END_SATURATED = 0.9  # Its share of the run.
_LINK_SATURATED = 0.8
_MOSTLY_IDLE = 0.5
_HOST_DOMINATES = 0.5  # Of step time.
_HOST_FILLS_BATCH = 0.25  # From this share on, a faster host does more than a larger batch.
_SLOWED = 0.25  # The share of a host's busy time that a quiet reference core would not have needed.
_QUEUE_MATTERS = 0.05  # The share of step time during which a limit kept a request waiting.
_COMPUTE_DOMINATES = 2 / 3  # Past this share of step time, a larger batch would gain little.


def bottleneck(
    tallies: list[Tally], ready_us: list[int], troubles: set[str], in_window: bool = False
) -> str:
    """Of a pool, from each replica's tally and the time for which it was ready.

    `in_window`, the host is judged by the steps that ran beside its neighbours.
    """
    by_limits = list(zip(*(tally.by_limit for tally in tallies), strict=True))
    in_prefills = [sum(int(time.with_prefill_us) for time in times) for times in by_limits]
    in_all = [sum(int(time.total_us) for time in times) for times in by_limits]
    busy_us = sum(in_all)
    if not busy_us:
        return "none"
    if any(map(_front_end_is_saturated, tallies, ready_us)):
        return "host-cpu"
    # Steps that wait for a slowed host fill the batch and the cache, which are not to blame.
    waited_us, of_us = sum(int(t.host_wait_us) for t in tallies if _is_slowed(t)), busy_us
    if in_window:
        waited_us = sum(int(tally.crowded_wait_us) for tally in tallies)
        of_us = sum(int(tally.crowded_us) for tally in tallies)
    is_idle = busy_us < sum(ready_us) * _MOSTLY_IDLE and not troubles
    if waited_us > of_us * _HOST_DOMINATES and not is_idle:
        return "host-cpu"
    held_us, held_by = max(
        (sum(int(tally.short_of_blocks_us) for tally in tallies), "kv-capacity"),
        (sum(int(tally.batch_full_us) for tally in tallies), "batch-limit"),
    )
    if held_us > busy_us * _QUEUE_MATTERS and in_all[COMPUTE] < busy_us * _COMPUTE_DOMINATES:
        return "host-cpu" if waited_us > of_us * _HOST_FILLS_BATCH else held_by
    if is_idle:
        return "none"
    by_limit = in_prefills if troubles == {"ttft"} and any(in_prefills) else in_all
    return LIMIT_NAMES[by_limit.index(max(by_limit))]


def links_bind(busy: float, requests: list[Request], troubles: Set[str]) -> bool:
    """Whether moving KV holds a pool back, whose busiest link is in use for that share of time."""
    served = [request for request in requests if request.completed]
    loading_us = sum(int(r.load.end_us - r.load.start_us) for r in served if r.load)
    is_most_of_ttft = 2 * loading_us > sum(int(request.ttft_us) for request in served)
    is_felt = busy > _MOSTLY_IDLE or not troubles <= {"tpot", "itl"}
    return busy > _LINK_SATURATED or (is_most_of_ttft and is_felt)


def _front_end_is_saturated(tally: Tally, ready_us: int) -> bool:
    streams_us = [int(thread.busy_us) for thread in tally.threads if thread.role == STREAM]
    return max([int(tally.front_end_us), *streams_us]) > ready_us * _FRONT_END_SATURATED


def _is_slowed(tally: Tally) -> bool:
    work_us = sum(
        (int(one.busy_us) - one.off_core_us - one.stretched_us) * one.cores.machine.speed
        for one in tally.threads
    )
    return work_us < (1 - _SLOWED) * sum(int(thread.busy_us) for thread in tally.threads)
