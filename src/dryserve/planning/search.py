"""Finds the cheapest option and number of replicas that hold. It knows nothing of what they are.

It assumes only that an option which fails with some number of replicas fails with fewer.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Option, Sized
from dryserve.planning.trial import Trial

# A large fleet is sized to one part in so many: by a thorough search, and by any other.
_FINE, _COARSE = 50, 16
_FIRST_GROWTH = 1.25
_DEAREST = sys.float_info.max
_LARGEST_BATCH = 32
_MOST_TOKENS = 20_000_000  # Simulated, after which a search that is not thorough keeps its leader.


@dataclass
class _Range:
    option: Option
    lowest: int  # Fewer replicas are known to fail.


class Search:
    """With a thorough judge, it tries every option that could be cheaper than its answer.

    Otherwise it tries all the settings of its answer's hardware, and the likeliest of the rest,
    within a limit on its effort.
    """

    def __init__(self, options: list[Option], most_replicas: int, judge: Judge) -> None:
        self.most = most_replicas
        self.judge = judge
        self._grain = _FINE if judge.thorough else _COARSE
        self.failures: list[tuple[Sized, Trial]] = []
        self.finalists: list[Sized] = []  # Those that passed the screen, and then failed.
        options = sorted(options, key=lambda o: (o.place, Sized(o, o.fewest).rank))
        self._ranges = [_Range(option, option.fewest) for option in options]

    def beyond(self, best: Sized, device: str, judge: Judge) -> "Search":
        """Of one device, with what this one has learnt, and that nothing cheaper holds."""
        search = Search([], self.most, judge)
        search._ranges = [
            _Range(r.option, max(r.lowest, _replicas_cheaper_than(best, r.option) + 1))
            for r in self._ranges
            if r.option.device == device
        ]
        return search

    @property
    def least_usd_per_hour(self) -> float:
        """Of all that are not known to fail."""
        sizes = (Sized(r.option, r.lowest) for r in self._ranges if r.lowest <= self.most)
        return min((sized.usd_per_hour for sized in sizes), default=math.inf)

    def cheapest(self, most_usd_per_hour: float = math.inf) -> Found | None:
        """A failed confirmation makes the screen harder, so this ends after a few."""
        while leader := self._cheapest_screened(most_usd_per_hour):
            sized = Sized(leader[0].option, leader[1])
            trials = self.judge.confirm(sized.keys)
            if self._note(*leader, trials[0]):
                return Found(sized, trials)
            self.finalists.append(sized)
        return None

    def equals(self, leader: Sized) -> list[Sized]:
        """All that cost the same, are as precise, and are not known to fail."""
        pairs = [(r, r.option.replicas_within(leader.usd_per_hour)) for r in self._ranges]
        sizes = [Sized(r.option, count) for r, count in pairs if r.lowest <= count <= self.most]
        return [sized for sized in sizes if sized.rank == leader.rank]

    def _cheapest_screened(self, most_usd_per_hour: float) -> tuple[_Range, int] | None:
        """Failing runs stop early and holding ones do not, so it comes up from below."""
        leader, budget, growth, places = None, self.least_usd_per_hour, _FIRST_GROWTH, 1
        while leader is None and self.least_usd_per_hour <= min(most_usd_per_hour, _DEAREST):
            budget = min(budget * growth or math.inf, most_usd_per_hour)
            leader = self._first(partial(_replicas_among_first, places, budget))
            growth, places = min(4, growth**1.3), 2 * places
        while leader and (cheaper := self._first(partial(self._replicas_to_beat, *leader), True)):
            leader = cheaper
        return leader

    def _replicas_to_beat(self, range_: _Range, replicas: int, option: Option) -> int:
        leader = Sized(range_.option, replicas)
        is_likely = option.place in (0, leader.option.place)
        if not (self.judge.thorough or is_likely or option.hardware == leader.option.hardware):
            return 0
        count = _replicas_cheaper_than(leader, option)
        return count - count // self._grain

    def _first(
        self, replicas_of: Callable[[Option], int], may_give_up: bool = False
    ) -> tuple[_Range, int] | None:
        """The first option that passes with at most that many replicas, and its fewest."""
        sizes = [(r, min(self.most, replicas_of(r.option))) for r in self._ranges]
        untried = [(r, count) for r, count in sizes if count >= r.lowest]
        batch = 2 if self.judge.thorough else 1  # Others run side by side already.
        while untried and not (may_give_up and self._is_spent()):
            tried, untried = untried[:batch], untried[batch:]
            trials = self.judge.screen([Sized(r.option, count).keys for r, count in tried])
            passed = {
                (Sized(r.option, count).rank, trial.strain): (r, count)
                for (r, count), trial in reversed(list(zip(tried, trials, strict=True)))
                if self._note(r, count, trial)
            }
            if passed:
                return self._fewest(*passed[min(passed)])
            batch = min(2 * batch, _LARGEST_BATCH) if self.judge.thorough else 1
        return None

    def _fewest(self, range_: _Range, count: int) -> tuple[_Range, int]:
        step = max(1, count // 10)
        while count - range_.lowest > count // self._grain:
            fewer = max(count - step, (range_.lowest + count) // 2)
            if self._passes(range_, fewer):
                count, step = fewer, 2 * step
        return range_, count

    def _is_spent(self) -> bool:
        return not self.judge.thorough and self.judge.tokens > _MOST_TOKENS

    def _passes(self, range_: _Range, count: int) -> bool:
        return self._note(range_, count, *self.judge.screen([Sized(range_.option, count).keys]))

    def _note(self, range_: _Range, count: int, trial: Trial) -> bool:
        if not trial.holds:
            range_.lowest = count + 1
            self.failures.append((Sized(range_.option, count), trial))
        return trial.holds


def _replicas_cheaper_than(leader: Sized, option: Option) -> int:
    count = option.replicas_within(leader.usd_per_hour)
    if count and Sized(option, count).rank >= leader.rank:
        count -= 1
    return count if Sized(option, count).rank < leader.rank else 0  # Not if both are free.


def _replicas_among_first(places: int, usd_per_hour: float, option: Option) -> int:
    return option.replicas_within(usd_per_hour) if option.place < places else 0
