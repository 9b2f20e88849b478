"""Two of `Random`'s draws, to the bit. Interpreted there, they took a tenth of a plan's time."""

import math
from collections.abc import Callable
from random import Random
from typing import Final

_WIDTH: Final = 1.7155277699214135  # Of the region's bounding box: the root of 8 / e.


class Draws:
    def __init__(self, random: Random) -> None:
        self._uniform: Callable[[], float] = random.random
        self._bits: Callable[[int], int] = random.getrandbits

    def below(self, count: int) -> int:
        bits = count.bit_length()
        while (drawn := self._bits(bits)) >= count:
            pass
        return drawn

    def normal(self) -> float:
        """Kinderman and Monahan's ratio of uniforms (ACM TOMS 3, 1977)."""
        while True:
            across, up = self._uniform() - 0.5, 1.0 - self._uniform()
            ratio = _WIDTH * across / up
            if ratio * ratio / 4.0 <= -math.log(up):
                return ratio
