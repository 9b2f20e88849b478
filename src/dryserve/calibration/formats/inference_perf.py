"""inference-perf's `stage_N_lifecycle_metrics.json` and its summary. Times are in seconds."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.checks import Claims
from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.figures import (
    Spread,
    differ,
    in_ms,
    is_positive,
    tpot_from_totals,
)
from dryserve.calibration.formats.inference_perf_config import Config, config_beside
from dryserve.calibration.formats.load import NO_PREFIX_RECORDED, Load, is_late
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged
from dryserve.errors import InputError

TOOL = "inference-perf"
GIVE_STAGES = "Give its stage_N_lifecycle_metrics.json files."
_Summary = dict[str, float | None] | None
_NAMED_QUANTILES = {"min": 0.0, "median": 0.5, "max": 1.0}


class _LoadSummary(Struct):
    requested_rate: float | None = None
    concurrency: Whole | None = None
    send_duration: float | None = None
    schedule_delay: _Summary = None


class _Latency(Struct, frozen=True):
    request_latency: _Summary = None
    time_to_first_token: _Summary = None
    # Not `normalized_time_per_output_token`, which has TTFT in it, nor `inter_token_latency`,
    # whose gaps are those of tokens that reach the client in clumps.
    time_per_output_token: _Summary = None


class _Throughput(Struct, frozen=True):
    requests_per_sec: float | None = None
    images_per_sec: float = 0.0
    videos_per_sec: float = 0.0
    audios_per_sec: float = 0.0


class _Successes(Struct):
    count: Whole
    latency: _Latency = _Latency()
    throughput: _Throughput = _Throughput()
    # The client's counts, by tokenising the text again.
    prompt_len: _Summary = None
    output_len: _Summary = None
    # The server's, in later releases.
    prompt_tokens: _Summary = None
    output_tokens: _Summary = None


class _Failures(Struct):
    count: Whole


class _Report(Struct):
    load_summary: _LoadSummary
    successes: _Successes
    failures: _Failures
    benchmark_time_seconds: float | None = None


def recognises(data: dict[str, Any]) -> bool:
    return "load_summary" in data and "successes" in data


def read(document: Document, path: Path) -> list[Observation]:
    found = document.data["successes"]
    if isinstance(found, dict) and "latency" not in found and "request_latency" in found:
        raise InputError(f"{document.name} has the server's Prometheus metrics. {GIVE_STAGES}")
    report, load = document.as_a(_Report), Load()
    good, config = report.successes, config_beside(path, load)
    ttft_ms = in_ms(_mean(good.latency.time_to_first_token))
    e2e_ms = in_ms(_mean(good.latency.request_latency))
    _arrivals(report.load_summary, config, e2e_ms, load)
    load.count(good.count, report.failures.count)
    _prompts(good, config, load)
    outputs = _spread(good.output_tokens) or _spread(good.output_len)
    load.lengths(_spread(good.prompt_tokens) or _spread(good.prompt_len), outputs)

    duration_s, requests_per_s = report.benchmark_time_seconds, good.throughput.requests_per_sec
    if duration_s is None and is_positive(requests_per_s):
        duration_s = good.count / requests_per_s
    run = Observation(
        name=document.name,
        tool=TOOL,
        workload={},
        keys={"model": config.server.model_name if config and config.server else None},
        completed=good.count,
        failed=report.failures.count,
        duration_s=duration_s,
        ttft_ms=ttft_ms,
        tpot_ms=_tpot_ms(good, ttft_ms, e2e_ms, load),
        e2e_ms=e2e_ms,
    )
    # It takes a stream of one token for no stream.
    streamed = ttft_ms is not None or (outputs is not None and outputs.mean == 1)
    return [judged(run, load, Claims(streamed=streamed, requests_per_s=requests_per_s))]


def _arrivals(
    summary: _LoadSummary, config: Config | None, e2e_ms: float | None, load: Load
) -> None:
    if summary.concurrency is not None:  # Its `requested_rate` is then only a count.
        load.closed_loop(summary.concurrency)
    elif summary.requested_rate is None:
        load.lacks.append("rate")
        load.faults.append(f"It is a summary, which pools the loads of all stages. {GIVE_STAGES}")
    else:
        delay_s = _mean(summary.schedule_delay)
        cap = config.load.cap if config and is_late(delay_s, summary.send_duration) else None
        # Even its `constant` load has exponential gaps (`ConstantLoadTimer`).
        load.open_loop(summary.requested_rate, 1, cap, e2e_ms)
        load.sent_late(delay_s, summary.send_duration)
    if config and config.load.type.startswith("trace"):
        load.cannot_replay("a trace")


def _prompts(good: _Successes, config: Config | None, load: Load) -> None:
    rates = good.throughput
    if rates.images_per_sec or rates.videos_per_sec or rates.audios_per_sec:
        load.cannot_replay("images, video or audio")
    if config and config.describe_prompts(load):
        return
    cached = (good.prompt_tokens or {}).get("cached")
    if is_positive(cached) and good.count and (tokens := int(cached / good.count)):
        load.prefix(tokens, 1)
        load.notes.append(f"One shared prefix stands for the {tokens} cached tokens a prompt.")
    else:
        load.notes.append(NO_PREFIX_RECORDED)


def _tpot_ms(
    good: _Successes, ttft_ms: float | None, e2e_ms: float | None, load: Load
) -> float | None:
    """Older releases divide by a count of events, which may be twice the tokens."""
    stated_ms = in_ms(_mean(good.latency.time_per_output_token))
    by_server, by_client = _mean(good.output_tokens), _mean(good.output_len)
    derived_ms = tpot_from_totals(ttft_ms, e2e_ms, by_server or by_client)
    counts_agree = by_server and by_client and not differ(by_server, by_client, 0.02)
    if counts_agree or not is_positive(stated_ms) or derived_ms is None:
        return stated_ms
    if not differ(stated_ms, derived_ms, 0.02):
        return stated_ms
    load.notes.append(
        f"Its time_per_output_token of {stated_ms:.1f} ms does not divide by the answer's tokens. "
        f"TPOT is (E2E - TTFT) / (tokens - 1) instead: {derived_ms:.1f} ms."
    )
    return derived_ms


def _mean(summary: _Summary) -> float | None:
    return summary.get("mean") if summary else None


def _spread(summary: _Summary) -> Spread | None:
    """It has no sd, so that is taken from the percentiles, with straight lines between them."""
    if summary is None or (mean := _mean(summary)) is None:
        return None
    points = sorted(
        (share, value - mean)
        for key, value in summary.items()
        if value is not None and (share := _share_below(key)) is not None
    )
    if len(points) < 2:
        return Spread(mean)
    variance = sum(
        (upper - lower) * (a * a + a * b + b * b) / 3 for (lower, a), (upper, b) in pairwise(points)
    )
    return Spread(mean, math.sqrt(abs(variance)), summary.get("min"), summary.get("max"))


def _share_below(key: str) -> float | None:
    if re.fullmatch(r"p[0-9]{1,2}(\.[0-9]+)?", key):
        return float(key[1:]) / 100
    return _NAMED_QUANTILES.get(key)
