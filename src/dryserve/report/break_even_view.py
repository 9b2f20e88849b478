"""A range of rates in the terminal, and the plan at one of them below it."""

from functools import partial

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.planning.answers import BreakEven, Curve, Plan
from dryserve.report import break_even_findings as words
from dryserve.report.break_even_bands import hardware_bands_of, rate_text
from dryserve.report.search_view import new_table, show_plan, show_verdict, with_use_if_it_fits
from dryserve.report.shares import USE_HEADINGS
from dryserve.results.figures import counted, figure

_MOST_RATES = 6  # Columns, which then fit a terminal of 80.
_MOST_DEVICES = 8


def show_any_plan(plan: Plan, console: Console) -> None:
    if plan.break_even:
        _show_break_even(plan.break_even, words.held_to(plan), console)
    show_plan(plan, console)


def _show_break_even(answer: BreakEven, held_to: str, console: Console) -> None:
    headline = words.break_even_headline(answer)
    headline = headline._replace(rest=f"{headline.rest} {held_to}".rstrip())
    show_verdict(headline, words.break_even_findings(answer), console)
    if answer.cheapest:
        console.print()
        console.print(with_use_if_it_fits(partial(_band_table, answer), console))
        _show_costs(answer, console)
    console.print(f"\nThe plan at {rate_text(answer.planned_rate)} req/s", style="bold")


def _band_table(answer: BreakEven, with_capacity: bool) -> Table:
    """The idle share is kept at any width, since it is why a small machine wins."""
    table = new_table("req/s", [])
    table.columns[0].no_wrap = True
    table.add_column("The cheapest", overflow="fold")
    capacity, idle = USE_HEADINGS
    for heading in ("$ an\nhour", "$ per M\ntokens", *[capacity] * with_capacity, idle):
        table.add_column(heading, justify="right", no_wrap=True)
    for band in hardware_bands_of(answer):
        costs = (cost.replace("$", "") for cost in (band.usd_per_hour, band.usd_per_million_tokens))
        use = [*[band.capacity_used] * with_capacity, band.idle_share]
        table.add_row(band.rates, Text(band.deployments), *costs, *use)
    return table


def _show_costs(answer: BreakEven, console: Console) -> None:
    curves = _shown(answer)
    console.print(f"\nDollars per million {answer.tokens} tokens", style="bold")
    console.print(_cost_table(answer, curves))
    legend = ["* is the cheapest."] * (len(answer.curves) > 1)
    legend += ["- is too dear or does not hold."] * any(curve.gaps for curve in curves)
    left_out = {
        "more device": len(words.ranked_curves(answer)) - len(curves),
        "more rate": len(answer.rates) - _MOST_RATES,
    }
    if more := [counted(count, noun) for noun, count in left_out.items() if count > 0]:
        legend.append(f"--html and --json have {' and '.join(more)}.")
    if legend:
        console.print(" ".join(legend))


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
    table = new_table("At req/s", map(rate_text, rates))
    for curve in curves:
        costs = {point.rate: point.usd_per_million_tokens for point in curve.points}
        cells = (
            Text(f"*{figure(costs.get(rate))}", "bold green")
            if winners.get(rate) == curve.device and len(answer.curves) > 1
            else Text(figure(costs.get(rate)))
            for rate in rates
        )
        table.add_row(Text(curve.device), *cells)
    return table
