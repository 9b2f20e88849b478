"""Latencies and totals of a group of requests, as `vllm bench serve` defines them."""

import math
from bisect import bisect_right
from typing import Final

from dryserve.results.schema import Latency, RequestCounts
from dryserve.workload.request import NEVER, Request

US_PER_MS: Final = 1000
_PERCENTILES: Final = (50, 90, 95, 99)


class Samples:
    """Sorted microseconds. `ends` holds the running count, where values stand for several."""

    def __init__(self, values: list[float], ends: list[int] | None, total_us: float) -> None:
        self.values = values
        self.ends = ends
        self.count = ends[-1] if ends else len(values)
        self.total_us = total_us

    def mean_ms(self) -> float:
        return self.total_us / self.count / US_PER_MS

    def percentile_ms(self, percent: float, missing: float = 0.0) -> float:
        """Interpolates linearly. `missing` more samples are taken to be endless."""
        rank = (self.count + missing - 1) * percent / 100
        below = math.floor(rank)
        if rank > self.count - 1:
            return math.inf
        low, high = self._at(below), self._at(min(below + 1, self.count - 1))
        return (low + (high - low) * (rank - below)) / US_PER_MS

    def latency(self) -> Latency:
        if not self.count:
            return Latency()
        return Latency(self.mean_ms(), *[self.percentile_ms(p) for p in _PERCENTILES])

    def _at(self, rank: int) -> float:
        return self.values[bisect_right(self.ends, rank) if self.ends else rank]


def _listed(values: list[float]) -> Samples:
    values.sort()
    return Samples(values, None, math.fsum(values))


def latency_of(values_us: list[float]) -> Latency:
    return _listed(values_us).latency()


def _counted(tables: list[dict[int, int]]) -> Samples:
    counts = dict(tables[0]) if tables else {}
    for table in tables[1:]:
        for value, count in table.items():
            counts[value] = counts.get(value, 0) + count
    values: list[float] = []
    ends: list[int] = []
    seen = total = 0
    for value in sorted(counts):
        count = counts[value]
        seen += count
        total += count * value
        values.append(float(value))
        ends.append(seen)
    return Samples(values, ends, float(total))


class Measures:
    """Tokens and latencies are those of the completed requests."""

    def __init__(
        self, requests: list[Request], gaps: list[dict[int, int]], counts_prefills: bool = True
    ) -> None:
        """With `counts_prefills`, preemptions on a prefill replica are its request's too."""
        self.requests = requests
        self.completed = 0
        self.rejected = 0
        self.rejections: dict[str, int] = {}  # By reason.
        self.failures: dict[str, int] = {}
        self.cut_short = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self.cached_tokens = 0
        self.preemptions = 0
        self.end_us = 0
        self.has_priorities = False
        self.has_answers = not requests or requests[0].output_tokens > 0  # An encoder's have none.
        ttft, tpot, e2e = [], [], []
        for request in requests:
            self.preemptions += int(request.preemptions)
            if counts_prefills and request.prefill is not None:
                self.preemptions += int(request.prefill.preemptions)
            self.has_priorities |= request.priority != requests[0].priority
            if request.end_us != NEVER:
                self.end_us = max(self.end_us, int(request.end_us))
            if request.rejected:
                self.rejected += 1
            if not request.completed:
                reasons = self.rejections if request.rejected else self.failures
                reasons[request.reason] = reasons.get(request.reason, 0) + 1
                continue
            self.completed += 1
            self.input_tokens += int(request.input_tokens)
            self.output_tokens += int(request.served_tokens)
            self.cached_tokens += int(request.cached_tokens)
            if request.served_tokens < request.output_tokens:
                self.cut_short += 1
            ttft.append(float(request.ttft_us))
            e2e.append(float(request.e2e_us))
            if request.served_tokens > 1:
                tpot.append(request.tpot_us)
        self.latencies = {
            "ttft": _listed(ttft),
            "tpot": _listed(tpot),
            "itl": _counted(gaps),
            "e2e": _listed(e2e),
        }

    def counts(self) -> RequestCounts:
        arrived, completed, rejected = len(self.requests), self.completed, self.rejected
        return RequestCounts(arrived, completed, rejected, arrived - completed - rejected)

    def latency(self, metric: str) -> Latency:
        return self.latencies[metric].latency()

    def count_within(self, ttft_ms: float, tpot_ms: float, e2e_ms: float) -> int:
        count = 0
        for request in self.requests:
            if (
                request.completed
                and float(request.ttft_us) / US_PER_MS <= ttft_ms
                and request.tpot_us / US_PER_MS <= tpot_ms
                and float(request.e2e_us) / US_PER_MS <= e2e_ms
            ):
                count += 1
        return count


def by_stream(requests: list[Request]) -> dict[str, list[Request]]:
    groups: dict[str, list[Request]] = {}
    for request in requests:
        groups.setdefault(request.stream_name, []).append(request)
    return groups


def grouped(requests: list[Request], group_of_replica: list[int]) -> list[list[Request]]:
    """By where each was sent last. Those that reached no replica are left out.

    The prefill of a split request is in the group of the replica that it was sent to.
    """
    groups: list[list[Request]] = [[] for _ in range(max(group_of_replica, default=-1) + 1)]
    for request in requests:
        if request.replica >= 0:
            groups[group_of_replica[request.replica]].append(request)
        if (prefill := request.prefill) is not None:
            groups[group_of_replica[prefill.replica]].append(prefill)
    return groups
