"""Boils replayed runs down to what a result needs to say how far it can be trusted."""

import re

from dryserve.calibration.replay import Outcome
from dryserve.calibration.validation import errors_of
from dryserve.catalog.models import find_model
from dryserve.results.trust import Evidence, Likeness, Load

_FEWEST_RUNS = 3


def gather_evidence(outcomes: list[Outcome]) -> list[Evidence]:
    groups: dict[Likeness, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.likeness, []).append(outcome)
    found = []
    for likeness, group in sorted(groups.items(), key=lambda item: str(item[0])):
        # Runs with no measured latency vouch for power alone.
        timed = [outcome for outcome in group if outcome.run.ttft_ms]
        if len(timed) >= _FEWEST_RUNS:
            found.append(_evidence(likeness, timed, group))
    return found


def _evidence(likeness: Likeness, timed: list[Outcome], group: list[Outcome]) -> Evidence:
    runs = [outcome.run for outcome in timed]
    versions = sorted({run.version for run in runs}, key=_numbers)
    active = [find_model(run.model)[0].active_parameters for run in runs]
    return Evidence(
        likeness=likeness,
        versions=(versions[0], versions[-1]),
        active_parameters=(min(active), max(active)),
        tp=(min(run.tp for run in runs), max(run.tp for run in runs)),
        has_ep=any(run.ep > 1 for run in runs),
        has_fp8_kv=any(run.kv_cache_dtype == "fp8" for run in runs),
        heaviest=Load(
            round(max(run.input_mean or 0.0 for run in runs), 0),
            round(max(run.output_mean for run in runs), 0),
            round(max(outcome.in_flight for outcome in timed), 0),
        ),
        fewest_in_flight_with_power=min(
            (round(o.in_flight, 0) for o in group if o.run.watts), default=0.0
        ),
        errors=errors_of(timed) | errors_of(group, ["power"]),
    )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
