"""Finds the cheapest option and number of replicas that hold. It knows nothing of what they are.

It assumes only that an option which fails with some number of replicas fails with fewer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Option, Sized
from dryserve.planning.trial import Trial

_LARGE_FLEET = 50  # Replicas. Beyond it, a saving of under one part in 50 is only noise.
_FIRST_GROWTH = 1.25
_LARGEST_BATCH = 32


@dataclass
class _Range:
    option: Option
    lowest: int  # Fewer replicas are known to fail.


class Search:
    """With a thorough judge, it tries every option that could be cheaper than its answer.

    Otherwise it tries all the settings of its answer's hardware, and the likeliest of the rest.
    """

    def __init__(self, options: list[Option], most_replicas: int, judge: Judge) -> None:
        self.most = most_replicas
        self.judge = judge
        self.failures: list[tuple[Sized, Trial]] = []
        options = sorted(options, key=lambda o: (o.place, Sized(o, o.fewest).rank))
        self._ranges = [_Range(option, option.fewest) for option in options]

    def narrowed_to(self, wanted: Callable[[Option], bool], judge: Judge) -> "Search":
        """With what this one has learnt of those options."""
        search = Search([], self.most, judge)
        search._ranges = [replace(r) for r in self._ranges if wanted(r.option)]
        return search

    @property
    def least_usd_per_hour(self) -> float:
        """Of all that are not known to fail."""
        sizes = (Sized(r.option, r.lowest) for r in self._ranges if r.lowest <= self.most)
        return min((sized.usd_per_hour for sized in sizes), default=math.inf)

    def cheapest(self, most_usd_per_hour: float = math.inf) -> Found | None:
        """Failing runs stop early and holding ones do not, so it comes up from below."""
        leader, budget, growth, places = None, self.least_usd_per_hour, _FIRST_GROWTH, 1
        while leader is None and self.least_usd_per_hour < most_usd_per_hour:
            budget = min(budget * growth or math.inf, most_usd_per_hour)
            leader = self._first(partial(_replicas_among_first, places, budget))
            growth, places = min(4, growth**1.3), 2 * places
        while leader and (cheaper := self._first(partial(self._replicas_to_beat, leader.sized))):
            leader = cheaper
        return leader

    def equals(self, leader: Sized) -> list[Sized]:
        """All that cost the same, are as precise, and are not known to fail."""
        pairs = [(r, r.option.replicas_within(leader.usd_per_hour)) for r in self._ranges]
        sizes = [Sized(r.option, count) for r, count in pairs if r.lowest <= count <= self.most]
        return [sized for sized in sizes if sized.rank == leader.rank]

    def _replicas_to_beat(self, leader: Sized, option: Option) -> int:
        is_likely = option.place in (0, leader.option.place)
        if not (self.judge.thorough or is_likely or option.hardware == leader.option.hardware):
            return 0
        count = option.replicas_within(leader.usd_per_hour)
        if count and Sized(option, count).rank >= leader.rank:
            count -= 1
        return (count - count // _LARGE_FLEET) * (leader.rank > (0, 0))

    def _first(self, replicas_of: Callable[[Option], int]) -> Found | None:
        """The first option that holds with at most that many replicas, at its fewest."""
        sizes = [(r, min(self.most, replicas_of(r.option))) for r in self._ranges]
        untried, batch = [(r, count) for r, count in sizes if count >= r.lowest], 2
        while untried:
            tried, untried = untried[:batch], untried[batch:]
            trials = self.judge.screen([Sized(r.option, count).keys for r, count in tried])
            pairs = zip(tried, trials, strict=True)
            passed = [(pair, trial) for pair, trial in pairs if self._note(*pair, trial)]
            passed.sort(
                key=lambda item: (Sized(item[0][0].option, item[0][1]).rank, item[1].strain)
            )
            for (range_, count), _ in passed:
                if found := self._fewest(range_, count):
                    return found
            batch = min(2 * batch, _LARGEST_BATCH)
        return None

    def _fewest(self, range_: _Range, most: int) -> Found | None:
        """Each failed confirmation makes the screen harder, so this ends after a few."""
        while range_.lowest <= most and self._passes(range_, most):
            count, step = most, max(1, most // 10)
            while count - range_.lowest > count // _LARGE_FLEET:
                fewer = max(count - step, (range_.lowest + count) // 2)
                if self._passes(range_, fewer):
                    count, step = fewer, 2 * step
            sized = Sized(range_.option, count)
            trials = self.judge.confirm(sized.keys)
            if self._note(range_, count, trials[0]):
                return Found(sized, trials)
        return None

    def _passes(self, range_: _Range, count: int) -> bool:
        return self._note(range_, count, *self.judge.screen([Sized(range_.option, count).keys]))

    def _note(self, range_: _Range, count: int, trial: Trial) -> bool:
        if not trial.holds:
            range_.lowest = count + 1
            self.failures.append((Sized(range_.option, count), trial))
        return trial.holds


def _replicas_among_first(places: int, usd_per_hour: float, option: Option) -> int:
    return option.replicas_within(usd_per_hour) if option.place < places else 0
