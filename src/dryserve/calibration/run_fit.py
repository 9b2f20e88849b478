"""Fits the constants to measured runs, by pricing their recorded steps again."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dryserve.calibration.priors import PRIORS
from dryserve.calibration.recording import Recording, Replay
from dryserve.engine.server import Server
from dryserve.hardware.gpu.constants import Constants, Fitted, Kernels

Values = dict[str, float]  # By the names of PRIORS.

# What each source is trusted for, and how far. All experiments of a source weigh the same.
_TARGETS = {
    "blis": {"tpot": 1.0, "ttft": 0.5},
    "inferencex": {"tpot": 1.0, "ttft": 0.5},
    # Its token budgets are unknown, and they move time between TTFT and TPOT.
    "aiconfigurator": {"tpot": 0.5, "e2e": 1.0},
    # Its prompt lengths are unknown.
    "mlenergy": {"power": 1.0},
}
_OUTLIER_SCALE = 0.1  # Of the Cauchy loss, on the logarithm of predicted over measured.
_PRIOR_WEIGHT = 0.1  # The loss of moving a constant by its spread.


def first_guess() -> Values:
    return {name: prior.guess for name, prior in PRIORS.items()}


def as_constants(values: Values, kernels: dict[str, Kernels]) -> Constants:
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *sections, leaf = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[leaf] = value
    return Constants(msgspec.convert(tree, Fitted), kernels)


def fit_runs(recorded: list[Recording], start: Values, kernels: dict[str, Kernels]) -> Values:
    """Times first and power second, so that no watt moves a millisecond."""
    assert all(recording.measured.split == "fit" for recording in recorded)
    values = dict(start)
    for is_power in (False, True):
        names = [name for name in PRIORS if name.startswith("power.") == is_power]
        values |= _Problem(recorded, names, is_power, values, kernels).solve()
    return values


class _Problem:
    def __init__(
        self,
        recorded: list[Recording],
        names: list[str],
        is_power: bool,
        values: Values,
        kernels: dict[str, Kernels],
    ) -> None:
        self.names, self.values, self.kernels = names, values, kernels
        self.log_guesses = np.log([PRIORS[name].guess for name in names])
        self.spreads = np.array([PRIORS[name].spread for name in names])
        sizes = Counter(recording.measured.experiment for recording in recorded)
        # Runs whose steps are priced alike share a timer.
        self.groups: dict[object, tuple[Server, list[tuple[Replay, str, float, float]]]] = {}
        for recording in recorded:
            run, server = recording.measured, recording.server
            measured = run.measured()
            key = (server.model, server.gpu, server.layout, run.engine, server.settings.version)
            replay = Replay(recording)
            for metric, weight in _TARGETS[run.source].items():
                # Tokens that are streamed in bunches delay the first one.
                delayed = metric == "ttft" and run.engine == "trtllm" and run.has("stream_interval")
                if (metric == "power") == is_power and not delayed:
                    target = (replay, metric, measured[metric], weight / sizes[run.experiment])
                    self.groups.setdefault(key, (server, []))[1].append(target)
        targets = [target for _, own in self.groups.values() for target in own]
        self.measured = np.array([target[2] for target in targets])
        self.weights = np.array([target[3] for target in targets])

    def solve(self) -> Values:
        start = np.log([self.values[name] for name in self.names])
        found = least_squares(
            self._residuals,
            (start - self.log_guesses) / self.spreads,
            self._slopes,
            loss=self._loss,  # type: ignore[arg-type]  # The stubs name its argument.
            ftol=1e-3,
        )
        return {name: float(f"{value:.3g}") for name, value in self._values(found.x).items()}

    def _values(self, shifts: NDArray[np.float64]) -> Values:
        """Each is shifted from its guess by that many spreads."""
        values = np.exp(self.log_guesses + shifts * self.spreads)
        return dict(zip(self.names, values.tolist(), strict=True))

    def _residuals(self, shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        table = as_constants(self.values | self._values(shifts), self.kernels)
        predicted = []
        for server, targets in self.groups.values():
            timer, host = server.timer(table), server.host(table)
            predicted += [replay.predict(metric, timer, host) for replay, metric, _, _ in targets]
        return np.concatenate([np.log(predicted / self.measured) / _OUTLIER_SCALE, shifts])

    def _slopes(self, shifts: NDArray[np.float64]) -> NDArray[np.float64]:
        """Over a wide step, since launch floors and the host put corners in the loss."""
        here, step = self._residuals(shifts), 0.02
        moved = [self._residuals(shifts + step * unit) for unit in np.eye(len(shifts))]
        return np.asarray((np.array(moved) - here).T / step)

    def _loss(self, squares: NDArray[np.float64]) -> NDArray[np.float64]:
        """And its slope, for SciPy. With no curvature given, each step is a reweighted one."""
        errors, shifts = np.split(squares, [len(self.weights)])
        loss = np.concatenate([self.weights * np.log1p(errors), _PRIOR_WEIGHT * shifts])
        slope = np.concatenate([self.weights / (1 + errors), np.full(len(shifts), _PRIOR_WEIGHT)])
        return np.array([loss, slope, np.zeros_like(loss)])
