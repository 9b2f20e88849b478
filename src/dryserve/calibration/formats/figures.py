"""Arithmetic on a file's figures, any of which may be absent, zero or not finite."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeGuard


class Spread(NamedTuple):
    """Of token counts."""

    mean: float
    sd: float | None = None
    lowest: float | None = None
    highest: float | None = None


def is_positive(value: float | None) -> TypeGuard[float]:
    return value is not None and 0 < value < math.inf


def differ(first: float, second: float, share: float) -> bool:
    """By more than that share of the smaller. What is not a number differs from everything."""
    return not abs(first - second) <= share * min(abs(first), abs(second))


def mean_of(values: Sequence[float]) -> float | None:
    # statistics.fmean raises where infinities meet.
    return sum(values) / len(values) if values else None


def spread_of(values: Sequence[float]) -> Spread | None:
    if (mean := mean_of(values)) is None:
        return None
    variance = sum((value - mean) * (value - mean) for value in values) / len(values)
    return Spread(mean, math.sqrt(variance), min(values), max(values))


def in_ms(seconds: float | None) -> float | None:
    return None if seconds is None else 1000 * seconds


def tpot_from_totals(
    ttft_ms: float | None, e2e_ms: float | None, output_tokens: float | None
) -> float | None:
    """vLLM's definition, applied to the means."""
    if ttft_ms is None or e2e_ms is None or output_tokens is None or output_tokens <= 1:
        return None
    return (e2e_ms - ttft_ms) / (output_tokens - 1)
