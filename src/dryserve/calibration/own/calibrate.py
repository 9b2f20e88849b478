"""Fits the factors, tests them on runs that are left out, and makes the file."""

import math
from datetime import date
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from dryserve.calibration.own.case import METRICS, Case
from dryserve.calibration.own.cases import Cases
from dryserve.calibration.own.fit import fit_factors
from dryserve.calibration.own.screening import beyond_reach, odd_one_out, of_other_servers
from dryserve.calibration.validation import summarised
from dryserve.engine.calibrated import default_steps, described
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.results.schema import ErrorSeen
from dryserve.scenario.calibration import (
    CALIBRATION_VERSION,
    Calibration,
    Errors,
    ErrorSize,
    Loads,
)
from dryserve.scenario.factors import DEFAULTS, RATES, Factors
from dryserve.workload.streams import Progress

_MOST_FOLDS = 5
_MOST_NAMES = 5
_UNLIKELY_FACTOR = 3.0
_AT_LIMIT = 1.01
_SAME_LOAD = 0.1
_POOR_FIT = 1.15  # Of E2E, or of the one latency that a run has.
_POOR_FIT_OF_OTHERS = {"ttft": 2.0, "tpot": 1.3}
_NOTABLY_WORSE_POINTS = 1.0


class RunErrors(Struct, frozen=True, kw_only=True):
    """By metric. An error is above 0 where the prediction is too high."""

    name: str
    measured_ms: dict[str, float]
    before_pct: dict[str, float]
    fitted_pct: dict[str, float]
    left_out_pct: dict[str, float]  # From a fit without this run. Empty if there is no other.


class Report(Struct, frozen=True, kw_only=True):
    schema: int = 1
    calibration: Calibration
    before: dict[str, ErrorSeen]
    left_out: dict[str, ErrorSeen]
    runs: list[RunErrors]
    rejected: dict[str, str]
    warnings: list[str]
    assumptions: list[str]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data


def calibrate(found: Cases, progress: Progress = lambda label, done, total: None) -> Report:
    rejected = found.rejected | {c.name: why for c in found.usable if (why := beyond_reach(c))}
    rejected |= of_other_servers([case for case in found.usable if case.name not in rejected])
    cases = [case for case in found.usable if case.name not in rejected]
    if not cases:
        reasons = "".join(f"\n  {line}" for line in by_reason(rejected))
        raise InputError(f"No run can be fitted on.{reasons}")
    progress("fits made", 0, None)
    factors = fit_factors(cases)
    if odd := odd_one_out(cases, factors):
        rejected |= odd
        cases = [case for case in cases if case.name not in odd]
        factors = fit_factors(cases)

    unseen = _left_out(cases, progress)
    runs = [
        RunErrors(
            name=case.name,
            measured_ms=case.measured_ms,
            before_pct=_rounded(case.errors_pct(DEFAULTS)),
            fitted_pct=_rounded(case.errors_pct(factors)),
            left_out_pct=_rounded(unseen.get(case.name, {})),
        )
        for case in cases
    ]
    before = _summary([case.errors_pct(DEFAULTS) for case in cases])
    left_out = _summary(list(unseen.values()))
    calibration = _file(cases, factors, left_out)
    doubts = _doubts(before, left_out)
    return Report(
        calibration=calibration,
        before=before,
        left_out=left_out,
        runs=runs,
        rejected=rejected,
        warnings=[*found.warnings, *calibration.warnings, *doubts],
        assumptions=found.assumptions,
    )


def by_reason(rejected: dict[str, str]) -> list[str]:
    """A line for each, since a file may have dozens of runs with one fault."""
    names: dict[str, list[str]] = {}
    for name, why in rejected.items():
        names.setdefault(why, []).append(name)
    for own in names.values():
        if len(own) > _MOST_NAMES:
            own[1:] = [f"and {len(own) - 1} more"]
    return [f"{', '.join(own)}: {why}" for why, own in names.items()]


def _left_out(cases: list[Case], progress: Progress) -> dict[str, dict[str, float]]:
    """Repeats of one load leave together, or each would be predicted from its twin."""
    loads: list[list[Case]] = []
    for case in cases:
        if twins := next((own for own in loads if _is_repeat(own[0], case)), None):
            twins.append(case)
        else:
            loads.append([case])
    folds = min(len(loads), _MOST_FOLDS)
    errors: dict[str, dict[str, float]] = {}
    for fold in range(folds if folds > 1 else 0):
        progress("fits made", 1 + fold, 1 + folds)
        held = [case for own in loads[fold::folds] for case in own]
        factors = fit_factors([case for case in cases if case not in held])
        errors |= {case.name: case.errors_pct(factors) for case in held}
    return errors


def _is_repeat(first: Case, second: Case) -> bool:
    sizes = (astuple(case.predict(DEFAULTS).load) for case in (first, second))
    return all(math.isclose(*pair, rel_tol=_SAME_LOAD) for pair in zip(*sizes, strict=True))


def _file(cases: list[Case], factors: Factors, left_out: dict[str, ErrorSeen]) -> Calibration:
    server = cases[0].server
    sizes = zip(*(astuple(case.predict(factors).load) for case in cases), strict=True)
    inputs, outputs, in_flight = ((round(min(own), 1), round(max(own), 1)) for own in sizes)
    least = asdict(server.least_factors(constants()))
    at_limit = [
        f"The {name} factor stops at the datasheet's peak, which real servers rarely reach. "
        "Check the device, tp, the formats, and whether prompts were cached."
        for name in RATES
        if getattr(factors, name) <= least[name] * _AT_LIMIT < 1
    ]
    slowest = max(RATES, key=lambda name: getattr(factors, name))
    too_slow = [
        f"The {slowest} factor is {getattr(factors, slowest):.1f}, far slower than such a device "
        "usually is. Check the model, the device and tp, and whether the device was shared."
    ] * (getattr(factors, slowest) > _UNLIKELY_FACTOR)
    return Calibration(
        calibration_version=CALIBRATION_VERSION,
        date=date.today().isoformat(),
        server=described(server),
        factors=factors,
        loads=Loads(input_tokens=inputs, output_tokens=outputs, in_flight=in_flight),
        default_steps=default_steps(server),
        fitted_errors=_stored(_summary([case.errors_pct(factors) for case in cases])),
        left_out_errors=_stored(left_out),
        runs=tuple(case.name for case in cases),
        warnings=(*at_limit, *too_slow, *_poor_fit(cases, factors)),
    )


def _stored(errors: dict[str, ErrorSeen]) -> Errors:
    return Errors(**{name: ErrorSize(**asdict(seen)) for name, seen in errors.items()})


def _poor_fit(cases: list[Case], factors: Factors) -> list[str]:
    misses = []
    for case in cases:
        limits = _POOR_FIT_OF_OTHERS | {case.main_metric: _POOR_FIT}
        own = [
            f"{100 * math.expm1(ratio):+.0f}% in {metric.upper()}"
            for metric, ratio in case.log_ratios(factors).items()
            if abs(ratio) > math.log(limits[metric])
        ]
        misses += [f"{' and '.join(own)} on {case.name}"] * bool(own)
    warning = (
        f"Even the fit is off by {'; '.join(misses)}. A setting may differ from your server's, or "
        "a run may have been disturbed."
    )
    return [warning] * bool(misses)


def _doubts(before: dict[str, ErrorSeen], after: dict[str, ErrorSeen]) -> list[str]:
    if not after:
        return ["With one load, no run can be left out to test the fit. Add another."]
    metric = list(after)[-1]
    if after[metric].median_pct <= before[metric].median_pct + _NOTABLY_WORSE_POINTS:
        return []
    return [
        f"On runs left out, the defaults predict {metric.upper()} better than the fit does. "
        "Add runs, or do without a calibration."
    ]


def _summary(each: list[dict[str, float]]) -> dict[str, ErrorSeen]:
    found = {metric: [own[metric] for own in each if metric in own] for metric in METRICS}
    return {metric: summarised(errors) for metric, errors in found.items() if errors}


def _rounded(errors_pct: dict[str, float]) -> dict[str, float]:
    return {metric: round(error, 1) + 0.0 for metric, error in errors_pct.items()}
