"""A run as people read it: a verdict in plain words, then one table."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.report.cluster_view import replica_table, series_lines
from dryserve.report.encoders import shown_metrics
from dryserve.report.facts import fact_lines
from dryserve.report.headline import headline_lines
from dryserve.results.figures import figure
from dryserve.results.schema import Latency, Result, StreamResult, Trust
from dryserve.simulation import Run


def show(run: Run, console: Console) -> None:
    result = run.result
    for line in headline_lines(run):
        console.print(line)
    console.print()
    console.print(fact_lines(run))
    console.print()
    console.print(_latency_table(run))
    console.print()
    if len(result.replicas) > 1 or any(pool.keys.autoscaling for pool in run.pools):
        for part in (replica_table(result), series_lines(result, console)):
            console.print(part)
            console.print()
    show_doubts(result, console)


def show_doubts(result: Result, console: Console, notes: Sequence[str] = ()) -> None:
    console.print(_trust(result.trust), soft_wrap=True)
    show_notes("Warning: ", result.warnings, console, "yellow")
    show_notes("Note: ", notes, console)
    show_notes("Assumed: ", result.assumptions, console, "dim")


def show_notes(label: str, notes: Sequence[str], console: Console, style: str = "") -> None:
    if notes:
        console.print()
    for note in notes:
        console.print(Text(label + note, style), soft_wrap=True)


def _trust(trust: Trust) -> Text:
    seen = "; ".join(
        f"{'power' if metric == 'power' else metric.upper()} {error.median_pct:.0f}% "
        f"({error.p90_pct:.0f}%)"
        for metric, error in trust.errors.items()
    )
    if trust.level == "extrapolated":
        return Text.assemble(("Extrapolated: ", "bold yellow"), trust.reason)
    errors = f" Median (P90) error: {seen}." * bool(seen)
    return Text.assemble((f"{trust.level.capitalize()}: ", "bold"), trust.reason + errors)


def _latency_table(run: Run) -> Table:
    result = run.result
    statistics = Latency.__struct_fields__
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Completed requests, ms", overflow="fold")
    for statistic in statistics:
        table.add_column(statistic.replace("p", "P"), justify="right", no_wrap=True)
    missed = {(t.stream, t.metric, t.statistic) for t in run.verdict.targets if not t.met}

    groups: list[tuple[str, Result | StreamResult]] = [("", result)]
    if len(result.streams) > 1:
        groups += result.streams.items()
    for heading, group in groups:
        if heading:
            verdict = {None: "", True: " (SLO met)", False: " (SLO missed)"}[group.slo.met]
            table.add_row(Text(heading + verdict, "bold"))
        for metric in shown_metrics(run):
            latency = getattr(group, f"{metric}_ms")
            cells = (
                Text(figure(getattr(latency, s)), "red" * ((heading, metric, s) in missed))
                for s in statistics
            )
            table.add_row(("  " if heading else "") + metric.upper(), *cells)
    return table
