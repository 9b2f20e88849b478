"""How far to trust a result whose server has a calibration's factors."""

from msgspec.structs import asdict

from dryserve.engine.calibrated import Applied
from dryserve.results.schema import ErrorSeen, Trust
from dryserve.results.trust import REACH, WORST_TRUSTED_PCT, Load
from dryserve.scenario.calibration import Errors, Loads


def judge_calibrated(applied: Applied, load: Load) -> Trust:
    calibration, file = applied.calibration, applied.file
    errors, fitted = _by_metric(calibration.left_out_errors), _by_metric(calibration.fitted_errors)
    gaps = applied.differences + _gaps(calibration.loads, load)
    if calibration.loads.output_tokens[1] <= 1 < load.output_tokens:
        gaps.append("no decoding")
    if list(fitted) == ["tpot"]:
        gaps.append("no timed prompt")
    if gaps:
        return Trust("extrapolated", f"The runs behind {file} had {'; '.join(gaps)}.")
    for own, runs in ((errors, "that were left out of its fit"), (fitted, "that it was fitted to")):
        for metric, seen in reversed(own.items()):
            # Where requests queue, TTFT is too erratic to judge by. llama-bench has no E2E.
            if seen.median_pct > WORST_TRUSTED_PCT and (metric != "ttft" or "e2e" not in own):
                miss = f"{seen.median_pct:.0f}% in {metric.upper()}"
                return Trust("extrapolated", f"{file} is off by {miss} on the runs {runs}.")
    count = len(calibration.runs)
    reason = f"Fitted to {count} run{'s' * (count != 1)} of this server ({file})."
    return Trust("calibrated", reason + " None was left out to test it." * (not errors), errors)


def _by_metric(errors: Errors) -> dict[str, ErrorSeen]:
    return {name: ErrorSeen(**asdict(size)) for name, size in asdict(errors).items() if size}


def _gaps(measured: Loads, load: Load) -> list[str]:
    gaps = []
    for things, (least, most), here, has_floor in (
        ("tokens in a prompt", measured.input_tokens, load.input_tokens, True),
        # A longer answer is more steps of the same kind, until it doubles the context.
        ("tokens of context", _context(measured), load.input_tokens + load.output_tokens, False),
        ("requests in flight", measured.in_flight, max(1.0, load.in_flight), True),
    ):
        if here > most * REACH or (has_floor and here < least / REACH):
            span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (least, most)))
            what = things.replace("s ", " ", 1) if span == "1" else things
            gaps.append(f"{span} {what}, not {here:,.0f}")
    return gaps


def _context(measured: Loads) -> tuple[float, float]:
    (least_in, most_in), (least_out, most_out) = measured.input_tokens, measured.output_tokens
    return least_in + least_out, most_in + most_out
