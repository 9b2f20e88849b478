"""Runs that are sound in themselves, but cannot be of this server."""

import math
from statistics import mode

from dryserve.calibration.own.case import Case
from dryserve.engine.calibrated import described, differences
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.limits import MAX_REPLAYED_REQUESTS
from dryserve.scenario.factors import DEFAULTS, Factors
from dryserve.workload.request import TOO_LONG

_SLACK = math.log(1.1)  # A replay's draws are not the run's own.
_ODD = math.log(1.75)
_AGREE = math.log(1.25)
_FEWEST_TO_OUTVOTE = 3


def beyond_reach(case: Case) -> str | None:
    """Why no factors can explain it."""
    requests = sum(workload.requests or 0 for _, workload in case.scenario.streams())
    if requests > MAX_REPLAYED_REQUESTS:
        return (
            f"It has {requests:,} requests, and the limit for a replay is "
            f"{MAX_REPLAYED_REQUESTS:,}. Replay fewer with --for RESULT workload.requests=N."
        )
    try:
        replay = case.predict(DEFAULTS)
    except InputError as error:
        return f"It cannot be replayed: {error}"
    lost = replay.lost
    if TOO_LONG in lost:
        return (
            f"The simulated server refuses {lost[TOO_LONG]:,} of its prompts as too long. Check "
            "deployment.engine.max_model_len."
        )
    if not replay.completed:
        return f"None of its requests completes in the replay ({', '.join(lost) or 'unfinished'})."
    metric = case.main_metric
    if case.log_ratios(DEFAULTS)[metric] <= _SLACK:
        return None
    least = case.server.least_factors(constants())
    if case.log_ratios(least)[metric] <= _SLACK:
        return None
    return (
        f"Its {metric.upper()} of {case.measured_ms[metric]:,.1f} ms beats the datasheet, which "
        f"allows {case.predict(least).ms[metric]:,.1f}. Check the model, the device, tp and the "
        "formats. Cached prompts or speculative decoding would explain it too."
    )


def of_other_servers(cases: list[Case]) -> dict[str, str]:
    """Those whose settings differ from the commonest, and how."""
    servers = {case.name: described(case.server) for case in cases}
    usual = mode(servers.values()) if servers else None
    return {
        name: f"Its server had {'; '.join(gaps)} like the others'."
        for name, server in servers.items()
        if usual and (gaps := differences(server, usual))
    }


def odd_one_out(cases: list[Case], factors: Factors) -> dict[str, str]:
    """One that is far from factors on which all the others agree, and why."""
    *others, worst = sorted(cases, key=lambda case: _miss(case, factors))
    if len(others) < _FEWEST_TO_OUTVOTE or _miss(others[-1], factors) > _AGREE:
        return {}
    if _miss(worst, factors) < _ODD:
        return {}
    metric = worst.main_metric
    return {
        worst.name: f"Its {metric.upper()} is {worst.measured_ms[metric]:,.1f} ms, where the other "
        f"{len(others)} runs imply {worst.predict(factors).ms[metric]:,.1f}. It was disturbed, or "
        "had other settings, or shows what dryserve does not model."
    }


def _miss(case: Case, factors: Factors) -> float:
    return abs(case.log_ratios(factors)[case.main_metric])
