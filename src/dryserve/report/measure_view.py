"""A measurement in the terminal."""

from collections.abc import Callable

from rich.console import Console
from rich.text import Text

from dryserve.live.measure.measure import Measurement
from dryserve.live.measure.outcome import Outcome
from dryserve.report.measure_tables import comparison_table, latency_table, sweep_table
from dryserve.report.terminal import show_notes
from dryserve.results.figures import counted, figure
from dryserve.results.verdict import by_reason


def show(measurement: Measurement, console: Console) -> None:
    runs = measurement.runs
    if measurement.is_sweep:
        state = "Interrupted after" if measurement.interrupted else "Measured"
        headline = f"{state} {counted(len(runs), 'load')}"
        took_s = sum(run.duration_s for run in runs)
        detail = f" of {runs[0].measured.served_model} in {figure(took_s)} s."
        detail += " The server went away." * bool(runs[-1].record.lost_server)
        parts = [Text.assemble((headline, "bold"), detail), sweep_table(runs)]
    else:
        parts = [_headline(runs[0]), _facts(runs[0]), latency_table(runs[0])]
    if compared := [run for run in runs if run.simulated]:
        parts.append(comparison_table(compared, measurement.is_sweep))
    for index, part in enumerate(parts):
        if index:
            console.print()
        console.print(part)

    show_notes("Warning: ", _notes(runs, lambda run: run.warnings), console, "yellow")
    show_notes("Simulated: ", _notes(compared, _doubts_of_simulation), console)
    show_notes("Assumed: ", _notes(runs, lambda run: run.assumptions), console, "dim")


def _notes(runs: list[Outcome], notes_of: Callable[[Outcome], list[str]]) -> list[str]:
    """Each once, after the loads that it is about, unless that is all of them."""
    loads: dict[str, list[str]] = {}
    for run in runs:
        for note in notes_of(run):
            loads.setdefault(note, []).append(run.load.name)
    return [
        note if len(names) == len(runs) else f"{', '.join(names)}: {note}"
        for note, names in loads.items()
    ]


def _doubts_of_simulation(run: Outcome) -> list[str]:
    assert run.simulated
    trust = run.simulated.trust
    own = [warning for warning in run.simulated.warnings if warning not in run.warnings]
    return [f"{trust.level}. {trust.reason}", *own]


def _headline(run: Outcome) -> Text:
    whole, targets = run.streams.whole, run.streams.targets
    counts = whole.requests
    lost = counts.arrived - counts.completed
    missed = "; ".join(target.describe() for target in targets if not target.met)
    colour = "yellow" if run.warnings else "green"
    if run.measured.interrupted:
        headline = "Interrupted:" if run.record.interrupted else "The server went away:"
        detail = f"{counts.completed:,} of {counted(counts.arrived, 'request')} had completed."
    elif not counts.completed:
        headline, colour = "Nothing was served:", "red"
        detail = f"{counted(lost, 'request')} failed."
    elif run.overloaded:
        headline, colour = "Overloaded:", "red"
        detail = "the backlog kept growing." + f" SLO missed: {missed}." * bool(missed)
    elif missed:
        headline, detail, colour = "SLO missed:", f"{missed}.", "red"
    elif targets:
        headline, detail = "SLO met:", f"{'; '.join(target.describe() for target in targets)}."
    else:
        headline = "Measured:"
        detail = f"P99 TTFT is {figure(whole.ttft_ms.p99)} ms. No SLO was given."
    if lost and counts.completed and not run.measured.interrupted:
        detail += f" {lost:,} of {counted(counts.arrived, 'request')} failed."
        colour = "red"
    return Text.assemble((headline, f"bold {colour}"), f" {detail}")


def _facts(run: Outcome) -> Text:
    whole = run.streams.whole
    counts, rates = whole.requests, whole.throughput
    requests = f"{counts.completed:,} completed"
    for word, reasons in (("rejected", whole.rejections), ("unfinished", whole.failures)):
        if reasons:
            requests += f", {sum(reasons.values()):,} {word} ({by_reason(reasons)})"
    throughput = (
        f"{figure(rates.requests_per_s)} req/s, {figure(rates.output_tokens_per_s)} output tokens/s"
    )
    if whole.slo.goodput_per_s is not None:
        throughput += f", {figure(whole.slo.goodput_per_s)} req/s within the SLO"
    tokens = f"{run.tokens.input:,} input, {run.tokens.output:,} output"
    if run.prefix_hit_rate is not None:
        tokens += f", {run.prefix_hit_rate:.1%} prefix hits"
    facts = {
        "Model": run.measured.served_model,
        "Requests": f"{requests} in {figure(run.duration_s)} s",
        "Tokens": tokens,
        "Throughput": throughput,
    }
    return Text("\n").join(
        Text.assemble((f"{label:<12}", "bold"), value) for label, value in facts.items()
    )
