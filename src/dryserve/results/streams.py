"""Each stream's figures, and all of them against their targets."""

from msgspec import Struct

from dryserve.results.latency import Measures, by_stream
from dryserve.results.schema import SloOutcome, StreamResult, Throughput
from dryserve.results.slo import Target, check_targets, outcome, together
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import Request


class Streams(Struct, frozen=True):
    whole: StreamResult
    each: dict[str, StreamResult]
    requests: dict[str, list[Request]]
    targets: list[Target]


def judge_streams(
    measures: Measures, gaps: dict[str, dict[int, int]], scenario: Scenario, duration_s: float
) -> Streams:
    """A stream with an SLO of its own is held to that. The others are pooled."""
    requests = dict(sorted(by_stream(measures.requests).items()))
    own_slos = [stream.slo for _, stream in scenario.streams()]

    def measured(names: list[str]) -> Measures:
        if len(names) == len(requests):
            return measures
        chosen = [request for name in names for request in requests[name]]
        return Measures(chosen, [gaps.get(name, {}) for name in names])

    each, pooled = {}, []
    targets: list[Target] = []
    outcomes: list[SloOutcome] = []
    for name, sent in requests.items():
        own, slo = measured([name]), own_slos[sent[0].stream_index]
        own_targets = check_targets(slo or scenario.slo, own, name)
        each[name] = _result(own, outcome(own_targets, own, duration_s), duration_s)
        if slo is None:
            pooled.append(name)
        else:
            targets += own_targets
            outcomes.append(each[name].slo)
    if pooled:
        rest = measured(pooled)
        label = "" if rest is measures else " and ".join(pooled)
        rest_targets = check_targets(scenario.slo, rest, label)
        targets += rest_targets
        alone = each[pooled[0]].slo if len(pooled) == 1 else None
        outcomes.append(alone or outcome(rest_targets, rest, duration_s))
    return Streams(_result(measures, together(outcomes), duration_s), each, requests, targets)


def _result(measures: Measures, slo: SloOutcome, duration_s: float) -> StreamResult:
    return StreamResult(
        requests=measures.counts(),
        ttft_ms=measures.latency("ttft"),
        tpot_ms=measures.latency("tpot"),
        itl_ms=measures.latency("itl"),
        e2e_ms=measures.latency("e2e"),
        throughput=Throughput(measures.completed / duration_s, measures.output_tokens / duration_s),
        slo=slo,
        rejections=dict(sorted(measures.rejections.items())),
        failures=dict(sorted(measures.failures.items())),
    )
