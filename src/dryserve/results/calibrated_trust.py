"""How far to trust a result whose server has a calibration's factors."""

from msgspec.structs import asdict

from dryserve.engine.calibrated import Applied
from dryserve.results.schema import ErrorSeen, Trust
from dryserve.results.trust import REACH, WORST_TRUSTED_PCT, Load
from dryserve.scenario.calibration import Loads


def judge_calibrated(applied: Applied, load: Load) -> Trust:
    calibration, file = applied.calibration, applied.file
    if gaps := applied.differences + _gaps(calibration.loads, load):
        return Trust("extrapolated", f"The runs behind {file} had {'; '.join(gaps)}.")
    errors = {
        metric: ErrorSeen(seen.runs, seen.median_pct, seen.p90_pct)
        for metric, seen in asdict(calibration.left_out_errors).items()
        if seen
    }
    # llama-bench's runs have no E2E.
    judged = {"e2e": errors["e2e"]} if "e2e" in errors else errors
    for metric, seen in judged.items():
        if seen.median_pct > WORST_TRUSTED_PCT:
            return Trust(
                "extrapolated",
                f"{file} is off by {seen.median_pct:.0f}% in {metric.upper()} on the runs that "
                "were left out of its fit.",
            )
    count = len(calibration.runs)
    reason = f"Fitted to {count} run{'s' * (count != 1)} of this server ({file})."
    return Trust("calibrated", reason + " None was left out to test it." * (not errors), errors)


def _gaps(measured: Loads, load: Load) -> list[str]:
    gaps = []
    for what, (least, most), here, has_floor in (
        ("tokens in a prompt", measured.input_tokens, load.input_tokens, True),
        # A longer answer is more steps of the same kind, until it doubles the context.
        ("tokens of context", _context(measured), load.input_tokens + load.output_tokens, False),
        ("requests in flight", measured.in_flight, max(1.0, load.in_flight), True),
    ):
        if here > most * REACH or (has_floor and here < least / REACH):
            span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (least, most)))
            gaps.append(f"{span} {what}, not {here:,.0f}")
    return gaps


def _context(measured: Loads) -> tuple[float, float]:
    (least_in, most_in), (least_out, most_out) = measured.input_tokens, measured.output_tokens
    return least_in + least_out, most_in + most_out
