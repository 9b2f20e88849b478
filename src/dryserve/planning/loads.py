"""The same traffic, made heavier or longer."""

import math

from msgspec.structs import replace

from dryserve.scenario.load import written
from dryserve.scenario.schema import MAX_REQUESTS, Scenario, Slo, Workload
from dryserve.workload.prompts import lengths_of

_REQUESTS_FOR_P99 = 5000
_FEWEST_REQUESTS = 2000
_LONG_ANSWER = 1000  # Tokens.
_REQUESTS_FOR_PREFIX = 500  # Its first ones miss the cache, and must stay well within a P99.
_CLOSED_LOOP_S = 60.0  # A first window for clients, whose rate only a run can tell.
_LONGEST_FOR_RARE_STREAM = 4  # Times the window that all streams together need.


def is_steady(scenario: Scenario) -> bool:
    """Whether nothing happens at a set time, so that a run of any length stands for it."""
    return not any(pool.losses for _, pool in scenario.pools()) and not any(
        stream.trace or stream.stages or stream.cycle or stream.spikes
        for _, stream in scenario.streams()
    )


def slos(scenario: Scenario) -> list[tuple[Slo, list[int]]]:
    """Each that has a target, and the positions of the streams that are held to it together."""
    own = [stream.slo for _, stream in scenario.streams()]
    groups = [(slo, [index]) for index, slo in enumerate(own) if slo is not None]
    groups.append((scenario.slo, [index for index, slo in enumerate(own) if slo is None]))
    return [(slo, streams) for slo, streams in groups if streams and slo != Slo()]


def requests_to_judge(scenario: Scenario) -> int:
    """Enough for 50 beyond a P99, or for 20 where long answers make each request dear."""
    keys = [key for slo, _ in slos(scenario) for key in written(slo)]
    answers = [lengths_of(stream)[1] for _, stream in scenario.streams()]
    tokens = max(n if isinstance(n, int) else n.mean or n.max or 1 for n in answers)
    if any("p99" in key for key in keys) and tokens <= _LONG_ANSWER:
        return _REQUESTS_FOR_P99
    return _FEWEST_REQUESTS


def length_note(scenario: Scenario) -> list[str]:
    if not is_steady(scenario):
        return [
            "The traffic has a shape in time, so each run is only as long as the scenario says. "
            "It must be long enough to stand for a busy day."
        ]
    if any(stream.requests or stream.duration_s for _, stream in scenario.streams()):
        return ["The answer chooses its runs' length, so that nothing holds only by being short."]
    return []


def with_at_least(scenario: Scenario, requests: int) -> Scenario:
    """Steady streams then all send at once. A longer run than that is kept, as is other traffic."""
    if not is_steady(scenario):
        return scenario
    streams = [stream for _, stream in scenario.streams()]
    if len(streams) == 1 and not (streams[0].duration_s and not streams[0].rate):
        given = streams[0].requests or (streams[0].rate or 0) * (streams[0].duration_s or 0)
        count = max(requests, round(given))
        return _with(scenario, [replace(streams[0], requests=count, duration_s=None)])

    rates = [stream.rate or 0.0 for stream in streams]
    window_s = _CLOSED_LOOP_S
    if any(rates):
        judged = [sum(rates[index] for index in group) for _, group in slos(scenario)]
        rarest = min(filter(None, judged), default=sum(rates))
        window_s = requests / max(rarest, sum(rates) / _LONGEST_FOR_RARE_STREAM)
    given_s = [s.duration_s or (s.requests or 0) / (s.rate or math.inf) for s in streams]
    window_s = math.ceil(max(window_s, *given_s))
    return _with(scenario, [replace(s, requests=None, duration_s=window_s) for s in streams])


def with_just(scenario: Scenario, requests: int) -> Scenario:
    """A longer run than that is kept only as far as prefixes need it to warm the caches."""
    asked = with_at_least(scenario, requests)
    if not is_steady(scenario):
        return asked
    streams = [stream for _, stream in scenario.streams()]
    prefixes = sum(
        (s.prefix.groups if s.prefix else 0) + (s.distinct_prompts or 0) for s in streams
    )
    unbounded = _with(scenario, [replace(s, requests=None, duration_s=None) for s in streams])
    enough = with_at_least(unbounded, max(requests, _REQUESTS_FOR_PREFIX * prefixes))
    is_alike = bool(asked.streams()[0][1].requests) == bool(enough.streams()[0][1].requests)
    return enough if is_alike and length_of(enough) < length_of(asked) else asked


def length_of(scenario: Scenario) -> float:
    """In requests or in seconds, and so only to be compared with another length of itself."""
    stream = scenario.streams()[0][1]
    return stream.requests or stream.duration_s or 1


def longer(scenario: Scenario, times: float) -> Scenario:
    """Of one that `with_at_least` has given a length."""

    def stream_of(stream: Workload) -> Workload:
        if stream.requests:
            return replace(stream, requests=min(MAX_REQUESTS, math.ceil(stream.requests * times)))
        return replace(stream, duration_s=_tidy((stream.duration_s or 0) * times))

    return _with(scenario, [stream_of(stream) for _, stream in scenario.streams()])


def heavier(scenario: Scenario, times: float) -> Scenario:
    """Every stream's rate, clients or speed of replay. Steady ones keep their request count."""
    if times == 1:
        return scenario

    def stream_of(stream: Workload) -> Workload:
        if stream.concurrency:
            return replace(stream, concurrency=max(1, round(stream.concurrency * times)))
        if stream.rate:
            return replace(stream, rate=_tidy(stream.rate * times))
        if stream.stages:
            stages = [replace(stage, rate=_tidy(stage.rate * times)) for stage in stream.stages]
            return replace(stream, stages=stages)
        return replace(stream, rate_scale=_tidy((stream.rate_scale or 1) * times))

    streams = [stream for _, stream in scenario.streams()]
    scenario = _with(scenario, list(map(stream_of, streams)))
    by_window = is_steady(scenario) and all(s.rate and s.duration_s for s in streams)
    return longer(scenario, 1 / times) if by_window else scenario


def _with(scenario: Scenario, streams: list[Workload]) -> Scenario:
    return replace(
        scenario, workload=streams if isinstance(scenario.workload, list) else streams[0]
    )


def _tidy(value: float) -> float:
    """Without the noise of binary fractions, since users read these scenarios."""
    return float(f"{value:.6g}")
