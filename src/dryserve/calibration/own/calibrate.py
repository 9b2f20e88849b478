"""Fits the factors, tests them on runs that are left out, and makes the file."""

from datetime import date
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, astuple

from dryserve.calibration.own.case import METRICS, Case
from dryserve.calibration.own.cases import Cases
from dryserve.calibration.own.fit import fit_factors
from dryserve.calibration.own.screening import beyond_reach, odd_one_out
from dryserve.calibration.validation import summarised
from dryserve.engine.calibrated import default_steps, described
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.results.schema import ErrorSeen
from dryserve.scenario.calibration import CALIBRATION_VERSION, Calibration, Errors, LeftOut, Loads
from dryserve.scenario.factors import DEFAULTS, RATES, Factors
from dryserve.workload.streams import Progress

_MOST_FOLDS = 5
_AT_LIMIT = 1.01
_POOR_FIT_PCT = 15.0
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
    cases = [case for case in found.usable if case.name not in rejected]
    if not cases:
        reasons = "".join(f"\n  {name}: {why}" for name, why in rejected.items())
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
    doubts = _doubts(cases, factors, before, left_out)
    return Report(
        calibration=calibration,
        before=before,
        left_out=left_out,
        runs=runs,
        rejected=rejected,
        warnings=[*found.warnings, *calibration.warnings, *doubts],
        assumptions=found.assumptions,
    )


def _left_out(cases: list[Case], progress: Progress) -> dict[str, dict[str, float]]:
    """Repeats of one load leave together, or each would be predicted from its twin."""
    loads = list(dict.fromkeys(repr(case.scenario.workload) for case in cases))
    folds = min(len(loads), _MOST_FOLDS)
    errors: dict[str, dict[str, float]] = {}
    for fold in range(folds if folds > 1 else 0):
        progress("fits made", 1 + fold, 1 + folds)
        held = [case for case in cases if repr(case.scenario.workload) in loads[fold::folds]]
        factors = fit_factors([case for case in cases if case not in held])
        errors |= {case.name: case.errors_pct(factors) for case in held}
    return errors


def _file(cases: list[Case], factors: Factors, left_out: dict[str, ErrorSeen]) -> Calibration:
    server = cases[0].server
    sizes = zip(*(astuple(case.predict(factors).load) for case in cases), strict=True)
    inputs, outputs, in_flight = ((round(min(own), 1), round(max(own), 1)) for own in sizes)
    least = asdict(server.least_factors(constants()))
    return Calibration(
        calibration_version=CALIBRATION_VERSION,
        date=date.today().isoformat(),
        server=described(server),
        factors=factors,
        loads=Loads(input_tokens=inputs, output_tokens=outputs, in_flight=in_flight),
        default_steps=default_steps(server),
        left_out_errors=Errors(**{name: LeftOut(**asdict(e)) for name, e in left_out.items()}),
        runs=tuple(case.name for case in cases),
        warnings=tuple(
            f"The {name} factor stops at the datasheet's peak, which real servers rarely reach. "
            "Check the device, tp, the formats, and whether prompts were cached."
            for name in RATES
            if getattr(factors, name) <= least[name] * _AT_LIMIT < 1
        ),
    )


def _doubts(
    cases: list[Case], factors: Factors, before: dict[str, ErrorSeen], after: dict[str, ErrorSeen]
) -> list[str]:
    doubts = [
        f"Even the fit is off by {error:+.0f}% in the {case.main_metric.upper()} of {case.name}. "
        "A setting may differ from your server's, or the run may have been disturbed."
        for case in cases
        if abs(error := case.errors_pct(factors)[case.main_metric]) > _POOR_FIT_PCT
    ]
    if not after:
        return [*doubts, "With one load, no run can be left out to test the fit. Add another."]
    metric = list(after)[-1]
    if after[metric].median_pct > before[metric].median_pct + _NOTABLY_WORSE_POINTS:
        doubts.append(
            f"On runs left out, the defaults predict {metric.upper()} better than the fit does. "
            "Add runs, or do without a calibration."
        )
    return doubts


def _summary(each: list[dict[str, float]]) -> dict[str, ErrorSeen]:
    found = {metric: [own[metric] for own in each if metric in own] for metric in METRICS}
    return {metric: summarised(errors) for metric, errors in found.items() if errors}


def _rounded(errors_pct: dict[str, float]) -> dict[str, float]:
    return {metric: round(error, 1) + 0.0 for metric, error in errors_pct.items()}
