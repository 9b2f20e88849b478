"""Finds the cheapest option and number of replicas that hold. It knows nothing of what they are.

It assumes only that an option which fails with some number of replicas fails with fewer, and
on the lower rungs of its ladder.
"""

import math
import sys
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Option, Rank, Sized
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


_Size = tuple[_Range, int]  # With a number of replicas.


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
        self._ranges: list[_Range] = []
        self._ladders: dict[str, list[_Range]] = {}  # Each from its top.
        for option in _in_order(options):
            self._add(option, option.fewest)

    def beyond(self, best: Sized, accepts: Callable[[Option], bool], judge: Judge) -> "Search":
        """Of some options, with what this one has learnt, and that nothing cheaper holds."""
        search = Search([], self.most, judge)
        for r in self._ranges:
            if accepts(r.option):
                search._add(r.option, max(r.lowest, _replicas_cheaper_than(best, r.option) + 1))
        return search

    @property
    def least_usd_per_hour(self) -> float:
        """Of all that are not known to fail."""
        sizes = (Sized(r.option, r.lowest) for r in self._ranges if r.lowest <= self.most)
        return min((sized.usd_per_hour for sized in sizes), default=math.inf)

    @property
    def options_left(self) -> list[Option]:
        """Each with the fewest replicas that are not known to fail."""
        return [replace(r.option, fewest=r.lowest) for r in self._ranges if r.lowest <= self.most]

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
        return [sized for sized in sizes if sized.ties_with(leader)]

    def _add(self, option: Option, lowest: int) -> None:
        self._ranges.append(_Range(option, lowest))
        if option.ladder:
            self._ladders.setdefault(option.ladder, []).append(self._ranges[-1])

    def _below(self, range_: _Range) -> list[_Range]:
        """From the bottom of its ladder."""
        ladder = self._ladders.get(range_.option.ladder, [])
        return [r for r in reversed(ladder) if r.option.rung < range_.option.rung]

    def _cheapest_screened(self, most_usd_per_hour: float) -> _Size | None:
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
    ) -> _Size | None:
        """The first option that passes with at most that many replicas, and its fewest."""
        sizes = [(r, min(self.most, replicas_of(r.option))) for r in self._ranges]
        untried = [(r, count) for r, count in sizes if count >= r.lowest]
        batch = 2 if self.judge.thorough else 1  # Others run side by side already.
        while untried and not (may_give_up and self._is_spent()):
            tried, untried = _next_batch(untried, batch)
            trials = self.judge.screen([Sized(r.option, count).keys for r, count in tried])
            passed = {
                (Sized(r.option, count).rank, trial.strain): (r, count)
                for (r, count), trial in reversed(list(zip(tried, trials, strict=True)))
                if self._note(r, count, trial)
            }
            if passed:
                return self._fewest(*passed[min(passed)])
            untried = [(r, count) for r, count in untried if count >= r.lowest]
            batch = min(2 * batch, _LARGEST_BATCH) if self.judge.thorough else 1
        return None

    def _fewest(self, range_: _Range, count: int) -> _Size:
        step = max(1, count // 10)
        while count - range_.lowest > count // self._grain:
            fewer = max(count - step, (range_.lowest + count) // 2)
            if self._passes(range_, fewer):
                count, step = fewer, 2 * step
        rungs = [r for r in self._below(range_) if r.lowest <= count]
        lowest = bisect_left(rungs, True, key=lambda r: self._passes(r, count))
        return [*rungs, range_][lowest], count

    def _is_spent(self) -> bool:
        return not self.judge.thorough and self.judge.tokens > _MOST_TOKENS

    def _passes(self, range_: _Range, count: int) -> bool:
        return self._note(range_, count, *self.judge.screen([Sized(range_.option, count).keys]))

    def _note(self, range_: _Range, count: int, trial: Trial) -> bool:
        if not trial.holds:
            range_.lowest = count + 1
            for lower in self._below(range_):
                lower.lowest = max(lower.lowest, count + 1)
            self.failures.append((Sized(range_.option, count), trial))
        return trial.holds


def _in_order(options: list[Option]) -> list[Option]:
    """The likeliest and cheapest first, but a ladder from its top, whose failure tells the most."""
    ranks = [Sized(option, option.fewest).rank for option in options]
    least: dict[str, Rank] = {}
    for option, rank in zip(options, ranks, strict=True):
        if option.ladder:
            least[option.ladder] = min(rank, least.get(option.ladder, rank))
    pairs = zip(options, ranks, strict=True)
    ordered = sorted(pairs, key=lambda p: (p[0].place, least.get(p[0].ladder, p[1]), -p[0].rung))
    return [option for option, _ in ordered]


def _next_batch(untried: list[_Size], most: int) -> tuple[list[_Size], list[_Size]]:
    """With one rung of any ladder, since its failure may spare the others. And the rest."""
    batch: list[_Size] = []
    put_off: list[_Size] = []
    for index, size in enumerate(untried):
        if len(batch) == most:
            return batch, put_off + untried[index:]
        ladder = size[0].option.ladder
        is_taken = ladder and any(r.option.ladder == ladder for r, _ in batch)
        (put_off if is_taken else batch).append(size)
    return batch, put_off


def _replicas_cheaper_than(leader: Sized, option: Option) -> int:
    count = option.replicas_within(leader.usd_per_hour)
    if count and Sized(option, count).rank >= leader.rank:
        count -= 1
    return count if Sized(option, count).rank < leader.rank else 0  # Not if both are free.


def _replicas_among_first(places: int, usd_per_hour: float, option: Option) -> int:
    return option.replicas_within(usd_per_hour) if option.place < places else 0
