"""The shipped CPU files, from the folder that holds the measurements."""

from pathlib import Path

import msgspec

from dryserve.calibration.cpu import runs, small_gpus
from dryserve.calibration.cpu.cases import Case, case_of
from dryserve.calibration.cpu.fit import fit_all
from dryserve.calibration.cpu.left_out import cpu_evidence, left_out_errors
from dryserve.calibration.cpu.scores import by_group, group_of
from dryserve.calibration.validation import summarised
from dryserve.hardware.cpu.constants import FITTED_FILE, CpuConstants
from dryserve.hardware.cpu.machine import usual_read_gb_per_s
from dryserve.results.cpu_trust import ACCURACY_FILE, EVIDENCE_FILE, CpuAccuracy
from dryserve.results.schema import ErrorSeen

TABLES = (runs.TABLE, small_gpus.TABLE)
CPU_TOLERANCES = {FITTED_FILE: 0.1, ACCURACY_FILE: 0.15, EVIDENCE_FILE: 0.3}


def rebuild_cpu(folder: Path) -> dict[Path, str]:
    """The text of each file."""
    rows = runs.cpu_runs(folder)
    known = [run for run in rows if run.device]
    cases = [case_of(run) for run in known]
    table, groups = fit_all(cases), [group_of(run) for run in known]
    by_family = left_out_errors(cases, lambda case: case.server.device.family)
    by_model = left_out_errors(cases, lambda case: case.run.model)
    fitted = [case.errors(table.engines[case.run.engine_name]) for case in cases]
    accuracy = CpuAccuracy(
        fitted=by_group(zip(groups, fitted, strict=True)),
        family_left_out=by_group(zip(groups, by_family, strict=True)),
        model_left_out=by_group(zip(groups, by_model, strict=True)),
        bandwidth=_bandwidth_error(cases, table),
        runs_without_device=len(rows) - len(known),
        small_gpus=small_gpus.small_gpu_errors(folder),
    )
    return {
        FITTED_FILE: _text(table),
        ACCURACY_FILE: _text(accuracy),
        EVIDENCE_FILE: msgspec.json.Encoder().encode_lines(cpu_evidence(cases, by_model)).decode(),
    }


def _bandwidth_error(cases: list[Case], table: CpuConstants) -> ErrorSeen:
    machines = {case.run.instance: (case.server.device, case.run) for case in cases}
    return summarised(
        [
            100 * (usual_read_gb_per_s(cpu, run.cores, table) / run.read_bw_gbs - 1)
            for cpu, run in machines.values()
        ]
    )


def _text(data: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(data), indent=1).decode() + "\n"
