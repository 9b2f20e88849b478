"""A stream's rate over time, as stages of (requests a second, seconds)."""

import math
from collections.abc import Iterator

from dryserve.scenario.schema import Cycle, Workload
from dryserve.scenario.sending import spiked_rates

_STEPS_IN_CYCLE = 288  # Five minutes of a day.


def stages_of(workload: Workload) -> Iterator[tuple[float, float]]:
    """They may never end. A cycle and spikes multiply the rate."""
    if workload.rate is None:
        yield from ((stage.rate, stage.duration_s) for stage in workload.stages or ())
        return
    cycle, steps = workload.cycle, 1
    for rate, start_s, edge_s in spiked_rates(workload):
        while start_s < edge_s:
            step_end_s = steps * cycle.period_s / _STEPS_IN_CYCLE if cycle else math.inf
            end_s = min(edge_s, step_end_s)
            yield rate * (_level(cycle, (start_s + end_s) / 2) if cycle else 1), end_s - start_s
            steps += end_s == step_end_s
            start_s = end_s


def _level(cycle: Cycle, time_s: float) -> float:
    peak_s = cycle.period_s / 2 if cycle.peak_s is None else cycle.peak_s
    return 1 + cycle.swing * math.cos(2 * math.pi * (time_s - peak_s) / cycle.period_s)
