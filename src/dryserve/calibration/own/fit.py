"""The factors that best explain some runs, pulled towards the defaults.

A point holds the factors' logarithms, then the request's added time, and last the part that the
factors have in common: a server that is slow at one thing is likely slow at others.
"""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np
from msgspec.structs import asdict
from numpy.typing import NDArray
from scipy.optimize import least_squares

from dryserve.calibration.own.case import Case
from dryserve.engine.cpu.server import CpuServer
from dryserve.hardware.gpu.constants import constants
from dryserve.scenario.factors import CPU_ONLY, MOST_ADDED_MS, MOST_FACTOR, Factors

Vector = NDArray[np.float64]

_REQUEST_SCALE_MS = 10.0  # The added time is linear below it, and logarithmic above.

# Standard deviations of logarithms. Those of a run cover what the simulator leaves out, too.
_MAIN_NOISE = 0.02  # Of E2E, or of the one latency that a run has.
_NOISE = 0.05
_QUEUED_NOISE = 0.3  # Of TTFT, where it depends on how requests happen to meet.
_SPREADS = {  # Of each factor around the common part.
    "compute": 0.15,
    "decode_compute": 0.25,
    "memory": 0.15,
    "prefill_attention": 0.25,
    "decode_attention": 0.25,
    "overhead": 0.35,
    "host": 0.35,
}
_SPREAD_PER_DISTANCE = 0.5  # Far from the defaults, their proportions say less too.
_REQUEST_SPREAD = 1.0
_COMMON_SPREAD = 0.2

_STEP = 0.1  # Of a finite difference. Over a smaller one, a run's own scatter would drown it.
_SAME_SLOPES = 0.25  # Within this distance, slopes are not worked out again.
_NEAR = 0.2
_MOST_ROUGH_TRIES, _MOST_TRIES = 6, 20


def fit_factors(cases: Sequence[Case]) -> Factors:
    """They are of one server, and never take it beyond its datasheet."""
    problem = _Problem(cases)
    found = least_squares(
        problem.residuals,
        problem.start,
        problem.slopes,
        bounds=(problem.least, problem.most),
        method="dogbox",
        loss="soft_l1",
        ftol=0.01,
        xtol=0.003,
        max_nfev=_MOST_TRIES,
    )
    return problem.factors(found.x)


class _Problem:
    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        server = cases[0].server
        self.names = [n for n in _SPREADS if isinstance(server, CpuServer) or n not in CPU_ONLY]
        least = asdict(server.least_factors(constants()))
        logs = [math.log(least[name]) for name in self.names]
        self.least = np.array([*logs, _request_log(least["added_request_ms"]), -np.inf])
        highest = [math.log(MOST_FACTOR)] * len(self.names)
        self.most = np.array([*highest, _request_log(MOST_ADDED_MS), np.inf]) - _STEP
        self.start = self._rough_start()

        spreads = np.array([_SPREADS[name] for name in self.names])
        spreads += _SPREAD_PER_DISTANCE * abs(self.start[-1])
        self.pull = np.diag(1 / np.array([*spreads, _REQUEST_SPREAD, _COMMON_SPREAD]))
        self.pull[:-2, -1] = -1 / spreads
        self._sloped_at: Vector | None = None
        self._slopes = np.empty(0)

    def factors(self, point: Vector) -> Factors:
        """To the digits that the file keeps, so that it gives the errors that are reported."""
        values = {name: math.exp(log) for name, log in zip(self.names, point[:-2], strict=True)}
        values["added_request_ms"] = _REQUEST_SCALE_MS * math.sinh(point[-2])
        return Factors(**{name: float(f"{value:.4g}") + 0.0 for name, value in values.items()})

    def residuals(self, point: Vector) -> Vector:
        return np.concatenate([self._misses(point), self.pull @ point])

    def slopes(self, point: Vector) -> Vector:
        if self._sloped_at is None or np.abs(point - self._sloped_at).max() > _SAME_SLOPES:
            here, steps = self._misses(point), _STEP * np.eye(len(point))
            columns = [(self._misses(point + step) - here) / _STEP for step in steps]
            self._sloped_at, self._slopes = point.copy(), np.column_stack(columns)
        return np.vstack([self._slopes, self.pull])

    def _misses(self, point: Vector) -> Vector:
        factors = self.factors(point)
        return np.array([miss for case in self.cases for miss in _misses(case, factors)])

    def _rough_start(self) -> Vector:
        """All factors alike. Slopes taken far away, in another regime of load, would mislead."""
        common = 0.0
        for _ in range(_MOST_ROUGH_TRIES):
            point = np.clip([*[common] * len(self.names), 0.0, common], self.least, self.most)
            each = [case.log_ratios(self.factors(point)) for case in self.cases]
            miss = median(own.get("tpot", median(own.values())) for own in each)
            if abs(miss) < _NEAR:
                break
            common -= miss * 0.75  # Under load a latency moves faster than the steps do.
        return point


def _misses(case: Case, factors: Factors) -> list[float]:
    """In standard deviations."""
    is_alone = sum(stream.concurrency or math.inf for _, stream in case.scenario.streams()) == 1
    noise = {"ttft": _NOISE if is_alone else _QUEUED_NOISE, case.main_metric: _MAIN_NOISE}
    return [ratio / noise.get(name, _NOISE) for name, ratio in case.log_ratios(factors).items()]


def _request_log(added_ms: float) -> float:
    return math.asinh(added_ms / _REQUEST_SCALE_MS)
