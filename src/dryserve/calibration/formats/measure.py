"""What `dryserve measure` writes: one run, or several under `runs`."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.calibration.formats.checks import Claims, first_fault
from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.observation import Observation
from dryserve.errors import InputError, quoted
from dryserve.results.measurement import MEASUREMENT_VERSION, Measured
from dryserve.scenario.load import written
from dryserve.scenario.schema import MAX_REQUESTS, MAX_TOKENS, Engine, Lengths, Workload
from dryserve.workload.prompts import lengths_of

TOOL = "dryserve measure"
_SECTIONS = ("engine", "host", "cpu", "pim")  # Of a deployment.
# A saved scenario leaves out defaults, which a file that names its device has all the same.
_DEFAULTS = {f"deployment.{key}": 1 for key in ("tp", "pp", "ep")} | {
    "deployment.engine.name": Engine().name
}
_LENGTH_SHARE, _LENGTH_ERRORS = 0.02, 4  # A mean may miss by that, and by as many standard errors.


class _Requests(Struct):
    arrived: Whole
    completed: Whole
    rejected: Whole
    unfinished: Whole


class _Tokens(Struct):
    input: Whole
    output: Whole


class _Latency(Struct):
    mean: float | None = None


class _Throughput(Struct):
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None


class _Run(Struct):
    measured: Measured
    requests: _Requests
    tokens: _Tokens
    duration_s: float
    ttft_ms: _Latency
    tpot_ms: _Latency
    e2e_ms: _Latency
    throughput: _Throughput
    failures: dict[str, Whole] | None = None
    warnings: list[str] | None = None


class _Sweep(Struct):
    runs: list[dict[str, Any]]


class _Scenario(Struct):
    workload: Workload | list[Workload]


def recognises(data: dict[str, Any]) -> bool:
    return "schema" in data and ("runs" in data or "ttft_ms" in data)


def read(document: Document) -> list[Observation]:
    if "runs" not in document.data:
        return [_observe(document)]
    runs = document.as_a(_Sweep).runs
    if not runs:
        raise InputError(f"{document.name} holds no runs.")
    return [_observe(Document(f"{document.name}, run {n}", run)) for n, run in enumerate(runs, 1)]


def _observe(document: Document) -> Observation:
    _check_version(document)
    result = document.as_a(_Run)
    measured, counts = result.measured, result.requests
    asked = Document(f"{document.name}, measured.scenario", measured.scenario).as_a(_Scenario)
    workload = _as_written(asked.workload)
    faults, notes = [], [*(result.warnings or ())]
    if measured.client_fell_behind:
        faults.append("The client fell behind, so its times are partly the client's own.")
    if counts.arrived != counts.completed + counts.rejected + counts.unfinished:
        faults.append(f"Its counts of requests do not add up to the {counts.arrived:,} sent.")

    cut_off = 0
    if measured.interrupted:
        cut_off = min(counts.unfinished, (result.failures or {}).get("interrupted", 0))
        ended = counts.arrived - cut_off
        if isinstance(workload, dict) and "stages" not in workload and 0 < ended <= MAX_REQUESTS:
            workload.pop("duration_s", None)
            workload["requests"] = ended
            notes.append("It was interrupted, so only the requests that ended are replayed.")
        else:
            faults.append("It was interrupted, and only part of its workload was sent.")

    if isinstance(asked.workload, Workload) and counts.completed:
        _follow_lengths(asked.workload, result, workload, faults, notes)

    keys = {"model": measured.served_model} | dict(_dotted(measured.scenario))
    run = Observation(
        name=f"{document.name} ({measured.name})" if measured.name else document.name,
        tool=TOOL,
        workload=workload,
        keys=_DEFAULTS | keys if "deployment.device" in keys else keys,
        completed=counts.completed,
        failed=counts.rejected + counts.unfinished - cut_off,
        unfinished=cut_off,
        duration_s=result.duration_s,
        input_tokens=result.tokens.input / counts.completed if counts.completed else None,
        output_tokens=result.tokens.output / counts.completed if counts.completed else None,
        ttft_ms=result.ttft_ms.mean,
        tpot_ms=result.tpot_ms.mean,
        e2e_ms=result.e2e_ms.mean,
        notes=tuple(notes),
    )
    alone = workload if isinstance(workload, dict) else {}
    claims = Claims(
        requests_per_s=result.throughput.requests_per_s,
        output_tokens_per_s=result.throughput.output_tokens_per_s,
        cap=alone.get("concurrency"),
        output_sd=0 if alone.get("output_tokens") == run.output_tokens else None,
    )
    return replace(run, fault=first_fault(run, claims, faults))


def _check_version(document: Document) -> None:
    measured = document.data.get("measured")
    if measured is None:
        raise InputError(
            f"{document.name} is a simulation's result, not a measurement. Fitting dryserve to "
            "itself would teach it nothing: run `dryserve measure` on a real server."
        )
    version = measured.get("measurement_version") if isinstance(measured, dict) else None
    if version != MEASUREMENT_VERSION:
        raise InputError(
            f"{document.name}: measurement_version is {quoted(version)}, and this dryserve reads "
            f"{MEASUREMENT_VERSION}."
        )


def _as_written(workload: Workload | list[Workload]) -> Any:
    return [*map(written, workload)] if isinstance(workload, list) else written(workload)


def _follow_lengths(
    stream: Workload, result: _Run, keys: dict[str, Any], faults: list[str], notes: list[str]
) -> None:
    """A server may end answers early, or count a prompt as another length than was asked for."""
    if stream.trace or stream.session:
        return
    completed = result.requests.completed
    totals = {"input_tokens": result.tokens.input, "output_tokens": result.tokens.output}
    for (key, total), asked in zip(totals.items(), lengths_of(stream), strict=True):
        mean, (wanted, sd) = total / completed, _mean_and_sd(asked)
        draws = min(completed, stream.distinct_prompts or completed)
        if abs(mean - wanted) <= _LENGTH_SHARE * wanted + _LENGTH_ERRORS * sd / math.sqrt(draws):
            continue
        found = f"Its mean {key} was {mean:,.1f}, where {wanted:,g} was asked for"
        shared = stream.prefix.tokens if stream.prefix and key == "input_tokens" else 0
        if sd or not shared < round(mean) <= MAX_TOKENS:
            faults.append(f"{found}.")
        else:
            keys[key] = round(mean)
            notes.append(f"{found}. The replay takes the former.")


def _mean_and_sd(lengths: int | Lengths) -> tuple[float, float]:
    if isinstance(lengths, int):
        return lengths, 0
    if lengths.mean is not None:
        return lengths.mean, lengths.sd or 0
    lowest, highest = lengths.min or 0, lengths.max or 0
    return (lowest + highest) / 2, abs(highest - lowest) / math.sqrt(12)


def _dotted(scenario: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """A list of pools stays whole, under `deployment`."""
    for key, value in scenario.items():
        if key == "deployment" and isinstance(value, dict):
            for name, item in value.items():
                if name in _SECTIONS and isinstance(item, dict):
                    inner = {f"deployment.{name}.{k}": v for k, v in item.items()}
                else:
                    inner = {f"deployment.{name}": item}
                yield from ((k, v) for k, v in inner.items() if v is not None)
        elif key in ("model", "seed", "deployment", "gateway") and value is not None:
            yield key, value
