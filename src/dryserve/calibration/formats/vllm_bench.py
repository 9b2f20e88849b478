"""`vllm bench serve --save-result`, and `benchmark_serving.py` before it."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from dryserve.calibration.formats.checks import MAX_FAILED_SHARE, Claims
from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.figures import (
    Spread,
    differ,
    in_ms,
    is_positive,
    mean_of,
    spread_of,
)
from dryserve.calibration.formats.load import NO_PREFIX_RECORDED, Load
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.formats.verdict import judged

TOOL = "vllm bench serve"
_RAMP_STAGES = 20


class _Result(Struct, kw_only=True):
    model_id: str | None = None
    num_prompts: Whole | None = None
    request_rate: float | None = None
    burstiness: float | None = None
    max_concurrency: Whole | None = None
    ramp_up_strategy: str | None = None
    ramp_up_start_rps: float | None = None
    ramp_up_end_rps: float | None = None
    duration: float
    completed: Whole
    failed: Whole | None = None
    total_input_tokens: float
    total_output_tokens: float = 0.0  # An embedding run has none.
    request_throughput: float | None = None
    output_throughput: float | None = None
    # A peak, which some releases count by whole seconds. It can be far above `max_concurrency`.
    max_concurrent_requests: float | None = None
    spec_decode_acceptance_rate: float | None = None
    probe_completed: Whole = 0
    mean_ttft_ms: float | None = None
    mean_tpot_ms: float | None = None
    mean_itl_ms: float | None = None
    mean_e2el_ms: float | None = None
    # Of every request, failed or not. The times are in seconds.
    input_lens: list[float] | None = None
    output_lens: list[float] | None = None
    ttfts: list[float] | None = None
    itls: list[list[float]] | None = None
    errors: list[str | None] | None = None


class _Means(NamedTuple):
    inputs: Spread | None = None
    outputs: Spread | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2e_ms: float | None = None
    empty: int = 0  # Answers that ended before their first token.


def recognises(data: dict[str, Any]) -> bool:
    return "completed" in data and "total_input_tokens" in data


def read(document: Document) -> list[Observation]:
    result, load = document.as_a(_Result), Load()
    failed = result.failed
    if failed is None:  # Files of 2024.
        failed = max(result.completed, result.num_prompts or 0) - result.completed
    means = _means(result, load)
    e2e_ms = means.e2e_ms if means.e2e_ms is not None else _estimated_e2e_ms(result, means)
    _arrivals(result, result.completed + failed, e2e_ms, load)
    if "stages" not in load.keys:
        load.count(result.completed, failed)
    load.lengths(means.inputs, means.outputs)
    load.notes.append(NO_PREFIX_RECORDED)
    if result.spec_decode_acceptance_rate is not None:
        load.cannot_replay("speculative decoding")
    if result.probe_completed:
        load.notes.append(f"Its {result.probe_completed:,} probe requests are not replayed.")

    run = Observation(
        name=document.name,
        tool=TOOL,
        workload={},
        keys={"model": result.model_id},  # Its `backend` is an API's dialect, not the engine.
        completed=result.completed,
        failed=failed,
        duration_s=result.duration,
        ttft_ms=means.ttft_ms,
        tpot_ms=means.tpot_ms,
        e2e_ms=means.e2e_ms,
    )
    in_flight = None
    if e2e_ms is not None and is_positive(result.duration):
        in_flight = (result.completed - means.empty) * e2e_ms / 1000 / result.duration
    claims = Claims(
        requests_per_s=result.request_throughput,
        output_tokens_per_s=result.output_throughput,
        in_flight=in_flight,
    )
    return [judged(run, load, claims)]


def _means(result: _Result, load: Load) -> _Means:
    """The summary's, with what the per-request arrays add."""
    if not result.completed:
        return _Means()
    inputs = Spread(result.total_input_tokens / result.completed)
    outputs = Spread(result.total_output_tokens / result.completed)
    arrays = _from_arrays(result, load)
    ttft_ms = result.mean_ttft_ms
    if ttft_ms is not None and arrays.empty and arrays.ttft_ms is not None:
        # The summary gives each empty answer a TTFT of 0.
        ttft_ms = arrays.ttft_ms
        empty = f"{arrays.empty:,} of its {result.completed:,} completed requests gave no token"
        if arrays.empty > MAX_FAILED_SHARE * result.completed:
            load.faults.append(f"{empty}. Run it with --ignore-eos.")
        load.notes.append(f"{empty}, and are left out of its latencies.")
    for what, summary, detail in (
        ("TTFT", ttft_ms, arrays.ttft_ms),
        ("prompt length", inputs.mean, arrays.inputs and arrays.inputs.mean),
        ("answer length", outputs.mean, arrays.outputs and arrays.outputs.mean),
    ):
        if is_positive(summary) and detail is not None and differ(summary, detail, 0.02):
            load.faults.append(
                f"Its mean {what} is {summary:,.1f} in the summary, but {detail:,.1f} over the "
                "requests that it lists."
            )
    return _Means(
        arrays.inputs or inputs,
        arrays.outputs or outputs,
        arrays.ttft_ms if ttft_ms is None else ttft_ms,
        arrays.tpot_ms if result.mean_tpot_ms is None else result.mean_tpot_ms,
        arrays.e2e_ms if result.mean_e2el_ms is None else result.mean_e2el_ms,
        arrays.empty,
    )


def _from_arrays(result: _Result, load: Load) -> _Means:
    inputs, outputs, ttfts, itls = result.input_lens, result.output_lens, result.ttfts, result.itls
    if not inputs or not outputs:
        return _Means()
    if len({len(array) for array in (inputs, outputs, ttfts, itls, result.errors) if array}) > 1:
        load.faults.append("Its per-request arrays differ in length.")
        return _Means()
    errors = result.errors or [None] * len(outputs)
    completed = [n for n, error in enumerate(errors) if not error]
    answered = [n for n in completed if outputs[n]]
    if len(completed) > result.completed:  # A failure may have no message.
        completed = answered
    means = _Means(
        spread_of([inputs[n] for n in completed]),
        spread_of([outputs[n] for n in completed]),
        empty=len(completed) - len(answered),
    )
    if not ttfts:
        return means
    means = means._replace(ttft_ms=in_ms(mean_of([ttfts[n] for n in answered])))
    if not itls:
        return means
    # A gap is between chunks, which may hold several tokens. So TPOT is not their mean.
    tpots = [sum(itls[n]) / (outputs[n] - 1) for n in answered if outputs[n] > 1]
    e2es = [ttfts[n] + sum(itls[n]) for n in answered]
    return means._replace(tpot_ms=in_ms(mean_of(tpots)), e2e_ms=in_ms(mean_of(e2es)))


def _estimated_e2e_ms(result: _Result, means: _Means) -> float | None:
    """By default the file has no E2E. TPOT overstates it if lengths vary, and ITL if chunks do."""
    gaps_ms = [gap for gap in (means.tpot_ms, result.mean_itl_ms) if is_positive(gap)]
    if means.ttft_ms is None or means.outputs is None:
        return None
    return means.ttft_ms + min(gaps_ms, default=0) * (means.outputs.mean - 1)


def _arrivals(result: _Result, sent: int, e2e_ms: float | None, load: Load) -> None:
    cap = result.max_concurrency or None  # 0 is no limit.
    burstiness = 1.0 if result.burstiness is None else result.burstiness
    if result.ramp_up_strategy is not None:
        _ramp(result, sent, e2e_ms, load)
        if burstiness != 1:
            load.keys["burstiness"] = burstiness
    elif result.request_rate is not None and result.request_rate != math.inf:
        load.open_loop(result.request_rate, burstiness, cap, e2e_ms)
    elif cap:
        load.closed_loop(cap)
    elif result.request_rate is None or not sent:
        load.lacks.append("concurrency")
    else:
        load.closed_loop(sent)
        load.notes.append(f"All {sent:,} requests are sent at once.")
        if (peak := result.max_concurrent_requests) and peak < result.completed / 2:
            load.faults.append(
                f"It has no rate or concurrency, yet at most {peak:,.0f} of its {sent:,} requests "
                "were in flight: a trace or a slow client paced them."
            )


def _ramp(result: _Result, sent: int, e2e_ms: float | None, load: Load) -> None:
    """As `_get_current_request_rate`: the rate moves with a request's number, not with time."""
    first, last, kind = result.ramp_up_start_rps, result.ramp_up_end_rps, result.ramp_up_strategy
    known = kind in ("linear", "exponential") and sent
    if not (known and is_positive(first) and is_positive(last)):
        load.lacks.append("rate")
        load.cannot_replay("a ramp of an unknown shape")
        return
    load.cap = result.max_concurrency or None
    if load.cap and e2e_ms is not None and max(first, last) * e2e_ms / 1000 > load.cap:
        load.cannot_replay("a ramp that ran into its cap on concurrency")
    stages = []
    edges = sorted({sent * n // _RAMP_STAGES for n in range(_RAMP_STAGES + 1)})
    for start, end in pairwise(edges):
        progress = (start + end - 1) / 2 / max(1, sent - 1)
        if kind == "linear":
            rate = first * (1 - progress) + last * progress
        else:
            rate = first ** (1 - progress) * last**progress
        stages.append({"rate": rate, "duration_s": (end - start) / rate if rate else math.inf})
    load.keys["stages"] = stages
    load.notes.append(f"Its ramp from {first:g} to {last:g} a second is {len(stages)} stages here.")
