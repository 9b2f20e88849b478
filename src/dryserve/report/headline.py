"""What a run comes to and what binds, in plain words."""

from rich.text import Text

from dryserve.report.binds import WHAT_BINDS, what_binds
from dryserve.results.figures import figure
from dryserve.simulation import Run

__all__ = ["WHAT_BINDS", "headline_lines", "run_verdict"]

_NO_REPLICA = "For part of the run no replica is ready, so cold starts and losses set the latency."


def headline_lines(run: Run) -> list[Text]:
    headline, detail, colour = run_verdict(run)
    lines = [Text.assemble((headline, f"bold {colour}"), detail)]
    if run.verdict.lacks_replicas:
        lines.append(Text(_NO_REPLICA))
    elif run.result.requests.completed:
        lines.append(Text(what_binds(run.result.bottleneck, run.result)))
    return lines


def run_verdict(run: Run) -> tuple[str, str, str]:
    """The headline, the rest of its sentence, and a colour. Green is for no doubt at all."""
    result, verdict = run.result, run.verdict
    counts = result.requests
    lost = " or ".join(word for word in ("rejected", "unfinished") if getattr(counts, word))
    missed = "; ".join(target.describe(lost) for target in verdict.targets if not target.met)
    if not counts.completed:
        fate = "were rejected or did not finish" if counts.unfinished else "were rejected"
        return "Nothing was served:", f" all {counts.arrived:,} requests {fate}.", "red"
    if missed and (holding := [name for name, stream in result.streams.items() if stream.slo.met]):
        missed += f". It is met for {', '.join(holding)}"
    if result.overloaded:
        pressure = verdict.pressure
        where = f" in {verdict.overloading_stream}" if verdict.overloading_stream else ""
        rates = (
            f" {figure((pressure.arrivals - 1) / pressure.sending_s)} req/s arrive{where} and the "
            f"server achieves {figure(pressure.completed / pressure.serving_s)} req/s."
        )
        return "Overloaded:", rates + (f" SLO missed: {missed}." if missed else ""), "red"
    if missed:
        return "SLO missed:", f" {missed}.", "red"

    doubts = ""
    if verdict.streams_that_miss:
        doubts += f" But it is missed for {', '.join(verdict.streams_that_miss)}."
    if counts.rejected:
        doubts += f" {counts.rejected:,} of {counts.arrived:,} requests were rejected."
    if counts.unfinished:
        doubts += f" {counts.unfinished:,} of {counts.arrived:,} requests did not finish."
    if verdict.too_short and not verdict.pressure.fell_behind:
        doubts += " The run is too short to be sure."
    if verdict.near_saturation and not verdict.pressure.fell_behind:
        doubts += " It is near saturation."
    colour = "yellow" if doubts or verdict.pressure.fell_behind else "green"
    if verdict.targets:
        return "SLO met:", f" {'; '.join(t.describe() for t in verdict.targets)}.{doubts}", colour
    headline = "Falls behind at times:" if verdict.pressure.fell_behind else "Keeps up:"
    if verdict.loses_requests:
        headline = f"Loses {verdict.lost:.0%} of requests:"
    metric = "E2E" if run.model.pooling else "TTFT"
    return (
        headline,
        f" P99 {metric} is {figure(result.ttft_ms.p99)} ms. No SLO was given.{doubts}",
        colour,
    )
