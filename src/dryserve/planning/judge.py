"""What it takes to hold: every one of several seeds, and a long run where a queue may build up."""

import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from dryserve.planning.trial import Draw, Keys, Trial, run_trial
from dryserve.planning.workers import Workers

_FRESH = 10_000  # Added to the seed, well away from those that a user would check an answer with.
_USUAL = (Draw(), *(Draw(_FRESH + n) for n in range(3)))
# 64 seeds in all would very likely show a plan that fails one run in twenty.
_FURTHER = [[Draw(_FRESH + n) for n in range(first, first + 4)] for first in range(3, 63, 4)]
_MOST_TOKENS = 100_000_000  # In one deployment's runs. Long ones need fewer seeds.
# A backlog that grows by under 1% of the arrivals is lost in chance, so the load is raised too.
_LONG = Draw(_FRESH + 100, length=4, load=1.02)
_SAFE_SIGMAS = 5.0  # A few seeds can understate the spread, and a tail's own tail is heavy.
_CLEAR = 0.85  # Of the strain. Below it on two seeds, only a thorough judge tries more.


class Judge:
    """Of deployments that are given as keys to set in `base`.

    A `thorough` one adds seeds while the margin is thin. `asked_length` is how many times longer
    than `base` the user's own run is; a deployment must then hold over that too.
    A `base` that is `lengthened` so many times needs that much less to show a backlog.
    `placed` gives the keys to set, where the deployments are only a part of what is run.
    """

    def __init__(
        self,
        base: dict[str, Any],
        workers: Workers,
        thorough: bool = False,
        asked_length: float = 1,
        lengthened: int = 1,
        placed: Callable[[Keys], Keys] = dict,
    ) -> None:
        self.base = base
        self.workers = workers
        self.thorough = thorough
        self._placed = placed
        self._long = replace(_LONG, length=max(1, math.ceil(_LONG.length / lengthened)))
        self._asked = [Draw(_FRESH + 101, length=asked_length)] * (asked_length > 1)
        self.hardest = Draw()  # The latest on which a finalist failed. It screens the others.
        self.tokens = 0  # Simulated so far: a measure of effort that no clock enters.
        self._trials: dict[tuple[str, Draw], Trial] = {}

    def screen(self, deployments: list[Keys]) -> list[Trial]:
        """One trial each. One that fails it does not hold; one that passes may have been lucky."""
        return self._run([(keys, self.hardest) for keys in deployments], True)

    def confirm(self, keys: Keys) -> list[Trial]:
        """All its trials, the hardest first."""
        trials = self._run([(keys, draw) for draw in _USUAL[: None if self.thorough else 2]], True)
        if all(trial.holds for trial in trials) and max(t.strain for t in trials) > _CLEAR:
            trials = self._run([(keys, draw) for draw in _USUAL], True)
        for draws in _FURTHER if self.thorough else ():
            if not (all(trial.holds for trial in trials) and _needs_more(trials)):
                break
            trials += self._run([(keys, draw) for draw in draws], True)
        if self.hardest.length == self.hardest.load == 1 and self.thorough:
            # So that it can be shown on the very traffic on which a cheaper one failed.
            seen = [trial.draw for trial in trials]
            trials += [trial for trial in self.screen([keys]) if trial.draw not in seen]
        trials.sort(key=lambda trial: (trial.holds, -trial.strain, trial.share_run))
        if trials[0].holds:
            draws = [*self._asked, *[self._long] * any(trial.may_build_up for trial in trials)]
            trials += self._run([(keys, draw) for draw in draws], True)
            trials.sort(key=lambda trial: trial.holds)
        if not trials[0].holds:
            self.hardest = trials[0].draw
        return trials

    def in_full(self, deployments: list[Keys], draw: Draw) -> list[Trial]:
        return self._run([(keys, draw) for keys in deployments], False)

    def verdict(self, keys: Keys) -> list[Trial]:
        """As `confirm`, but the first trial is whole, and so says why."""
        trials = self._run([(keys, Draw())], True)
        if trials[0].holds:
            screened = self.screen([keys])
            trials = self.confirm(keys)
            trials = screened if trials[0].holds and not screened[0].holds else trials
        (whole,) = self.in_full([keys], trials[0].draw)
        if whole.holds and not trials[0].holds:  # It was stopped for a queue that then cleared.
            return self.verdict(keys)
        if whole.draw == self._long and whole.result and whole.why_not:
            why_not = (
                f"it holds only in a short run. Over {whole.result.requests.arrived:,} requests "
                f"at {_LONG.load - 1:.0%} more load, {whole.why_not}"
            )
            whole = replace(whole, why_not=why_not)
        elif whole.why_not and (held := sum(trial.holds for trial in trials)):
            why_not = f"it holds on {held} of {len(trials)} seeds. On another, {whole.why_not}"
            whole = replace(whole, why_not=why_not)
        return [whole, *trials[1:]]

    def _run(self, jobs: list[tuple[Keys, Draw]], stops_early: bool) -> list[Trial]:
        jobs = [(self._placed(keys), draw) for keys, draw in jobs]
        names = [(repr(keys), draw) for keys, draw in jobs]
        new = {
            name: job
            for name, job in zip(names, jobs, strict=True)
            if name not in self._trials or not (stops_early or self._trials[name].result)
        }
        trials = self.workers.map(partial(run_trial, self.base, stops_early), new.values())
        self.tokens += sum(trial.tokens for trial in trials)
        self._trials.update(zip(new, trials, strict=True))
        return [self._trials[name] for name in names]


def _needs_more(trials: list[Trial]) -> bool:
    strains = [trial.strain for trial in trials]
    is_thin = statistics.mean(strains) + _SAFE_SIGMAS * statistics.stdev(strains) > 1
    return is_thin and bool(trials[0].targets) and sum(t.tokens for t in trials) < _MOST_TOKENS
