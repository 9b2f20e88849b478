"""How lengths vary, and the uniform range that stands in for that."""

import math

from msgspec import Struct

from dryserve.scenario.schema import Lengths

_WIDEST_RATIO = 0.999  # It must be below 1.


class Spread(Struct, frozen=True):
    """Of a length in tokens."""

    mean: float
    sd: float
    half_width: float  # Of the uniform lengths that are the same, or have the same sd.
    is_uniform: bool

    @property
    def tokens(self) -> int:
        return round(self.mean)

    def ratio(self, widest: float = 1.0) -> float:
        ratio = min(self.half_width / max(1, self.mean), widest, _WIDEST_RATIO)
        return max(0, math.floor(ratio * 1e4 + 1e-6)) / 1e4


def spread_of(lengths: int | Lengths, shared: int = 0) -> Spread:
    """Without the `shared` tokens."""
    if isinstance(lengths, int):
        return Spread(lengths - shared, 0, 0, True)
    if lengths.min and lengths.max:
        half = (lengths.max - lengths.min) / 2
        return Spread(lengths.min + half - shared, half / math.sqrt(3), half, True)
    return uneven((lengths.mean or 0) - shared, lengths.sd or 0)


def uneven(mean: float, sd: float) -> Spread:
    return Spread(mean, sd, sd * math.sqrt(3), not sd)
