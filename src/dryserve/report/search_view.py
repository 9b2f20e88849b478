"""A plan and a capacity in the terminal."""

from collections.abc import Callable, Iterable
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.planning.answers import Capacity, Plan
from dryserve.report import findings, host_findings
from dryserve.report.facts import fact_lines
from dryserve.report.shares import USE_HEADINGS, use_cells, wait_share
from dryserve.report.terminal import show_doubts, show_notes
from dryserve.report.tokens import usd_per_million, usual_metrics
from dryserve.results.figures import dollars, figure
from dryserve.results.slo import Target
from dryserve.simulation import Run

WAIT_HEADING = "GPU waits\nfor host"
_LABEL_WIDTH = 13
_MOST_REASONS = 6
_MOST_DEVICES = 10


def show_plan(plan: Plan, console: Console) -> None:
    show_verdict(findings.plan_headline(plan), findings.plan_findings(plan), console)
    best = plan.best
    if plan.remedies:
        _show_remedies(plan, console)
    if len(plan.candidates) > 1:
        console.print()
        console.print(with_use_if_it_fits(partial(_device_table, plan), console))
    reasons = findings.devices_by_reason(plan.ruled_out)
    if len(reasons) > _MOST_REASONS:
        console.print(f"\n{len(plan.ruled_out)} devices are ruled out. --html and --json say why.")
    elif plan.ruled_out:
        console.print("\nRuled out", style="bold")
        for reason, devices in reasons.items():
            console.print(Text(f"{devices}: {reason}"), soft_wrap=True)
    if best is None:
        show_notes("Note: ", plan.notes, console)
        return
    for heading, command in (findings.starts(best) | {"Check it": best.bench_command}).items():
        if command:  # Hardware that is not built has no server to start.
            console.print(f"\n{heading}", style="bold")
            console.print(Text(command), soft_wrap=True)
    console.print()
    show_doubts(best.result, console, best.notes + plan.notes)


def _show_remedies(plan: Plan, console: Console) -> None:
    console.print(f"\n{host_findings.remedies_title(plan)}", style="bold")
    table = new_table("Remedy", [])
    table.columns[0].no_wrap = True
    table.add_column("Its cheapest", overflow="fold")
    for heading in ("$ an\nhour", "Of that,\nhosts", WAIT_HEADING):
        table.add_column(heading, justify="right", no_wrap=True)
    for remedy in plan.remedies:
        if one := remedy.candidate:
            costs = (one.usd_per_hour, host_findings.host_usd_per_hour(one))
            table.add_row(
                host_findings.REMEDY_TITLES[remedy.name],
                Text(one.label + f", {host_findings.NOT_FOR_SALE}" * one.on_blink),
                *(dollars(cost).lstrip("$") for cost in costs),
                wait_share(one.result),
            )
    if table.rows:
        console.print(table)
    for remedy in plan.remedies:
        if remedy.why_not:
            title = host_findings.REMEDY_TITLES[remedy.name]
            console.print(Text(f"{title}: out. {remedy.why_not}"), soft_wrap=True)


def show_capacity(capacity: Capacity, run: Run | None, console: Console) -> None:
    show_verdict(
        findings.capacity_headline(capacity), findings.capacity_findings(capacity), console
    )
    if run is None:
        show_notes("Note: ", capacity.notes, console)
        return
    metric = usual_metrics([run.result])[0]
    names = [target.name for target in capacity.targets] or [f"P99 {metric.upper()}"]
    table = new_table("req/s", [f"{name}, ms" for name in names])
    table.add_column("Holds")
    for point in capacity.curve:
        cells = target_cells(point.targets) or [Text(figure(point.latency_ms[f"{metric}_p99"]))]
        table.add_row(figure(point.rate), *cells, "no" if point.why_not else "yes")
    for part in (table, fact_lines(run)):
        console.print()
        console.print(part)
    console.print()
    show_doubts(run.result, console, capacity.notes)


def show_verdict(headline: findings.Headline, lines: findings.Findings, console: Console) -> None:
    lead = (headline.lead, f"bold {headline.colour}")
    console.print(Text.assemble(lead, headline.rest), soft_wrap=True)
    if lines:
        grid = Table.grid(padding=(0, 1))
        grid.add_column(style="bold", min_width=_LABEL_WIDTH, no_wrap=True)
        grid.add_column(overflow="fold")
        for label, text in lines.items():
            grid.add_row(label, Text(text))
        console.print()
        console.print(grid)


def new_table(first: str, numbers: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 0, 0, 1))
    table.add_column(Text(first), overflow="fold")
    for heading in numbers:
        table.add_column(Text(heading), justify="right", overflow="fold")
    return table


def with_use_if_it_fits(build: Callable[[bool], Table], console: Console) -> Table:
    """Utilisation is left out rather than fold the other columns."""
    table = build(True)
    width = console.measure(table, options=console.options.update_width(2 * console.width)).maximum
    return table if width <= console.width else build(False)


def target_cells(targets: list[Target]) -> list[Text]:
    return [Text(figure(target.reached_ms), "" if target.met else "red") for target in targets]


def _device_table(plan: Plan, with_use: bool) -> Table:
    targets = [f"{target.name},\nms" for target in plan.candidates[0].targets]
    headings = ["$ an\nhour", "$ per M\ntokens", *targets, *USE_HEADINGS * with_use]
    table = new_table("The best of each device", headings)
    # Whether a CPU or a GPU would do is asked even where it is far down the list.
    firsts = {bool(one.gpus): one for one in reversed(plan.candidates)}.values()
    shown = [one for n, one in enumerate(plan.candidates) if n < _MOST_DEVICES or one in firsts]
    if dearer := len(plan.candidates) - len(shown):
        table.caption = f"--html and --json have {dearer} more."
        table.caption_justify, table.caption_style = "left", "none"
    for one in shown:
        costs = (dollars(cost) for cost in (one.usd_per_hour, usd_per_million(one.result)))
        label = Text(findings.short_label(one.label))
        use = use_cells(one.result) * with_use
        table.add_row(label, *(c.lstrip("$") for c in costs), *target_cells(one.targets), *use)
    return table
