"""Holds a run's latencies against its targets."""

import math

from msgspec import Struct
from msgspec.structs import asdict

from dryserve.results.figures import figure
from dryserve.results.latency import Measures
from dryserve.results.schema import SloOutcome
from dryserve.scenario.schema import Slo
from dryserve.workload.inputs import without_gap_targets


class Target(Struct, frozen=True):
    metric: str  # ttft, tpot, itl or e2e.
    statistic: str  # mean, p50, p90, p95 or p99.
    limit_ms: float
    reached_ms: float  # Infinite where it falls on a request that was not served.
    stream: str = ""  # If the target is that stream's own.

    @property
    def met(self) -> bool:
        return self.reached_ms <= self.limit_ms

    @property
    def key(self) -> str:
        return f"{self.metric}_{self.statistic}_ms"

    @property
    def name(self) -> str:
        name = f"{self.statistic.replace('p', 'P')} {self.metric.upper()}"
        return f"{name} of {self.stream}" if self.stream else name

    def describe(self, lost: str = "lost") -> str:
        """`lost` is a word for the requests that were not served."""
        if self.reached_ms == math.inf:
            return f"{self.name} fails because of {lost} requests"
        word = "within" if self.met else "over"
        return f"{self.name} is {figure(self.reached_ms)} ms, {word} {self.limit_ms:,g}"


def check_targets(slo: Slo, measures: Measures, stream: str = "") -> list[Target]:
    targets = []
    for key, limit_ms in asdict(slo if measures.has_answers else without_gap_targets(slo)).items():
        if limit_ms is not None:
            metric, statistic, _ = key.split("_")
            reached_ms = _reached(measures, metric, statistic)
            targets.append(Target(metric, statistic, limit_ms, reached_ms, stream))
    return targets


def outcome(targets: list[Target], measures: Measures, duration_s: float) -> SloOutcome:
    if not targets:
        return SloOutcome(None, None)

    def strictest(metric: str) -> float:
        return min((t.limit_ms for t in targets if t.metric == metric), default=math.inf)

    good = measures.count_within(strictest("ttft"), strictest("tpot"), strictest("e2e"))
    return SloOutcome(all(target.met for target in targets), good / duration_s)


def together(outcomes: list[SloOutcome]) -> SloOutcome:
    """Of groups that have no request in common."""
    judged = [part for part in outcomes if part.met is not None]
    if not judged:
        return SloOutcome(None, None)
    return SloOutcome(all(p.met for p in judged), sum(p.goodput_per_s or 0.0 for p in judged))


def _reached(measures: Measures, metric: str, statistic: str) -> float:
    """A request that was not served counts as endlessly slow, so that losing it never helps."""
    samples = measures.latencies[metric]
    lost = len(measures.requests) - measures.completed
    if not samples.count:  # Nothing was served, or every answer was one token long.
        return math.inf if lost else 0.0
    if statistic == "mean":
        return math.inf if lost else samples.mean_ms()
    return samples.percentile_ms(float(statistic[1:]), lost * samples.count / measures.completed)
