"""Finds the cheapest option and number of replicas that hold. It knows nothing of what they are.

It assumes only that an option which fails with some number of replicas fails with fewer.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from dryserve.planning.judge import Judge
from dryserve.planning.trial import Keys, Trial
from dryserve.results.slo import Target

_WORTH_TRYING = 0.98  # Of the leader's cost. In a large fleet, a smaller saving is only noise.
_FIRST_GROWTH = 1.25
_LARGEST_BATCH = 32


class Option(Struct, frozen=True, kw_only=True):
    """A replica, and the gateway in front of it."""

    keys: Keys
    routing: Keys = {}  # Set only where there is a choice of replicas.
    usd_per_hour: float
    fewest: int = 1  # Replicas that physics allows.
    narrowed: int = 0  # How many of its formats are less precise than the scenario's.
    place: int = 0  # Among the settings of its hardware, the likeliest first.
    idle: list[Target] = []  # The least that each can come to.

    @property
    def idle_strain(self) -> float:
        return max((target.reached_ms / target.limit_ms for target in self.idle), default=0.0)


class Sized(NamedTuple):
    option: Option
    replicas: int

    @property
    def keys(self) -> Keys:
        routing = self.option.routing if self.replicas > 1 else {}
        return self.option.keys | {"deployment.replicas": self.replicas} | routing

    @property
    def usd_per_hour(self) -> float:
        return round(self.option.usd_per_hour * self.replicas, 9)

    @property
    def rank(self) -> tuple[float, int]:
        return self.usd_per_hour, self.option.narrowed


class Found(NamedTuple):
    sized: Sized
    trials: list[Trial]


@dataclass
class _Range:
    option: Option
    lowest: int  # Fewer replicas are known to fail.


class Search:
    def __init__(self, options: list[Option], most_replicas: int, judge: Judge) -> None:
        self.most = most_replicas
        self.judge = judge
        self.failures: list[tuple[Sized, Trial]] = []
        ranges = [_Range(option, option.fewest) for option in options]
        self._ranges = sorted(
            ranges, key=lambda r: (r.option.place, Sized(r.option, r.lowest).rank)
        )

    def cheapest(self) -> Found | None:
        """Failing runs stop early and holding ones do not, so it comes up from below."""
        least = min((Sized(r.option, r.lowest).usd_per_hour for r in self._ranges), default=0.0)
        leader, budget, growth, places = None, least, _FIRST_GROWTH, 1
        while leader is None and any(r.lowest <= self.most for r in self._ranges):
            budget, growth = budget * growth or math.inf, growth**1.3
            leader = self._first(
                lambda option: replicas_within(option, budget) * (option.place < places)  # noqa: B023
            )
            places *= 2
        while leader and (cheaper := self._first(lambda o: _replicas_to_beat(o, leader.sized))):  # noqa: B023
            leader = cheaper
        return leader

    def equals(self, leader: Sized) -> list[Sized]:
        """All that cost the same, are as precise, and are not known to fail."""
        pairs = [(r, replicas_within(r.option, leader.usd_per_hour)) for r in self._ranges]
        sizes = [Sized(r.option, count) for r, count in pairs if r.lowest <= count <= self.most]
        return [sized for sized in sizes if sized.rank == leader.rank]

    def _first(self, replicas_of: Callable[[Option], int]) -> Found | None:
        """The first option that holds with at most that many replicas, at its fewest."""
        sizes = [(r, min(self.most, replicas_of(r.option))) for r in self._ranges]
        untried, batch = [(r, count) for r, count in sizes if count >= r.lowest], 2
        while untried:
            tried, untried = untried[:batch], untried[batch:]
            trials = self.judge.screen([Sized(r.option, count).keys for r, count in tried])
            passed = [
                (trial.strain, *pair)
                for pair, trial in zip(tried, trials, strict=True)
                if self._note(*pair, trial)
            ]
            for _, range_, count in sorted(passed, key=lambda item: item[0]):
                if found := self._fewest(range_, count):
                    return found
            batch = min(2 * batch, _LARGEST_BATCH)
        return None

    def _fewest(self, range_: _Range, most: int) -> Found | None:
        """Each failed confirmation makes the screen harder, so this ends after a few."""
        while range_.lowest <= most and self._passes(range_, most):
            count, step = most, max(1, most // 10)
            while count > range_.lowest:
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


def replicas_within(option: Option, usd_per_hour: float) -> int:
    if not option.usd_per_hour or usd_per_hour == math.inf:
        return 2**31
    return math.floor(usd_per_hour / option.usd_per_hour + 1e-9)


def _replicas_to_beat(option: Option, leader: Sized) -> int:
    is_more_precise = option.narrowed < leader.option.narrowed
    return replicas_within(option, leader.usd_per_hour * (1 if is_more_precise else _WORTH_TRYING))
