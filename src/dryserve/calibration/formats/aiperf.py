"""AIPerf's summary, `profile_export_aiperf.json`."""

from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.aiperf_config import InputConfig
from dryserve.calibration.formats.checks import Claims
from dryserve.calibration.formats.documents import Document
from dryserve.calibration.formats.figures import Spread, differ, tpot_from_totals
from dryserve.calibration.formats.load import Load
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged
from dryserve.errors import InputError, quoted

TOOL = "AIPerf"
_MS_IN = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "sec": 1e3, "s": 1e3}


class _Metric(Struct, frozen=True):
    unit: str = ""
    avg: float | None = None  # Even of a count.
    std: float | None = None
    min: float | None = None
    max: float | None = None


class _Gpu(Struct):
    gpu_name: str


class _GpuHost(Struct):
    gpus: dict[str, _Gpu]


class _Telemetry(Struct):
    endpoints: dict[str, _GpuHost]


class Summary(Struct):
    """A metric that was not taken is absent or null."""

    request_count: _Metric | None = None  # Of those that succeeded.
    error_request_count: _Metric | None = None
    benchmark_duration: _Metric | None = None
    request_throughput: _Metric | None = None
    output_token_throughput: _Metric | None = None
    request_latency: _Metric | None = None
    time_to_first_token: _Metric | None = None
    inter_token_latency: _Metric | None = None  # vLLM's TPOT. The gaps are `inter_chunk_latency`.
    # The client's counts, which leave out a chat template, and the server's.
    input_sequence_length: _Metric | None = None
    output_sequence_length: _Metric | None = None
    usage_prompt_tokens: _Metric | None = None
    usage_completion_tokens: _Metric | None = None
    telemetry_data: _Telemetry | None = None
    input_config: InputConfig | None = None
    was_cancelled: bool | None = None
    is_complete: bool | None = None

    def counts(self, name: str) -> tuple[int, int]:
        """Completed and failed."""
        return (
            _count(self.request_count, f"{name}: request_count"),
            _count(self.error_request_count, f"{name}: error_request_count"),
        )

    def keys(self) -> dict[str, Any]:
        hosts = self.telemetry_data.endpoints.values() if self.telemetry_data else ()
        devices = {gpu.gpu_name for host in hosts for gpu in host.gpus.values()}
        models = self.input_config.model_names if self.input_config else []
        return {
            "model": models[0] if len(models) == 1 else None,
            "deployment.device": devices.pop() if len(devices) == 1 else None,
        }

    def describe(self, e2e_ms: float | None, load: Load) -> None:
        """After `load.count`."""
        if self.input_config:
            self.input_config.describe(e2e_ms, load)
        else:
            load.lacks.append("concurrency")
        if self.is_complete is False:
            load.faults.append("AIPerf marked it as incomplete.")
        if self.was_cancelled:
            load.notes.append("It was cancelled, so only the requests that ended are replayed.")


def recognises(data: dict[str, Any]) -> bool:
    counts = (data.get("request_count"), data.get("error_request_count"))
    return any(isinstance(count, dict) for count in counts) or (
        "input_config" in data and "error_summary" in data
    )


def read(document: Document) -> list[Observation]:
    summary, load, name = document.as_a(Summary), Load(), document.name
    completed, failed = summary.counts(name)
    ttft_ms, tpot_ms, e2e_ms, duration_ms = (
        to_ms(metric.avg, metric.unit, f"{name}: {key}") if metric else None
        for key, metric in (
            ("time_to_first_token", summary.time_to_first_token),
            ("inter_token_latency", summary.inter_token_latency),
            ("request_latency", summary.request_latency),
            ("benchmark_duration", summary.benchmark_duration),
        )
    )
    load.count(completed, failed)
    summary.describe(e2e_ms, load)
    by_client = _spread(summary.output_sequence_length)
    outputs = _spread(summary.usage_completion_tokens) or by_client
    inputs = _spread(summary.usage_prompt_tokens) or _spread(summary.input_sequence_length)
    load.lengths(inputs, outputs)
    tokens_per_s = _avg(summary.output_token_throughput)
    if outputs and by_client and differ(outputs.mean, by_client.mean, 0.02):
        tpot_ms, tokens_per_s = tpot_from_totals(ttft_ms, e2e_ms, outputs.mean), None
        load.notes.append(
            f"The client counted {by_client.mean:.1f} tokens an answer and the server "
            f"{outputs.mean:.1f}. TPOT is by the server's count."
        )
    run = Observation(
        name=name,
        tool=TOOL,
        workload={},
        keys=summary.keys(),
        completed=completed,
        failed=failed,
        duration_s=None if duration_ms is None else duration_ms / 1000,
        ttft_ms=ttft_ms,
        tpot_ms=tpot_ms,
        e2e_ms=e2e_ms,
    )
    claims = Claims(
        streamed=ttft_ms is not None,
        requests_per_s=_avg(summary.request_throughput),
        output_tokens_per_s=tokens_per_s,
    )
    return [judged(run, load, claims)]


def to_ms(value: float | None, unit: str, place: str) -> float | None:
    if value is None:
        return None
    if unit not in _MS_IN:
        raise InputError(f"{place} has the unit {quoted(unit)}, not one of {', '.join(_MS_IN)}.")
    return value * _MS_IN[unit]


def _avg(metric: _Metric | None) -> float | None:
    return metric.avg if metric else None


def _count(metric: _Metric | None, place: str) -> int:
    value = _avg(metric) or 0.0
    if not (0 <= value <= 2**53 and value.is_integer()):
        raise InputError(f"{place} is {value:g}, which is not a count.")
    return int(value)


def _spread(metric: _Metric | None) -> Spread | None:
    if metric is None or not metric.avg:
        return None
    return Spread(metric.avg, metric.std, metric.min, metric.max)
