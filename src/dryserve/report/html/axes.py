"""Axes that fit their values."""

import math
from collections.abc import Iterable

from dryserve.report.html.traces import LONGEST_NAME, Spec, literal, short

_LOG_BEYOND = 40  # Largest over smallest.


def axis(title: str, values: Iterable[float | None], log_beyond: float = _LOG_BEYOND) -> Spec:
    """From zero, unless the values span so much that the small ones would vanish."""
    known = [value for value in values if value is not None]
    low, high = min(known, default=0.0), max(known, default=0.0)
    if low > 0 and high > low * log_beyond:
        return _log_axis(f"{title} (log scale)", low, high)
    return linear_axis(title, min(0.0, low * 1.1), max(0.0, high * 1.12) or 1.0)


def linear_axis(title: str, low: float, high: float) -> Spec:
    return {
        "type": "linear",
        "title": {"text": literal(title)},
        "range": [low, high],
        "tickformat": ",~r",
    }


def named_axis(
    title: str, names: dict[float, str], margin: float = 0.5, longest: int = LONGEST_NAME
) -> Spec:
    """By position, since Plotly would take some names for numbers or dates."""
    return linear_axis(title, min(names) - margin, max(names) + margin) | {
        "ticklabeloverflow": "allow",
        "tickvals": list(names),
        "ticktext": [short(name, longest) for name in names.values()],
    }


def _log_axis(title: str, low: float, high: float) -> Spec:
    start, end = math.log10(low), math.log10(high)
    margin = (end - start) * 0.1
    steps = (1, 2, 5) if end - start < 1.8 else (1,)
    powers = range(math.floor(start - margin), math.ceil(end + margin))
    ticks = [float(f"{step}e{power}") for power in powers for step in steps]
    return linear_axis(title, start - margin, end + margin) | {"type": "log", "tickvals": ticks}
