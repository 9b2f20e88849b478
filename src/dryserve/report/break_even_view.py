"""A range of rates in the terminal, and the plan at one of them below it."""

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.planning.answers import BreakEven, Curve, Plan
from dryserve.report import break_even_findings as words
from dryserve.report.search_view import new_table, show_plan, show_verdict
from dryserve.results.figures import counted, figure

_MOST_RATES = 6  # Columns, which then fit a terminal of 80.
_MOST_DEVICES = 8


def show_any_plan(plan: Plan, console: Console) -> None:
    if plan.break_even:
        _show_break_even(plan.break_even, console)
    show_plan(plan, console)


def _show_break_even(answer: BreakEven, console: Console) -> None:
    show_verdict(words.break_even_headline(answer), words.break_even_findings(answer), console)
    if answer.cheapest:
        console.print()
        console.print(_band_table(answer))
    curves = _shown(answer)
    if len(answer.curves) > 1 and curves:
        console.print(f"\nDollars per million {answer.tokens} tokens", style="bold")
        console.print(_cost_table(answer, curves))
        others = len(answer.curves) - len(curves)
        legend = "* is the cheapest." + " - is too dear or does not hold." * any(
            curve.gaps for curve in curves
        )
        console.print(
            legend + f" --html and --json have {counted(others, 'more device')}." * bool(others)
        )
    console.print(f"\nThe plan at {words.rate_text(answer.planned_rate)} req/s", style="bold")


def _band_table(answer: BreakEven) -> Table:
    table = new_table("req/s", [])
    table.columns[0].no_wrap = True
    table.add_column("The cheapest", overflow="fold")
    table.add_column("$ an hour", justify="right", no_wrap=True)
    table.add_column("$ per M tokens", justify="right", no_wrap=True)
    for band in words.bands_of(answer):
        costs = (band.usd_per_hour, band.usd_per_million_tokens)
        table.add_row(band.rates, Text(band.deployments), *(c.replace("$", "") for c in costs))
    return table


def _shown(answer: BreakEven) -> list[Curve]:
    """The first few, with the best of each kind of device among them."""
    curves = words.ranked_curves(answer)
    firsts = words.best_of_each_kind(answer)
    kept = sorted(curves, key=lambda curve: curve.device not in firsts)[:_MOST_DEVICES]
    return [curve for curve in curves if curve in kept]


def _cost_table(answer: BreakEven, curves: list[Curve]) -> Table:
    last = len(answer.rates) - 1
    rates = sorted({answer.rates[round(n * last / (_MOST_RATES - 1))] for n in range(_MOST_RATES)})
    winners = {point.rate: point.device for point in answer.cheapest}
    table = new_table("At req/s", map(words.rate_text, rates))
    for curve in curves:
        costs = {point.rate: point.usd_per_million_tokens for point in curve.points}
        cells = (
            Text(f"*{figure(costs.get(rate))}", "bold green")
            if winners.get(rate) == curve.device
            else Text(figure(costs.get(rate)))
            for rate in rates
        )
        table.add_row(Text(curve.device), *cells)
    return table
