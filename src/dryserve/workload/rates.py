"""A stream's rate over time, as stages of (requests a second, seconds)."""

import math
from collections.abc import Iterator

from dryserve.scenario.schema import Cycle, Workload

_STEPS_IN_CYCLE = 288  # Five minutes of a day.


def stages_of(workload: Workload) -> Iterator[tuple[float, float]]:
    """They may never end. A cycle and spikes multiply the rate."""
    if workload.rate is None:
        yield from ((stage.rate, stage.duration_s) for stage in workload.stages or ())
        return
    cycle, last_s = workload.cycle, workload.duration_s or math.inf
    spikes = [(s.start_s, s.start_s + s.duration_s, s.factor) for s in workload.spikes or ()]
    edges_s = sorted({last_s, *(edge_s for spike in spikes for edge_s in spike[:2])})
    start_s, steps = 0.0, 1
    for edge_s in edges_s[: edges_s.index(last_s) + 1]:
        rate = workload.rate * math.prod(f for on_s, off_s, f in spikes if on_s <= start_s < off_s)
        while start_s < edge_s:
            step_end_s = steps * cycle.period_s / _STEPS_IN_CYCLE if cycle else math.inf
            end_s = min(edge_s, step_end_s)
            yield rate * (_level(cycle, (start_s + end_s) / 2) if cycle else 1), end_s - start_s
            steps += end_s == step_end_s
            start_s = end_s


def _level(cycle: Cycle, time_s: float) -> float:
    peak_s = cycle.period_s / 2 if cycle.peak_s is None else cycle.peak_s
    return 1 + cycle.swing * math.cos(2 * math.pi * (time_s - peak_s) / cycle.period_s)
