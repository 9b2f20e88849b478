"""The rates that are reported, and the finer ones between them at which a change is looked for."""

import math
from collections import Counter

from dryserve.errors import InputError
from dryserve.scenario.rate_range import MOST_RATES, RateRange

GRAIN = 0.06  # Between neighbouring fine rates. The luck of a seed moves a capacity by as much.
_ROUND = (1, 2, 5)
_FEWEST_POINTS = 5
_CLEAR_OF_ENDS = 1.2
_SLOWEST = 1e-4  # A run of a slower rate would outlast the clock.


def grid_of(rates: RateRange | list[float]) -> list[float]:
    """In rising order. A range takes round numbers unless it is narrow or counts its points."""
    grid = _listed(rates) if isinstance(rates, list) else _spanned(rates)
    if grid[0] < _SLOWEST:
        raise InputError(f"search.rates starts at {grid[0]:g}; the least is {_SLOWEST:g}.")
    return grid


def between(low: float, high: float) -> list[float]:
    """With both ends, each at most `GRAIN` above the one before."""
    rounding = 1.01
    return _geometric(low, high, math.ceil(math.log(high / low, (1 + GRAIN) / rounding)))


def _listed(rates: list[float]) -> list[float]:
    ((rate, count),) = Counter(rates).most_common(1)
    if count > 1:
        raise InputError(f"search.rates lists {rate:g} twice.")
    if len(rates) == 1:
        raise InputError(
            "search.rates has one rate, and needs two or more. To plan for one, set workload.rate."
        )
    if len(rates) > MOST_RATES:
        raise InputError(f"search.rates has {len(rates):,} rates; the limit is {MOST_RATES}.")
    return sorted(rates)


def _spanned(span: RateRange) -> list[float]:
    low, high = span.min, span.max
    if low >= high:
        raise InputError(f"search.rates: min ({low:g}) must be below max ({high:g}).")
    if span.points:
        grid = _geometric(low, high, span.points - 1)
        if len(grid) < span.points:
            raise InputError(
                f"search.rates: {span.points} points of three digits do not fit between {low:g} "
                f"and {high:g}. Ask for fewer."
            )
        return grid
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    rounds = (float(f"{digit}e{power}") for power in powers for digit in _ROUND)
    grid = [low, *(r for r in rounds if low * _CLEAR_OF_ENDS < r < high / _CLEAR_OF_ENDS), high]
    return grid if len(grid) >= _FEWEST_POINTS else _geometric(low, high, _FEWEST_POINTS - 1)


def _geometric(low: float, high: float, steps: int) -> list[float]:
    inner = {float(f"{low * (high / low) ** (n / steps):.3g}") for n in range(1, steps)}
    return [low, *sorted(rate for rate in inner if low < rate < high), high]
