"""Names and quantities as the pages write them."""

import math

from dryserve.results.figures import figure

METRICS = {
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "itl": "Gap between tokens",
    "e2e": "Whole request",
}
_SECONDS_FROM_MS = 10_000


def duration(ms: float | None) -> str:
    if ms is None:
        return "-"
    if math.isinf(ms):
        return "Not served"
    value, unit = (ms, "ms") if ms < _SECONDS_FROM_MS else (ms / 1000, "s")
    return f"{figure(value)}\N{NO-BREAK SPACE}{unit}"


def statistic_name(statistic: str) -> str:
    return statistic.replace("p", "P")


def sentence(phrase: str) -> str:
    """`str.capitalize` would lower the rest."""
    return phrase[:1].upper() + phrase[1:]
