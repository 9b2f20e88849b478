"""Builds the streams that a scenario's `workload` describes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from dryserve.errors import InputError
from dryserve.scenario.schema import Scenario, Workload
from dryserve.scenario.sending import DEFAULT_REQUESTS as DEFAULT_REQUESTS
from dryserve.scenario.totals import check_scaling
from dryserve.workload.arrivals import arrival_times_us
from dryserve.workload.inputs import (
    as_inputs,
    check_answers,
    encoder_of,
    idle_keys,
    with_input_tokens,
)
from dryserve.workload.prompts import synthetic_requests
from dryserve.workload.rates import stages_of
from dryserve.workload.request import US_PER_S
from dryserve.workload.sessions import Sessions
from dryserve.workload.traffic import Stream

# Called with what is being counted, how many are done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


@dataclass
class Source:
    """A stream, with what can be told about it before and after the run."""

    place: str
    workload: Workload
    stream: Stream
    expected_requests: int | None
    read_warnings: list[str]
    idle_keys: list[str] = field(default_factory=list)  # Warnings about them.
    assumptions: list[str] = field(default_factory=list)
    span_s: float = 0.0  # Of a trace's replay, unless a count of requests may end it sooner.

    def warnings(self) -> list[str]:
        load, stream, place = self.workload, self.stream, self.place
        warnings = self.read_warnings + self.idle_keys
        made_up_times = load.rate or load.concurrency
        if stream.ran_dry and (load.requests or load.stages or (load.duration_s and made_up_times)):
            warnings.append(f"{place}: the trace ran out after {stream.sent:,} requests.")
        sessions = stream.sessions
        if sessions and 2 * len(sessions.scripts) > sessions.opened:
            warnings.append(
                f"{place}: sending stopped with {len(sessions.scripts):,} of {sessions.opened:,} "
                "sessions under way, so their load had not built up. Set a longer duration_s."
            )
        sending_s = load.duration_s or int(stream.latest_us) / US_PER_S
        if load.cycle and sending_s < load.cycle.period_s / 2:
            warnings.append(
                f"{place}: sending lasts {sending_s:,.0f} s of a cycle of "
                f"{load.cycle.period_s:,.0f} s, so the mean rate is not `rate`."
            )
        warnings += [
            f"{place}.spikes.{index} would start after sending has stopped."
            for index, spike in enumerate(load.spikes or ())
            if spike.start_s >= sending_s
        ]
        return warnings


def open_sources(scenario: Scenario, progress: Progress, hold_traces: bool = False) -> list[Source]:
    """With `hold_traces`, this process reads each trace once, for all its runs."""
    encoder, sources = encoder_of(scenario), []
    for index, (place, workload) in enumerate(scenario.streams()):
        name, seed = scenario.default_name(index), f"{scenario.seed}/{index}"
        if encoder is None:
            check_answers(workload, place)
            source = _open(workload, place, name, seed, progress, hold_traces, True)
        else:
            sized, assumptions = with_input_tokens(workload, encoder, place)
            source = _open(sized, place, name, seed, progress, hold_traces, False)
            source.stream.requests = as_inputs(source.stream.requests)
            source.idle_keys = idle_keys(workload, scenario.slo, encoder, place)
            source.assumptions = assumptions
        if source.span_s:
            hint = f"the {source.span_s:,.0f} s of {place}.trace (check trace_time_unit)"
            check_scaling(scenario, source.span_s, hint)
        if workload.lora:
            from dryserve.workload.adapters import with_adapters  # Kept out of start-up.

            stream = source.stream
            stream.requests = with_adapters(stream.requests, workload.lora, index, seed)
        sources.append(source)
    return sources


def _open(
    workload: Workload,
    place: str,
    name: str,
    seed: str,
    progress: Progress,
    hold_traces: bool,
    has_answers: bool,
) -> Source:
    limit = workload.requests
    counts = [limit]
    warnings: list[str] = []
    span_s = 0.0
    if workload.trace is None:
        stream = Stream(synthetic_requests(workload, seed, place), name)
        if not (limit or workload.duration_s or workload.stages):
            limit = DEFAULT_REQUESTS
        if workload.session:
            stream.sessions = Sessions(workload, workload.session, seed, place)
    else:
        # Kept out of start-up.
        from dryserve.workload.traces.held import held_trace
        from dryserve.workload.traces.trace import Trace

        path, unit = Path(workload.trace), workload.trace_time_unit
        trace = (
            held_trace(path, unit, has_answers)
            if hold_traces
            else Trace(path, unit, progress, has_answers)
        )
        _check_trace_keys(workload, place, trace.has_times)
        requests = trace.replay(workload.start_s, workload.duration_s, workload.rate_scale)
        if workload.loop:
            requests = trace.loop()
            if not (limit or workload.duration_s or workload.stages):
                limit = DEFAULT_REQUESTS
        else:
            counts.append(trace.rows_in(workload.start_s, workload.duration_s))
        stream = Stream(requests, name)
        warnings = trace.warnings
        if not limit or limit >= trace.rows:
            span_s = trace.span_s(workload.start_s, workload.duration_s) / (
                workload.rate_scale or 1
            )

    stream.name = workload.name
    stream.priority = workload.priority
    if limit:
        stream.limit = limit
        counts.append(limit)
    window_s = workload.duration_s or sum(stage.duration_s for stage in workload.stages or ())
    if window_s and (workload.concurrency or workload.session):
        stream.until_us = math.ceil(window_s * US_PER_S)
    if workload.concurrency:
        stream.clients = workload.concurrency
    elif workload.rate or workload.stages:
        random = Random(f"{seed}/arrivals")
        burstiness = workload.burstiness or 1.0
        stream.times_us = arrival_times_us(stages_of(workload), burstiness, random, place)
        if window_s and not workload.session:
            counts.append(math.ceil(sum(rate * seconds for rate, seconds in stages_of(workload))))
    expected = min(filter(None, counts), default=None)
    return Source(place, workload, stream, expected, warnings, span_s=span_s)


def _check_trace_keys(workload: Workload, place: str, has_times: bool) -> None:
    def given(*keys: str) -> str | None:
        return next((key for key in keys if getattr(workload, key) is not None), None)

    load = given("rate", "concurrency", "stages")
    if has_times and load:
        raise InputError(
            f"{place}.{load} conflicts with the arrival times in {workload.trace}. To replay it "
            f"faster or slower, use {place}.rate_scale."
        )
    if has_times and workload.loop:
        raise InputError(f"{place}.loop is for lengths alone, and {workload.trace} has times.")
    if not has_times and not load:
        raise InputError(
            f"{workload.trace} has lengths but no column of arrival times (such as timestamp or "
            f"arrival_s). Give {place} a rate, concurrency or stages."
        )
    if not has_times and (key := given("start_s", "rate_scale", "trace_time_unit")):
        raise InputError(f"{place}.{key} needs arrival times, and {workload.trace} has none.")
