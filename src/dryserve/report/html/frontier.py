"""Which options no other beats on both cost and latency."""

import math
from typing import NamedTuple

from dryserve.report.tokens import main_p99
from dryserve.results.schema import Result
from dryserve.results.slo import Target


class Option(NamedTuple):
    name: str
    usd: float
    result: Result
    targets: list[Target]
    why_not: str | None
    label: str = ""  # Written beside it, where there is room.


def frontier(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Of (latency, cost) pairs, those cheaper than all that are as fast, from the fastest."""
    kept: list[tuple[float, float]] = []
    for latency, cost in sorted(points):
        if math.isfinite(latency) and (not kept or cost < kept[-1][1]):
            kept.append((latency, cost))
    return kept


def latencies(options: list[Option]) -> tuple[str, list[float], float | None]:
    """One measure for all: its name, each option's value, and its limit."""
    if not all(option.targets for option in options):
        values = [main_p99(option.result) for option in options]
        return f"{values[0][0]}, ms", [math.inf if ms is None else ms for _, ms in values], None
    kinds = {(target.name, target.limit_ms) for option in options for target in option.targets}
    if len(kinds) == 1:
        name, limit_ms = kinds.pop()
        return f"{name}, ms", [option.targets[0].reached_ms for option in options], limit_ms
    worst = [max(100 * t.reached_ms / t.limit_ms for t in option.targets) for option in options]
    return "Worst latency, % of its limit", worst, 100.0
