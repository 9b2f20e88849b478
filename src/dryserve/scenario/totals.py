"""The limits on what a scenario's keys come to together."""

import math

from dryserve import limits
from dryserve.errors import InputError
from dryserve.scenario.schema import Scenario, Search, Workload
from dryserve.scenario.sending import DEFAULT_REQUESTS, spiked_rates


def check_counts(scenario: Scenario) -> None:
    """Before any rule that compares each item of a list with the others."""
    flow, streams = scenario.gateway.flow_control, scenario.streams()
    _at_most(limits.MAX_STREAMS, len(streams), "workload has {} streams")
    _at_most(limits.MAX_POOLS, len(scenario.pools()), "deployment has {} pools")
    bands = len(getattr(flow, "bands", ()))
    _at_most(limits.MAX_BANDS, bands, "gateway.flow_control has {} bands")
    spikes = sum(len(stream.spikes or ()) for _, stream in streams)
    _at_most(limits.MAX_SPIKES, spikes, "workload has {} spikes")


def check_totals(scenario: Scenario) -> None:
    streams, pools = scenario.streams(), scenario.pools()
    clients = sum(stream.concurrency or 0 for _, stream in streams)
    _at_most(limits.MAX_CLIENTS, clients, "workload has a concurrency of {} in all")
    turns = sum((stream.concurrency or 0) * _turns(stream) for _, stream in streams)
    _at_most(limits.MAX_OPENING_TURNS, turns, "workload's concurrency times session.turns is {}")
    requests = [_requests(stream) for _, stream in streams]
    for (place, stream), own in zip(streams, requests, strict=True):
        _at_most(limits.MAX_REQUESTS, own, f"{place} would send about {{}} requests")
        lulls = f"{place}.spikes lower the rate for {{}} periods of its cycle"
        _at_most(limits.MAX_LULLED_CYCLES, _lulled_cycles(stream), lulls)
    _at_most(limits.MAX_REQUESTS, sum(requests), "workload would send about {} requests in all")

    ranks = sum(
        pool.dp * (pool.autoscaling.max_replicas if pool.autoscaling else pool.first_replicas)
        for _, pool in pools
    )
    _at_most(limits.MAX_RANKS, ranks, "deployment can have {} replicas in all, each times its dp")
    check_scaling(scenario, max(_sending_s(stream) for _, stream in streams), "this workload")
    _at_most(limits.MAX_POINTS, _mixes(scenario.search), "search lists {} mixes of values")


def check_scaling(scenario: Scenario, sending_s: float, of: str) -> None:
    for place, pool in scenario.pools():
        if pool.autoscaling:
            what = f"{place}.autoscaling.period_s would pass about {{}} times in {of}"
            _at_most(limits.MAX_SCALING_PERIODS, sending_s / pool.autoscaling.period_s, what)


def check_trials(count: int) -> None:
    _at_most(limits.MAX_POINTS, count, "trials is {}")


def check_points(counts: list[int]) -> None:
    """Of a sweep whose keys have that many values each."""
    _at_most(limits.MAX_POINTS, math.prod(map(float, counts)), "The sweep has {} points")


def _at_most(limit: int, amount: float, sentence: str) -> None:
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 1e15 else f"{min(amount, 1e308):.0e}"
        raise InputError(f"{sentence.format(shown)}; the limit is {limit:,}.")


def _requests(stream: Workload) -> float:
    """As far as the keys tell: a trace has rows of its own, and a closed loop the server's pace."""
    started = sum(stage.rate * stage.duration_s for stage in stream.stages or ())
    if stream.rate and stream.duration_s:
        started = sum(rate * (end_s - start_s) for rate, start_s, end_s in spiked_rates(stream))
    return max(started * _turns(stream), stream.requests or 0)


def _turns(stream: Workload) -> float:
    """Of a session, on average."""
    turns = stream.session.turns if stream.session else 1
    if isinstance(turns, int):
        return turns
    return turns.mean or ((turns.min or 0) + (turns.max or 0)) / 2


def _lulled_cycles(stream: Workload) -> float:
    """A cycle is followed step by step, even while a spike leaves no requests in it."""
    if not (stream.cycle and stream.spikes):
        return 0
    period_s = stream.cycle.period_s
    spans = (span for span in spiked_rates(stream) if span[0] * period_s < 1)
    return sum(end_s - start_s for _, start_s, end_s in spans) / period_s


def _sending_s(stream: Workload) -> float:
    if stream.rate and not stream.duration_s:
        return ((stream.requests or DEFAULT_REQUESTS) - 1) / stream.rate
    if stream.trace and not stream.loop:
        return 0  # It may end long before duration_s, and is checked once it has been read.
    return stream.duration_s or sum(stage.duration_s for stage in stream.stages or ())


def _mixes(search: Search) -> float:
    """For one device at one rate."""
    keys = (key for key in search.__struct_fields__ if key not in ("devices", "rates"))
    lists = [*(getattr(search, key) for key in keys), *search.vary.values()]
    return math.prod(float(len(values)) for values in lists if isinstance(values, list))
