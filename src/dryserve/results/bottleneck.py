"""What held a run back."""

from dryserve.engine.tally import Tally
from dryserve.hardware.step import COMPUTE, LIMIT_NAMES

_FRONT_END_SATURATED = 0.9  # Its share of the run.
_MOSTLY_IDLE = 0.5
_QUEUE_MATTERS = 0.05  # The share of step time during which a limit kept a request waiting.
_COMPUTE_DOMINATES = 2 / 3  # Past this share of step time, a larger batch would gain little.


def bottleneck(tallies: list[Tally], ready_us: list[int], troubles: set[str]) -> str:
    """Of a pool, from each replica's tally and the time for which it was ready."""
    by_limits = list(zip(*(tally.by_limit for tally in tallies), strict=True))
    in_prefills = [sum(int(time.with_prefill_us) for time in times) for times in by_limits]
    in_all = [sum(int(time.total_us) for time in times) for times in by_limits]
    busy_us = sum(in_all)
    if not busy_us:
        return "none"
    front_ends = zip(tallies, ready_us, strict=True)
    if any(int(tally.front_end_us) > us * _FRONT_END_SATURATED for tally, us in front_ends):
        return "host-cpu"
    held_us, held_by = max(
        (sum(int(tally.short_of_blocks_us) for tally in tallies), "kv-capacity"),
        (sum(int(tally.batch_full_us) for tally in tallies), "batch-limit"),
    )
    if held_us > busy_us * _QUEUE_MATTERS and in_all[COMPUTE] < busy_us * _COMPUTE_DOMINATES:
        return held_by
    if busy_us < sum(ready_us) * _MOSTLY_IDLE and not troubles:
        return "none"
    by_limit = in_prefills if troubles == {"ttft"} and any(in_prefills) else in_all
    return LIMIT_NAMES[by_limit.index(max(by_limit))]
