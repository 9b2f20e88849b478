"""Puts a finished run's figures together as a `Result`."""

from msgspec import Struct

from dryserve.engine.host import Host
from dryserve.engine.server import Server
from dryserve.engine.tally import Tally
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.results.bottleneck import bottleneck
from dryserve.results.latency import Measures, Samples
from dryserve.results.pressure import Pressure, peak_load
from dryserve.results.schema import (
    Cost,
    Energy,
    Kv,
    Latency,
    RequestCounts,
    Result,
    StreamResult,
    Throughput,
    TokenCounts,
)
from dryserve.results.slo import Target, check_targets, outcome
from dryserve.results.trust import judge, load_of
from dryserve.results.verdict import Verdict, is_too_short, run_warnings
from dryserve.results.work_floor import WorkFloor
from dryserve.scenario.schema import Slo
from dryserve.workload.request import US_PER_S, Request

_PERCENTILES = (50, 90, 95, 99)


class Setup(Struct, frozen=True, kw_only=True):
    """What was known before the run."""

    server: Server
    timer: StepTimer
    host: Host
    slo: Slo
    usd_per_hour: float | None
    warnings: list[str]
    assumptions: list[str]


def summarise(requests: list[Request], tally: Tally, setup: Setup) -> tuple[Result, Verdict]:
    engine = setup.server.settings
    gaps = {name: stream.counts() for name, stream in tally.gaps.items()}
    measures = Measures(requests, list(gaps.values()))
    duration_us = measures.end_us - int(requests[0].arrival_us)
    duration_s = duration_us / US_PER_S
    targets = check_targets(setup.slo, measures)
    whole = _stream_result(measures, targets, duration_s)
    floor = WorkFloor(engine, setup.timer, setup.host)
    pressure = Pressure(requests, floor)

    by_name: dict[str, list[Request]] = {}
    for request in requests:
        by_name.setdefault(request.stream_name, []).append(request)
    streams = dict.fromkeys(sorted(by_name), whole)
    overloading_stream = None
    for name in streams if len(streams) > 1 else ():
        own = Measures(by_name[name], [gaps.get(name, {})])
        streams[name] = _stream_result(own, check_targets(setup.slo, own), duration_s)
        # A stream that goes on for longer must not hide another's overload.
        own_pressure = Pressure(by_name[name], floor)
        if own_pressure.overloaded and not pressure.overloaded:
            pressure, overloading_stream = own_pressure, name

    verdict = Verdict(
        targets=targets,
        pressure=pressure,
        overloading_stream=overloading_stream,
        peak_load=peak_load(requests, floor),
        too_short=is_too_short(measures, pressure),
        streams_that_miss=[name for name, s in streams.items() if whole.slo.met and not s.slo.met],
    )
    usd_per_million = None
    if setup.usd_per_hour is not None and measures.output_tokens:
        usd_per_million = setup.usd_per_hour * duration_s / 3600 / measures.output_tokens * 1e6
    joules = tally.joules_above_idle + setup.timer.idle_watts * duration_s
    result = Result(
        requests=whole.requests,
        tokens=TokenCounts(measures.input_tokens, measures.output_tokens),
        duration_s=duration_s,
        ttft_ms=whole.ttft_ms,
        tpot_ms=whole.tpot_ms,
        itl_ms=whole.itl_ms,
        e2e_ms=whole.e2e_ms,
        throughput=whole.throughput,
        kv=Kv(
            capacity_tokens=engine.capacity_tokens,
            prefix_hit_rate=measures.cached_tokens / max(1, measures.input_tokens),
            preemptions=measures.preemptions,
        ),
        cost=Cost(setup.usd_per_hour, usd_per_million),
        energy=Energy(
            joules / duration_s, joules / measures.output_tokens if measures.output_tokens else None
        ),
        slo=whole.slo,
        overloaded=pressure.overloaded,
        bottleneck=bottleneck(tally, duration_us, verdict.troubles),
        warnings=setup.warnings + run_warnings(verdict, measures, engine),
        streams=streams,
        engine=engine,
        assumptions=setup.assumptions,
        trust=judge(setup.server, load_of(measures, duration_s)),
    )
    return result, verdict


def _stream_result(measures: Measures, targets: list[Target], duration_s: float) -> StreamResult:
    arrived, completed, rejected = len(measures.requests), measures.completed, measures.rejected
    return StreamResult(
        requests=RequestCounts(arrived, completed, rejected, arrived - completed - rejected),
        ttft_ms=_latency(measures.latencies["ttft"]),
        tpot_ms=_latency(measures.latencies["tpot"]),
        itl_ms=_latency(measures.latencies["itl"]),
        e2e_ms=_latency(measures.latencies["e2e"]),
        throughput=Throughput(completed / duration_s, measures.output_tokens / duration_s),
        slo=outcome(targets, measures, duration_s),
    )


def _latency(samples: Samples) -> Latency:
    if not samples.count:
        return Latency()
    return Latency(samples.mean_ms(), *(samples.percentile_ms(p) for p in _PERCENTILES))
