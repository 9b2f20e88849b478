"""Names and quantities as the pages write them."""

import math

from dryserve.results.figures import figure
from dryserve.results.schema import Trust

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


def amount(value: float) -> str:
    """A rate or a count, with no point if it is whole."""
    return f"{value:,.0f}" if value == round(value) else figure(value)


def statistic_name(statistic: str) -> str:
    return statistic.replace("p", "P")


def trust_line(trust: Trust) -> str:
    return f"{trust.level.capitalize()}: {trust.reason}"


def sentence(phrase: str) -> str:
    """`str.capitalize` would lower the rest."""
    return phrase[:1].upper() + phrase[1:]
