"""Each answer as one self-contained page, with the verdict first."""

from dryserve.planning.answers import Capacity, Plan, Sweep, Tuning
from dryserve.report import findings
from dryserve.report.headline import headline_lines, run_verdict
from dryserve.report.html.brief import brief
from dryserve.report.html.load_curve import load_charts
from dryserve.report.html.parts import Page, Section
from dryserve.report.html.plan_sections import plan_sections, plan_tiles
from dryserve.report.html.render import render
from dryserve.report.html.run_sections import closing_sections, run_sections, run_tiles
from dryserve.report.html.sweep_charts import metric_sections
from dryserve.report.html.sweep_rows import sweep_cost_charts, sweep_table
from dryserve.report.html.tuning_sections import tuning_sections
from dryserve.simulation import Run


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
    result = capacity.result
    load = Section(
        "Latency against load",
        charts=load_charts(capacity),
        facts=findings.capacity_findings(capacity),
    )
    page = Page(
        command="capacity",
        verdict=findings.capacity_headline(capacity),
        summary=brief(run, capacity.scenario),
        tiles=run_tiles(result, capacity.targets) if result else [],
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
    notes = [*plan.notes, *(shown.notes if shown else ())]
    # Whoever signs off the cost must see what it gives up.
    on_quality = list(dict.fromkeys(note for note in notes if "quality" in note))
    page = Page(
        command="plan",
        verdict=findings.plan_headline(plan),
        summary=brief(run, shown.scenario if shown else None),
        tiles=plan_tiles(plan),
        warnings=on_quality + (shown.result.warnings if shown else []),
        sections=[
            *plan_sections(plan),
            *run_sections(run, "of the cheapest" if plan.best else "of the closest"),
            *closing_sections(
                [shown.result] if shown else [], [note for note in notes if note not in on_quality]
            ),
        ],
    )
    return render(page)


def sweep_page(sweep: Sweep) -> str:
    page = Page(
        command="sweep",
        verdict=findings.sweep_headline(sweep),
        summary=[f"Each point is one setting of {', '.join(sweep.keys)}."] if sweep.keys else [],
        sections=[
            Section("Cost against latency", charts=sweep_cost_charts(sweep)),
            *metric_sections(sweep),
            Section("Every point", tables=[sweep_table(sweep)] if sweep.rows else []),
            *closing_sections([row.result for row in sweep.rows if row.result], []),
        ],
    )
    return render(page)


def tuning_page(tuning: Tuning) -> str:
    result = tuning.result
    aim = f"{'highest' if tuning.maximise else 'lowest'} {tuning.metric}"
    ranges = (f"{key} from {low:,g} to {high:,g}" for key, (low, high) in tuning.ranges.items())
    page = Page(
        command="sweep",
        verdict=findings.tuning_headline(tuning),
        summary=[f"A search for the {aim}, over {' and '.join(ranges)}."],
        warnings=result.warnings if result else [],
        sections=[
            *tuning_sections(tuning),
            *closing_sections([result] if result else [], tuning.notes),
        ],
    )
    return render(page)
