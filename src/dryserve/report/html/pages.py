"""Each answer as one self-contained page, with the verdict first."""

from msgspec.structs import replace

from dryserve.planning.answers import BreakEven, Capacity, Plan, Sweep, Tuning
from dryserve.report import findings, sweep_findings
from dryserve.report.break_even_bands import rate_text
from dryserve.report.break_even_findings import break_even_headline, held_to
from dryserve.report.headline import headline_lines, run_verdict
from dryserve.report.html.break_even_sections import break_even_sections
from dryserve.report.html.brief import brief
from dryserve.report.html.load_curve import load_charts
from dryserve.report.html.parts import Page, Section
from dryserve.report.html.plan_sections import plan_sections, plan_tiles
from dryserve.report.html.render import render
from dryserve.report.html.run_sections import (
    closing_sections,
    latency_tiles,
    run_sections,
    run_tiles,
)
from dryserve.report.html.sweep_charts import metric_sections
from dryserve.report.html.sweep_rows import sweep_cost_charts, sweep_table, warning_tables
from dryserve.report.html.tuning_sections import tuning_sections
from dryserve.simulation import Run

# A candidate's notes on these go to the top. The others are about its commands.
_FOR_THE_BUYER = ("quality", "price")


def simulate_page(run: Run) -> str:
    result = run.result
    page = Page(
        command="simulate",
        verdict=run_verdict(run),
        summary=[*(line.plain for line in headline_lines(run)[1:]), *brief(run)],
        tiles=run_tiles(result, run.verdict.targets),
        warnings=result.warnings,
        sections=[*run_sections(run), *closing_sections([result], [])],
    )
    return render(page)


def capacity_page(capacity: Capacity, run: Run | None) -> str:
    """`run` is the one at that rate, if any load holds."""
    result, targets = capacity.result, capacity.targets
    load = Section(
        "Latency against load",
        charts=load_charts(capacity),
        facts=findings.capacity_findings(capacity),
    )
    page = Page(
        command="capacity",
        verdict=findings.capacity_headline(capacity),
        summary=brief(run, capacity.scenario),
        tiles=run_tiles(result, targets) if result else latency_tiles(None, targets),
        warnings=result.warnings if result else [],
        sections=[
            load,
            *run_sections(run, "at capacity"),
            *closing_sections([result] if result else [], capacity.notes),
        ],
    )
    return render(page)


def plan_page(plan: Plan, run: Run | None) -> str:
    """`run` is that of the best candidate or, if nothing holds, of the closest."""
    shown = plan.best or plan.closest
    results = [shown.result] if shown else []
    notes = shown.notes if shown else []
    caveats = [note for note in notes if any(word in note for word in _FOR_THE_BUYER)]
    rates = plan.break_even.rates if plan.break_even else None
    page = Page(
        command="plan",
        verdict=findings.plan_headline(plan),
        summary=brief(run, shown.scenario if shown else None, names_server=False, rates=rates),
        tiles=plan_tiles(plan),
        warnings=caveats + [warning for result in results for warning in result.warnings],
        sections=[
            *plan_sections(plan, [note for note in notes if note not in caveats]),
            *run_sections(run, "of the cheapest" if plan.best else "of the closest"),
            *closing_sections(results, plan.notes),
        ],
    )
    if plan.break_even:
        page = _with_break_even(page, plan.break_even, held_to(plan))
    return render(page)


def _with_break_even(page: Page, answer: BreakEven, slo: str) -> Page:
    """The range comes first, and the plan at one rate under a heading of its own."""
    lead, rest, _ = page.verdict
    title = f"The plan at {rate_text(answer.planned_rate)} req/s"
    at_one_rate = Section(title, facts={lead: rest})
    if page.tiles:
        at_one_rate = Section(title, lead + rest, tiles=page.tiles)
    return replace(
        page,
        verdict=break_even_headline(answer),
        summary=page.summary + [slo] * bool(slo),
        tiles=[],
        warnings=[],
        sections=[
            *break_even_sections(answer),
            replace(at_one_rate, notes=page.warnings),
            *page.sections,
        ],
    )


def sweep_page(sweep: Sweep) -> str:
    results = [row.result for row in sweep.rows if row.result]
    shared = sweep_findings.shared_warnings(sweep)
    page = Page(
        command="sweep",
        verdict=sweep_findings.sweep_headline(sweep),
        summary=[f"Each point is one setting of {', '.join(sweep.keys)}{_for(sweep.model)}."],
        warnings=shared,
        sections=[
            Section("Cost against latency", charts=sweep_cost_charts(sweep)),
            *metric_sections(sweep),
            Section("Every point", tables=[sweep_table(sweep)] if sweep.rows else []),
            Section("Warnings", tables=warning_tables(sweep, shared)),
            *closing_sections(results, sweep.notes),
        ],
    )
    return render(page)


def tuning_page(tuning: Tuning) -> str:
    result = tuning.result
    aim = f"{'highest' if tuning.maximise else 'lowest'} {tuning.metric}"
    ranges = (f"{key} from {low:,g} to {high:,g}" for key, (low, high) in tuning.ranges.items())
    page = Page(
        command="sweep",
        verdict=sweep_findings.tuning_headline(tuning),
        summary=[f"A search for the {aim}, over {' and '.join(ranges)}{_for(tuning.model)}."],
        warnings=result.warnings if result else [],
        sections=[
            *tuning_sections(tuning),
            *closing_sections([result] if result else [], tuning.notes),
        ],
    )
    return render(page)


def _for(model: str | None) -> str:
    return f", for {model}" if model else ""
