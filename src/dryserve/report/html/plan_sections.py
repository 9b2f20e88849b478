"""What only the page of a plan has."""

from msgspec.structs import replace

from dryserve.planning.answers import Candidate, Plan
from dryserve.planning.remedies import BLINK
from dryserve.report.findings import (
    devices_by_reason,
    plan_findings,
    price_source,
    settings,
    starts,
    total_label,
    unit,
    unit_price,
)
from dryserve.report.host_findings import host_extra, host_usd_per_hour
from dryserve.report.html.cost_chart import cost_chart
from dryserve.report.html.frontier import Option
from dryserve.report.html.load_curve import load_charts
from dryserve.report.html.parts import Cell, Chart, Section, Table, Tile, cells
from dryserve.report.html.remedy_section import remedy_section
from dryserve.report.html.run_tables import USE_HEADING, latency_cell, use_cell
from dryserve.report.html.words import sentence, trust_line
from dryserve.report.tokens import counted_in, main_p99, usd_per_million
from dryserve.results.figures import counted, dollars, figure

_IN_TILES = ("Cost", "Price")


def plan_tiles(plan: Plan) -> list[Tile]:
    best = plan.best
    if best is None:
        return []
    count = best.gpus or best.replicas
    each = f"{counted(count, unit(best))} at {dollars(unit_price(best))} each"
    if len({side.device for side in best.sides}) > 1:
        each = total_label(best)
    if host_usd := host_usd_per_hour(best):
        each += f", {dollars(host_usd)} for {host_extra(best)}"
    tokens = counted_in([best.result])
    tiles = [
        Tile("An hour", dollars(best.usd_per_hour), each),
        Tile("A month", dollars(best.usd_per_month), f"price: {price_source(best)}"),
        Tile(f"A million {tokens} tokens", dollars(usd_per_million(best.result)), "at this load"),
    ]
    if plan.headroom is not None:
        tiles.append(Tile("Headroom", f"{plan.headroom:,.0%}", "more load still holds"))
    if slower := plan.slower_steps:
        label = f"If steps are {slower.slowdown - 1:.0%} slower"
        remedy = "more replicas would not help"
        if slower.replicas:
            remedy = f"{slower.replicas:,} replicas hold, at {dollars(slower.usd_per_hour)} an hour"
        fails = Tile(label, "Fails", remedy, "bad")
        tiles.append(
            Tile(label, "Holds", f"with no more {unit(best)}s", "good")
            if slower.survives
            else fails
        )
    return tiles


def plan_sections(plan: Plan, command_notes: list[str]) -> list[Section]:
    findings = {key: text for key, text in plan_findings(plan).items() if key not in _IN_TILES}
    searched = f"{counted(plan.options, 'option')} searched, in {counted(plan.runs, 'run')}."
    tables = [_candidate_table(plan.candidates)] if plan.candidates else []
    if plan.ruled_out:
        tables.append(_ruled_out_table(plan.ruled_out))
    loads = load_charts(plan.capacity, is_planned=True) if plan.capacity else []
    commands = {}
    if shown := plan.best or plan.closest:
        commands = starts(shown) | {"Measure it": shown.bench_command}
        commands = {heading: command for heading, command in commands.items() if command}
        findings["Trust"] = trust_line(shown.result.trust)
    return [
        remedy_section(plan),
        Section("Cost against latency", charts=_cost_charts(plan), facts=findings),
        Section("The best of each device" if plan.best else "Each device", searched, tables=tables),
        Section("Latency against load", charts=loads),
        Section(
            "Run it" if plan.best else "Try the closest", commands=commands, notes=command_notes
        ),
    ]


def _cost_charts(plan: Plan) -> list[Chart]:
    def option(candidate: Candidate) -> Option:
        return Option(
            candidate.label,
            candidate.usd_per_hour,
            candidate.result,
            candidate.targets,
            candidate.why_not,
            total_label(candidate) * (not candidate.why_not),
        )

    chosen = plan.best or plan.closest
    tried = [chosen, *plan.candidates, plan.next_cheaper, plan.one_replica_fewer, *plan.others]
    tried += [one.candidate for one in plan.remedies if one.name != BLINK]
    # The first of each is kept: a later one was run on fewer seeds.
    distinct: dict[str, Option] = {}
    for candidate in filter(None, tried):
        distinct.setdefault(f"{candidate.label} {settings(candidate)}", option(candidate))
    if not distinct:
        return []
    title = "Nothing that was tried holds, at any cost"
    if plan.best:
        does = "holds the SLO" if plan.best.targets else "keeps up"
        title = f"Nothing tried below {dollars(plan.best.usd_per_hour)} an hour {does}"
    options = list(distinct.values())
    chart = cost_chart(title, "Cost an hour", options, options[0] if chosen else None)
    counts = " Small labels count all replicas' devices." * any(
        option.label for option in options[1:]
    )
    return [replace(chart, caption=chart.caption + counts)]


def _candidate_table(candidates: list[Candidate]) -> Table:
    names = [target.name for target in candidates[0].targets]
    rows = []
    for candidate in candidates:
        latencies = [latency_cell(target.reached_ms, target) for target in candidate.targets]
        level = candidate.result.trust.level
        rows.append(
            [
                Cell(candidate.label, detail=settings(candidate)),
                Cell(dollars(candidate.usd_per_hour), detail=price_source(candidate)),
                Cell(dollars(candidate.usd_per_month)),
                Cell(dollars(usd_per_million(candidate.result))),
                use_cell(candidate.result),
                *(latencies or cells(figure(main_p99(candidate.result)[1]))),
                Cell(level, "muted" if level == "extrapolated" else ""),
            ]
        )
    figures = [
        "An hour",
        "A month",
        "A million tokens",
        USE_HEADING,
        *(f"{n}, ms" for n in names or [main_p99(candidates[0].result)[0]]),
    ]
    return Table(["Deployment", *figures, "Trust"], rows, range(1, 1 + len(figures)))


def _ruled_out_table(ruled_out: dict[str, str]) -> Table:
    rows = [cells(names, sentence(why)) for why, names in devices_by_reason(ruled_out).items()]
    return Table(["Ruled out", "Why"], rows)
