"""Joins a run's figures to its load, and says whether it may be fitted on."""

from typing import Any

import msgspec
from msgspec.structs import replace

from dryserve.calibration.formats.checks import Claims, first_fault
from dryserve.calibration.formats.load import Load
from dryserve.calibration.formats.observation import Observation
from dryserve.errors import quoted
from dryserve.scenario.schema import Workload


def judged(run: Observation, load: Load, claims: Claims) -> Observation:
    """`run` has the counts and latencies. Its workload and lengths are taken from `load`."""
    workload, lacks, faults, notes = {}, [*load.lacks], [*load.faults], [*load.notes]
    for key, value in load.keys.items():
        if _is_accepted(key, value):
            workload[key] = value
        else:
            lacks.append(key)
            faults.append(f"Its {key} of {quoted(value)} is not one that a scenario takes.")
    if run.unfinished:
        notes.append(f"Requests that its end cut off ({run.unfinished:,}) are not replayed.")
    output_tokens = load.outputs.mean if load.outputs else None
    run = replace(
        run,
        workload=workload,
        lacks=tuple(lacks),
        keys={key: value for key, value in run.keys.items() if value not in (None, "")},
        input_tokens=load.inputs.mean if load.inputs else None,
        output_tokens=output_tokens,
        # Tools write 0 for the TPOT of one-token answers.
        tpot_ms=None if output_tokens == 1 else run.tpot_ms,
        notes=tuple(notes),
    )
    claims = claims._replace(cap=load.cap, output_sd=load.outputs.sd if load.outputs else None)
    return replace(run, fault=first_fault(run, claims, faults))


def _is_accepted(key: str, value: Any) -> bool:
    try:
        msgspec.convert({key: value}, Workload)
    except msgspec.ValidationError:
        return False
    return True
