"""What a run comes to, and what the user should be warned of."""

from msgspec import Struct

from dryserve.engine.settings import EngineSettings
from dryserve.results.latency import Measures
from dryserve.results.pressure import Pressure
from dryserve.results.slo import Target
from dryserve.workload.request import TOO_LONG

_NEAR_SATURATION = 0.8  # Past it, steps that are a quarter slower could not keep up.
NOTABLE_SHARE = 0.01  # Of requests: enough to move a P99.
_SHORT_RUN = 1 / 4  # Mean E2E over the sending window.


class Verdict(Struct, frozen=True, kw_only=True):
    targets: list[Target]
    pressure: Pressure
    overloading_stream: str | None  # Whose `pressure` it is, if not that of all requests.
    peak_load: float = 0.0  # The busiest stretch's work, over the most that the server could do.
    too_short: bool
    streams_that_miss: list[str]  # Although all requests together meet the SLO.
    # Shares of all requests.
    lost: float = 0.0  # Shed or aborted.
    stranded: float = 0.0  # That found no replica ready.

    @property
    def loses_requests(self) -> bool:
        return self.lost > NOTABLE_SHARE

    @property
    def lacks_replicas(self) -> bool:
        return self.stranded > NOTABLE_SHARE

    @property
    def near_saturation(self) -> bool:
        is_past_it = self.pressure.overloaded or self.loses_requests
        return self.peak_load > _NEAR_SATURATION and not is_past_it

    @property
    def troubles(self) -> set[str]:
        """The metrics that suffer. A backlog that clears has only delayed first tokens."""
        found = {target.metric for target in self.targets if not target.met}
        if self.pressure.fell_behind:
            found.add("ttft")
        return found | {"throughput"} if self.pressure.overloaded else found


def is_too_short(measures: Measures, pressure: Pressure) -> bool:
    e2e = measures.latencies["e2e"]
    return bool(e2e.count) and 0 < pressure.sending_s * _SHORT_RUN < e2e.mean_ms() / 1000


def run_warnings(verdict: Verdict, measures: Measures, engines: list[EngineSettings]) -> list[str]:
    """One line for each kind of trouble, however often it happened."""
    lengths = " or ".join(dict.fromkeys(f"{engine.max_model_len:,}" for engine in engines))
    arrived, limit = len(measures.requests), f"max_model_len ({lengths})"
    pressure = verdict.pressure
    warnings = []
    if verdict.lacks_replicas:
        warnings.append(
            f"{verdict.stranded:.0%} of requests found no replica ready, and waited for a cold "
            "start or were rejected."
        )
    elif pressure.overloaded:
        warnings.append(
            "Overloaded: the backlog keeps growing, so a longer run would give longer latencies."
        )
    elif pressure.fell_behind:
        warnings.append(
            f"The server falls behind for a while: {pressure.peak_backlog:,} requests wait for "
            f"their {'first token' if measures.has_answers else 'turn'} at once."
        )
    elif verdict.too_short:
        warnings.append(
            f"A request takes {measures.latencies['e2e'].mean_ms() / 1000:,.1f} s and sending "
            f"lasts only {pressure.sending_s:,.1f} s, so the server may not have settled. Send "
            "more requests."
        )
    if verdict.near_saturation:
        warnings.append(
            f"Near saturation: the load peaks at about {verdict.peak_load:.0%} of what the "
            "server can do. Here a small error in step time is a large one in latency"
            f"{', above all in TTFT' * measures.has_answers}."
        )
    if verdict.streams_that_miss:
        warnings.append(
            f"All requests together meet the SLO, but not {', '.join(verdict.streams_that_miss)}."
        )
    at_gateway = dict(measures.rejections)
    if too_long := at_gateway.pop(TOO_LONG, 0):
        why = f"their prompts leave no room for output within {limit}"
        if not measures.has_answers:
            why = f"their inputs are longer than {limit}, and an encoder takes each one whole"
        warnings.append(
            f"{too_long:,} of {arrived:,} requests were rejected: {why}. Latencies cover only the "
            "completed ones."
        )
    for what, reasons in (
        ("were rejected at the gateway", at_gateway),
        ("did not finish", measures.failures),
    ):
        if reasons:
            warnings.append(
                f"{sum(reasons.values()):,} of {arrived:,} requests {what} ({by_reason(reasons)}). "
                "Latencies cover only the completed ones."
            )
    if measures.cut_short:
        warnings.append(
            f"{measures.cut_short:,} of {arrived:,} requests reached {limit} and were cut short."
        )
    if measures.preemptions:
        warnings.append(
            f"The KV cache ran out: {measures.preemptions:,} preemptions made requests recompute."
        )
    return warnings


def by_reason(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    return ", ".join(f"{count:,} {reason}" for reason, count in sorted(counts.items()))
