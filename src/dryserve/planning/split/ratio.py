"""Finds the cheapest pair of pools that holds, and so their ratio.

Each side is first sized beside an ample partner. What fails there is taken to fail beside any. If
the two smallest do not hold together, prefill replicas are added while that could still pay.
"""

import math
from collections.abc import Iterator

from dryserve.planning.brief import Brief
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Option, Sized
from dryserve.planning.search import Search
from dryserve.planning.split.pair import DECODE, PREFILL, FoundPair, Pair, side_judge, split_base
from dryserve.planning.split.sides import Sides, can_pair, least_usd_per_hour
from dryserve.planning.workers import Workers

JUST_UNDER = 1 - 1e-6
_AMPLE = 4  # Times the fewest replicas that could do the work.
_GRAIN = 16  # A large prefill pool grows by one part in so many.


class RatioSearch:
    def __init__(self, brief: Brief, workers: Workers, most_replicas: int, thorough: bool) -> None:
        self._brief, self._workers = brief, workers
        self._most, self._thorough = most_replicas, thorough

    def cheapest(self, sides: Sides, budget: float, spare_usd: float) -> FoundPair | None:
        """`spare_usd` would buy more than either side needs, if it is finite."""
        if sides.least_usd_per_hour > budget or not (ample := self._ample(sides, spare_usd)):
            return None
        budget = min(budget, ample.usd_per_hour)
        decodes = self._search(DECODE, sides.decodes, ample.prefill)
        if not (decode := decodes.cheapest(budget - least_usd_per_hour(sides.prefills))):
            return None
        prefills = self._search(PREFILL, sides.prefills, ample.decode)
        if not (prefill := prefills.cheapest(budget - decode.sized.usd_per_hour)):
            return None
        left = Sides(prefills.options_left, decodes.options_left)
        return self._together(left, Pair(prefill.sized, decode.sized), budget)

    def _together(self, sides: Sides, least: Pair, budget: float) -> FoundPair | None:
        best, (option, count) = None, least.prefill
        while count <= self._most:
            pair = least.with_side(PREFILL, Sized(option, count))
            if pair.usd_per_hour > budget:
                break
            if found := self._beside(DECODE, sides.decodes, pair.prefill, budget):
                best = FoundPair(pair.with_side(DECODE, found.sized), found.trials)
                if not (budget := best.pair.usd_per_hour * JUST_UNDER):  # Nothing beats free.
                    return best
            count += max(1, count // _GRAIN)
        # The cheapest prefill pool may have had too little to spare, where another has enough.
        pair = best.pair if best else least
        if found := self._beside(PREFILL, sides.prefills, pair.decode, budget):
            best = FoundPair(pair.with_side(PREFILL, found.sized), found.trials)
        return best

    def _beside(
        self, role: str, options: list[Option], partner: Sized, budget: float
    ) -> Found | None:
        fitting = [option for option in options if can_pair(option, partner.option)]
        search = self._search(role, fitting, partner, self._thorough)
        return search.cheapest(round(budget - partner.usd_per_hour, 9))

    def _search(
        self, role: str, options: list[Option], partner: Sized, thorough: bool = False
    ) -> Search:
        judge = side_judge(self._brief, self._workers, role, partner, thorough)
        return Search(options, self._most, judge)

    def _ample(self, sides: Sides, spare_usd: float) -> Pair | None:
        judge = Judge(split_base(self._brief), self._workers)
        prefills, decodes = (self._ample_sizes(options, spare_usd) for options in sides)
        pairs = map(Pair, prefills, decodes)
        return next((pair for pair in pairs if judge.screen([pair.keys])[0].holds), None)

    def _ample_sizes(self, options: list[Option], spare_usd: float) -> Iterator[Sized]:
        """Of the option that promises to cost least, and then of the fastest."""
        cheapest = min(options, key=lambda o: (o.fewest * o.usd_per_hour, o.idle_strain, o.place))
        fastest = min(options, key=lambda o: (o.idle_strain, -o.rung, o.usd_per_hour, o.place))
        for option in (cheapest, fastest):
            count = _AMPLE * option.fewest
            if spare_usd < math.inf and option.usd_per_hour:
                count = max(option.fewest + 1, option.replicas_within(spare_usd))
            yield Sized(option, min(count, self._most))
        if spare_usd == math.inf:
            yield Sized(fastest, self._most)
