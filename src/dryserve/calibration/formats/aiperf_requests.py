"""AIPerf's `profile_export.jsonl`, which has a line for each request."""

import math
import os
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from dryserve.calibration.formats import aiperf
from dryserve.calibration.formats.checks import Claims
from dryserve.calibration.formats.documents import Contents, Document, Whole, read_contents
from dryserve.calibration.formats.figures import mean_of, spread_of, tpot_from_totals
from dryserve.calibration.formats.load import NO_PREFIX_RECORDED, Load
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged
from dryserve.errors import InputError

_EpochNs = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_FULL_SHARE = 0.9
_AT_ONCE_SHARE = 0.25  # Of a request's time.
_EVEN_BELOW_CV = 0.05


class _Metadata(Struct):
    request_start_ns: _EpochNs
    request_end_ns: _EpochNs
    benchmark_phase: Literal["warmup", "profiling"] = "profiling"
    phase_index: Whole | None = None
    session_num: Whole | None = None
    turn_index: Whole | None = None
    was_cancelled: bool = False


class _Value(Struct):
    value: float
    unit: str = ""


class _Metrics(Struct):
    request_latency: _Value | None = None
    time_to_first_token: _Value | None = None
    input_sequence_length: _Value | None = None
    output_sequence_length: _Value | None = None
    usage_prompt_tokens: _Value | None = None
    usage_completion_tokens: _Value | None = None


class _Line(Struct):
    metadata: _Metadata
    metrics: _Metrics
    error: Any = None


class _Request(Struct):
    metadata: _Metadata
    succeeded: bool
    ttft_ms: float | None
    e2e_ms: float | None
    input_tokens: float | None
    output_tokens: float | None

    @property
    def tpot_ms(self) -> float | None:
        return tpot_from_totals(self.ttft_ms, self.e2e_ms, self.output_tokens)


def recognises(data: dict[str, Any]) -> bool:
    metadata = data.get("metadata")
    return "metrics" in data and isinstance(metadata, dict) and "request_start_ns" in metadata


def read(contents: Contents) -> list[Observation]:
    every = map(_request, contents.documents)
    requests = [request for request in every if request.metadata.benchmark_phase == "profiling"]
    good = [request for request in requests if request.succeeded]
    spans = sorted((r.metadata.request_start_ns, r.metadata.request_end_ns) for r in requests)

    def values(key: str) -> list[float]:
        return [value for request in good if (value := getattr(request, key)) is not None]

    load, e2e_ms = Load(), mean_of(values("e2e_ms"))
    load.count(len(good), len(requests) - len(good))
    _check_whole([request.metadata for request in requests], contents.cut_at_line, load)
    keys = {}
    if beside := _summary_beside(contents.path, load):
        name, summary, count = beside
        if count != len(requests):
            load.faults.insert(
                0, f"It has {len(requests):,} requests, but the {name} beside it has {count:,}."
            )
        load.notes.append(f"Its model and load are those of the {name} beside it.")
        summary.describe(e2e_ms, load)
        keys = summary.keys()
    else:
        _infer_arrivals(spans, load)
        load.notes.append(NO_PREFIX_RECORDED)
    load.lengths(spread_of(values("input_tokens")), spread_of(values("output_tokens")))
    run = Observation(
        name=str(contents.path),
        tool=aiperf.TOOL,
        workload={},
        keys=keys,
        completed=len(good),
        failed=len(requests) - len(good),
        duration_s=(max(end for _, end in spans) - spans[0][0]) / 1e9 if spans else None,
        ttft_ms=mean_of(values("ttft_ms")),
        tpot_ms=mean_of(values("tpot_ms")),
        e2e_ms=e2e_ms,
    )
    return [judged(run, load, Claims(streamed=run.ttft_ms is not None))]


def _request(document: Document) -> _Request:
    line = document.as_a(_Line)
    metrics = line.metrics
    ttft_ms, e2e_ms = (
        aiperf.to_ms(time.value, time.unit, f"{document.name}: {key}") if time else None
        for key, time in (
            ("time_to_first_token", metrics.time_to_first_token),
            ("request_latency", metrics.request_latency),
        )
    )
    inputs = metrics.usage_prompt_tokens or metrics.input_sequence_length
    outputs = metrics.usage_completion_tokens or metrics.output_sequence_length
    return _Request(
        line.metadata,
        line.error is None and not line.metadata.was_cancelled and e2e_ms is not None,
        ttft_ms,
        e2e_ms,
        inputs.value if inputs else None,
        outputs.value if outputs else None,
    )


def _check_whole(requests: list[_Metadata], cut_at_line: int | None, load: Load) -> None:
    if cut_at_line:
        load.faults.append(f"It is partial: line {cut_at_line} is damaged or cut short.")
    if any(request.turn_index for request in requests):
        load.cannot_replay("conversations of several turns")
    if len(phases := {request.phase_index for request in requests}) > 1:
        load.faults.append(f"It pools {len(phases)} measured phases, where one is needed.")
    numbers = [request.session_num for request in requests if request.session_num is not None]
    if len(set(numbers)) < len(numbers):
        load.faults.append("It numbers several requests alike, so it holds more than one run.")
    elif numbers and len(numbers) <= max(numbers):
        load.faults.append(
            f"It is partial: it has {len(numbers):,} of at least {max(numbers) + 1:,} requests."
        )


def _summary_beside(path: Path, load: Load) -> tuple[str, aiperf.Summary, int] | None:
    """Its name, itself and its count of requests. `--profile-export-prefix` drops `_aiperf`."""
    for name in (f"{path.stem}_aiperf.json", f"{path.stem}.json"):
        if name == path.name or not os.path.isfile(path.parent / name):  # noqa: PTH113
            continue
        try:
            document = read_contents(path.parent / name).documents[0]
            if aiperf.recognises(document.data):
                summary = document.as_a(aiperf.Summary)
                return name, summary, sum(summary.counts(document.name))
        except InputError as error:
            load.notes.append(f"The summary beside it is not used. {error}")
    return None


def _infer_arrivals(spans: list[tuple[int, int]], load: Load) -> None:
    """A closed loop starts all its clients at once, and keeps them busy until the last is sent."""
    if len(spans) < 2:
        load.lacks.append("concurrency")
        return
    starts = [start for start, _ in spans]
    changes = sorted([(start, 1) for start in starts] + [(end, -1) for _, end in spans])
    peak = max(1, *accumulate(change for _, change in changes))
    sending_ns = starts[-1] - starts[0]
    busy_ns = sum(min(end, starts[-1]) - start for start, end in spans)
    mean_ns = sum(end - start for start, end in spans) / len(spans)
    at_once = starts[peak - 1] - starts[0] <= _AT_ONCE_SHARE * mean_ns
    full = peak == len(spans) or busy_ns >= _FULL_SHARE * peak * sending_ns
    gaps = spread_of([later - earlier for earlier, later in pairwise(starts)])
    if (at_once and full) or gaps is None or not gaps.mean:
        load.closed_loop(peak)
    else:
        cv = (gaps.sd or 0) / gaps.mean
        burstiness = math.inf if cv < _EVEN_BELOW_CV else 1 / (cv * cv)
        load.open_loop(1e9 / gaps.mean, burstiness, None, None)
    load.notes.append("With no summary beside it, its load is inferred from the requests' times.")
