"""GuideLLM's `benchmarks.json`: the layout of 2025 (to 0.3), and report versions 1 and 2."""

import math
from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.checks import Claims
from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.figures import Spread, in_ms, is_positive
from dryserve.calibration.formats.guidellm_data import describe_prompts
from dryserve.calibration.formats.load import Load, is_late
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged
from dryserve.errors import InputError, quoted

TOOL = "GuideLLM"
_NEWEST_VERSION = 2


class _Summary(Struct, frozen=True):
    mean: float
    std_dev: float | None = None
    min: float | None = None
    max: float | None = None


class _Metric(Struct, frozen=True):
    successful: _Summary | None = None
    total: _Summary | None = None

    @property
    def mean(self) -> float | None:
        return self.successful.mean if self.successful else None

    @property
    def spread(self) -> Spread | None:
        found = self.successful
        return Spread(found.mean, found.std_dev, found.min, found.max) if found else None


class _Totals(Struct):
    successful: Whole
    errored: Whole = 0
    incomplete: Whole = 0


class _Metrics(Struct):
    request_latency: _Metric  # In seconds.
    time_to_first_token_ms: _Metric
    # vLLM's TPOT. Its `time_per_output_token_ms` divides by all the tokens.
    inter_token_latency_ms: _Metric
    prompt_token_count: _Metric
    output_token_count: _Metric
    requests_per_second: _Metric = _Metric()
    request_concurrency: _Metric = _Metric()
    request_totals: _Totals | None = None


class _Strategy(Struct):
    type_: str
    streams: Whole | None = None
    rate: float | None = None
    max_concurrency: Whole | None = None
    initial_burst: bool = False
    rampup_duration: float = 0.0


class _Backend(Struct, frozen=True):
    model: str | None = None
    stream: bool = True
    backend_model: str | None = None  # 2025.


class _Config(Struct):
    strategy: _Strategy
    backend: _Backend = _Backend()


class _Delays(Struct, frozen=True):
    request_targeted_start_delay_avg: float | None = None
    request_start_time_targeted_delay_avg: float | None = None  # 2025.


class _Source(Struct, frozen=True):
    data: Any = None


class _Benchmark(Struct):
    metrics: _Metrics
    duration: float | None = None
    config: _Config | None = None
    scheduler_metrics: _Delays = _Delays()
    # 2025.
    args: _Config | None = None
    request_totals: _Totals | None = None
    worker: _Backend = _Backend()
    run_stats: _Delays = _Delays()
    request_loader: _Source | None = None


class _Metadata(Struct, frozen=True):
    version: int = 0


class _Scenario(Struct, frozen=True):
    spec: _Source = _Source()


class _Report(Struct):
    benchmarks: list[dict[str, Any]]
    metadata: _Metadata = _Metadata()
    args: _Source = _Source()  # Version 1.
    config: _Scenario = _Scenario()  # Version 2.


def recognises(data: dict[str, Any]) -> bool:
    return isinstance(data.get("benchmarks"), list)


def read(document: Document) -> list[Observation]:
    report = document.as_a(_Report)
    if report.metadata.version > _NEWEST_VERSION:
        raise InputError(
            f"{document.name} is version {quoted(report.metadata.version)} of GuideLLM's report. "
            f"The newest that dryserve reads is {_NEWEST_VERSION}."
        )
    if not report.benchmarks:
        raise InputError(f"{document.name} holds no benchmarks.")
    source = report.config.spec.data or report.args.data
    several = len(report.benchmarks) > 1
    return [
        _observe(Document(document.name + several * f", benchmark {number}", data), source)
        for number, data in enumerate(report.benchmarks, 1)
    ]


def _observe(document: Document, source: Any) -> Observation:
    benchmark, load = document.as_a(_Benchmark), Load()
    metrics, config = benchmark.metrics, benchmark.config or benchmark.args
    # Never the lists under `requests`: they may be a sample, or empty.
    totals = metrics.request_totals or benchmark.request_totals
    if config is None or totals is None:
        missing = "request_totals" if config else "config"
        raise InputError(f"{document.name}: Object missing required field `{missing}`.")

    _arrivals(benchmark, config.strategy, load)
    load.count(totals.successful, totals.errored)
    loader = benchmark.request_loader
    describe_prompts(document.name, loader.data if loader else source, loader is not None, load)
    load.lengths(metrics.prompt_token_count.spread, metrics.output_token_count.spread)
    if isinstance(load.keys.get("output_tokens"), dict):
        load.notes.append("GuideLLM weights its mean TPOT by the length of each answer.")

    run = Observation(
        name=document.name,
        tool=TOOL,
        workload={},
        keys={"model": config.backend.model or benchmark.worker.backend_model},
        completed=totals.successful,
        failed=totals.errored,
        unfinished=totals.incomplete,
        duration_s=benchmark.duration,
        ttft_ms=metrics.time_to_first_token_ms.mean,
        tpot_ms=metrics.inter_token_latency_ms.mean,
        e2e_ms=in_ms(metrics.request_latency.mean),
    )
    # Its own count, since requests that straddle a warm-up's end upset Little's law.
    in_flight = metrics.request_concurrency.total
    claims = Claims(
        streamed=config.backend.stream,
        requests_per_s=metrics.requests_per_second.mean,
        in_flight=in_flight.mean if in_flight else None,
    )
    return judged(run, load, claims)


def _arrivals(benchmark: _Benchmark, strategy: _Strategy, load: Load) -> None:
    kind, cap = strategy.type_, strategy.max_concurrency
    in_flight = benchmark.metrics.request_concurrency.total
    peak = round(in_flight.max) if in_flight and is_positive(in_flight.max) else None
    if kind == "synchronous":
        load.closed_loop(1)
    elif kind == "concurrent" and strategy.streams is not None:
        load.closed_loop(strategy.streams)
    elif kind == "throughput" and (clients := min(filter(None, (cap, peak)), default=None)):
        load.closed_loop(clients)
        load.notes.append(f"It sent as fast as it could, with up to {clients:,} in flight.")
    elif kind in ("constant", "poisson") and strategy.rate is not None:
        delay_s = (
            benchmark.scheduler_metrics.request_targeted_start_delay_avg
            or benchmark.run_stats.request_start_time_targeted_delay_avg
        )
        if is_late(delay_s, benchmark.duration):
            cap = cap or peak  # In 2025 the cap was a setting that the file does not record.
        elif cap and peak and peak < cap:
            cap = None  # Never reached.
        e2e_ms = in_ms(benchmark.metrics.request_latency.mean)
        load.open_loop(strategy.rate, math.inf if kind == "constant" else 1, cap, e2e_ms)
        load.sent_late(delay_s, benchmark.duration)
        if strategy.initial_burst and kind == "constant" and strategy.rate >= 2:
            load.notes.append("It sent its first second's requests at once. The replay does not.")
    elif kind in ("concurrent", "throughput"):
        load.lacks.append("concurrency")
    else:
        load.lacks.append("rate")
        if kind not in ("constant", "poisson"):
            load.cannot_replay(f"the strategy {quoted(kind)}")
    if strategy.rampup_duration:
        load.notes.append(f"Its ramp-up of {strategy.rampup_duration:g} s is not replayed.")
