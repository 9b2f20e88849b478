"""Reads a benchmark's file, whichever tool wrote it."""

from itertools import islice
from pathlib import Path

import msgspec

from dryserve.calibration.formats import (
    aiperf,
    aiperf_requests,
    guidellm,
    inference_perf,
    llama_bench,
    measure,
    vllm_bench,
)
from dryserve.calibration.formats.documents import Contents, Document, check_count, read_contents
from dryserve.calibration.formats.observation import Observation
from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_BENCHMARK_RUNS

_READERS = (
    (measure.recognises, measure.read),
    (vllm_bench.recognises, vllm_bench.read),
    (guidellm.recognises, guidellm.read),
    (aiperf.recognises, aiperf.read),
    (llama_bench.recognises, llama_bench.read),
)
_TOOLS = ", ".join(
    tool.TOOL for tool in (vllm_bench, guidellm, inference_perf, aiperf, llama_bench)
)
# Files that lie beside the right ones, by keys that they have.
_NEIGHBOURS = (
    (
        {"start_time", "end_time", "info"},
        f"is of inference-perf's per-request file, which has no load. {inference_perf.GIVE_STAGES}",
    ),
    (
        {"elapsed_time", "requests_per_second"},
        "is from `vllm bench throughput`, which records no latency. Use `vllm bench serve`.",
    ),
    (
        {"avg_latency", "latencies"},
        "is from `vllm bench latency`, which records no lengths. Use `vllm bench serve`.",
    ),
)


def read_observations(path: Path) -> list[Observation]:
    """Every run in the file, at least one. Those that must not be fitted on have a `fault`."""
    runs = _runs(read_contents(path))
    # JSON can hold half of a surrogate pair, which could not be shown or saved.
    if _can_be_written(str(path)) and not _can_be_written(runs):
        raise InputError(f"{path} has a name or a note with half of a surrogate pair in it.")
    return runs


def _can_be_written(value: object) -> bool:
    try:
        msgspec.json.encode(value)
    except UnicodeError:
        return False
    return True


def _runs(contents: Contents) -> list[Observation]:
    path = contents.path
    if aiperf_requests.recognises(contents.documents[0].data):
        return aiperf_requests.read(contents)
    every = (run for document in contents.documents for run in _read(document, path))
    runs = list(islice(every, MAX_BENCHMARK_RUNS + 1))
    check_count(path, len(runs), MAX_BENCHMARK_RUNS, "runs")
    if contents.cut_at_line:
        name = f"{path}, line {contents.cut_at_line}"
        fault = "The line is damaged or cut short."
        runs.append(
            Observation(name=name, tool=runs[-1].tool, workload={}, completed=0, fault=fault)
        )
    return runs


def _read(document: Document, path: Path) -> list[Observation]:
    if inference_perf.recognises(document.data):
        return inference_perf.read(document, path)
    for recognises, read in _READERS:
        if recognises(document.data):
            return read(document)
    for keys, what in _NEIGHBOURS:
        if keys <= document.data.keys():
            raise InputError(f"{document.name} {what}")
    raise InputError(
        f"{document.name} is not a result of {_TOOLS} or {measure.TOOL}. Its keys are "
        f"{quoted(list(document.data))}."
    )
