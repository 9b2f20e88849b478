"""A scenario's requests, drawn once with no server, for the bounds that hold on any server."""

import math
import statistics
from collections.abc import Iterable
from copy import copy

from msgspec.structs import asdict

from dryserve.errors import InputError
from dryserve.planning.loads import slos
from dryserve.planning.trial import sources_of
from dryserve.results.slo import Target
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import written
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import NEVER, TOO_LONG, US_PER_S, Request
from dryserve.workload.reuse import EndlessCache
from dryserve.workload.traffic import Traffic

_BANDS = 6
_ANSWER_US = US_PER_S  # Clients and sessions need some time to pass between their requests.


class Lengths:
    """Of prompts and contexts, some whose mean latency is no more than the target's statistic."""

    def __init__(self, requests: list[Request], statistic: str) -> None:
        def of(values: Iterable[int]) -> tuple[list[int], int]:
            """Those, and the shortest."""
            ordered = sorted(values) or [1]
            if statistic == "mean":  # Latency is not convex in length, so the mean would not do.
                return [ordered[len(ordered) * n // _BANDS] for n in range(_BANDS)], ordered[0]
            return [ordered[(len(ordered) - 1) * int(statistic[1:]) // 100]], ordered[0]

        self.uncached, self.least_uncached = of(r.input_tokens - r.cached_tokens for r in requests)
        outputs, self.least_output = of(r.output_tokens for r in requests)
        self.output = statistics.fmean(outputs)
        decoding = [r.input_tokens for r in requests if r.output_tokens > 1]
        self.context, self.least_context = of(decoding)
        self.decodes = bool(decoding)


class Sample:
    """As an engine of that context serves them. Every prefix that was sent before is cached."""

    def __init__(self, scenario: Scenario, context: int) -> None:
        traffic = Traffic([source.stream for source in sources_of(scenario)], False)
        cache = EndlessCache()
        while traffic.next_us != NEVER:
            request = traffic.send()
            request.cached_tokens = min(cache.add(request), request.input_tokens - 1)
            fewest = min(1, request.output_tokens)  # An encoder's answer needs no room.
            request.output_tokens = min(request.output_tokens, context - request.input_tokens)
            request.served_tokens = request.output_tokens
            request.end_us = request.arrival_us + _ANSWER_US
            if request.output_tokens < fewest:
                request.reject(TOO_LONG, request.end_us)
            traffic.answer(request)

        _check_context(scenario, traffic.sent, context)
        self.requests = requests = [r for r in traffic.sent if r.completed] or [Request(1, 1)]
        self.sending_s = (requests[-1].arrival_us - requests[0].arrival_us) / US_PER_S
        self.shares_prefixes = any(request.cached_tokens for request in requests)
        totals = [int(request.input_tokens + request.output_tokens) for request in requests]
        self.longest, self.mean_length = max(totals), statistics.fmean(totals)
        self.lengths_vary = min(totals) < self.longest
        self.mean_output = statistics.fmean(int(request.output_tokens) for request in requests)
        self.targets: list[tuple[Target, Lengths]] = []
        self.tpot_ms = math.inf  # The strictest limit that covers nearly every request.
        self._within: dict[int, list[Request]] = {}
        self._sides: dict[str, Sample] = {}
        self._split_keys = set_up_gateway(scenario.gateway).disaggregation
        streams = scenario.streams()
        for slo, group in slos(scenario):
            own = [request for request in requests if request.stream_index in group]
            name = own[0].stream_name if own and streams[group[0]][1].slo else ""
            for key, limit_ms in asdict(slo).items():
                if limit_ms is not None and own:
                    metric, statistic, _ = key.split("_")
                    target = Target(metric, statistic, limit_ms, 0.0, name)
                    self.targets.append((target, Lengths(own, statistic)))
                    if metric == "tpot" and statistic != "p50" and len(own) == len(requests):
                        self.tpot_ms = min(self.tpot_ms, limit_ms)

    def of_side(self, role: str) -> "Sample":
        """The least that a prefill or a decode pool would have to do of it."""
        if role not in self._sides:
            side = self._sides[role] = copy(self)
            side._within, side._sides = {}, {}
            if role == "prefill":
                least = self._split_keys
                split = [
                    r
                    for r in self.requests
                    if r.input_tokens - r.cached_tokens >= least.non_cached_tokens
                    and r.input_tokens >= least.prompt_tokens
                ]
                side.requests, side.tpot_ms = [_leg(r, role) for r in split], math.inf
            else:
                side.requests = [_leg(request, role) for request in self.requests]
        return self._sides[role]

    def within(self, max_model_len: int) -> list[Request]:
        """Those that such an engine serves whole."""
        if max_model_len not in self._within:
            self._within[max_model_len] = [
                r for r in self.requests if r.input_tokens + r.output_tokens <= max_model_len
            ]
        return self._within[max_model_len]


def _leg(request: Request, role: str) -> Request:
    leg = Request(request.input_tokens, 1 if role == "prefill" else request.output_tokens)
    leg.cached_tokens, leg.served_tokens = request.cached_tokens, leg.output_tokens
    leg.prefill = None if role == "prefill" else request
    return leg


def _check_context(scenario: Scenario, sent: list[Request], context: int) -> None:
    """No deployment can help where too many prompts are rejected for their length."""
    streams = scenario.streams()
    allowed: list[tuple[list[int], float]] = [([n], 1 - 1e-9) for n in range(len(streams))]
    for slo, group in slos(scenario):
        statistics_ = [key.split("_")[1] for key in written(slo)]
        allowed += [(group, 0 if s == "mean" else 1 - int(s[1:]) / 100) for s in statistics_]
    for group, share in allowed:
        own = [request for request in sent if request.stream_index in group]
        rejected = [request for request in own if request.rejected]
        if len(rejected) > share * len(own):
            raise InputError(
                f"{streams[rejected[0].stream_index][0]}: {len(rejected):,} of {len(own):,} "
                f"prompts do not fit a context of {context:,} tokens, so no deployment can hold. "
                "Shorten them, or take a model or a max_model_len that is longer."
            )
