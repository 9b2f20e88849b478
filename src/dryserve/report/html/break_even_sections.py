"""What the page of a plan has for a range of rates."""

from dryserve.planning.answers import BreakEven, Curve
from dryserve.report import break_even_findings as words
from dryserve.report.break_even_bands import hardware_bands_of, rate_text
from dryserve.report.html.break_even_charts import break_even_charts
from dryserve.report.html.parts import Cell, Section, Table, cells
from dryserve.results.figures import dollars


def break_even_sections(answer: BreakEven) -> list[Section]:
    if not answer.cheapest:
        return []
    by_token, by_hour = break_even_charts(answer)
    return [
        Section("Cost against load", charts=[by_token]),
        Section(
            "The cheapest at each load",
            facts=words.break_even_findings(answer),
            tables=[_band_table(answer)],
        ),
        Section("The bill against load", charts=[by_hour]),
        Section(
            f"A million {answer.tokens} tokens on each device",
            "With the cost of an hour below. The cheapest at each rate is starred.",
            tables=[_cost_table(answer)],
        ),
    ]


def _band_table(answer: BreakEven) -> Table:
    rows = [
        cells(
            band.rates,
            band.deployments,
            band.usd_per_hour,
            band.usd_per_million_tokens,
            band.capacity_used,
            band.idle_share,
        )
        for band in hardware_bands_of(answer)
    ]
    headings = [
        "Requests a second",
        "The cheapest",
        "An hour",
        "A million tokens",
        "Capacity used",
        "Bill spent idle",
    ]
    return Table(headings, rows, range(2, len(headings)))


def _cost_table(answer: BreakEven) -> Table:
    curves = words.ranked_curves(answer)
    return Table(
        ["Requests a second", *map(rate_text, answer.rates)],
        [_row(answer, curve) for curve in curves],
        range(1, 1 + len(answer.rates)),
        "A dash is where nothing holds, or only at over four times the cheapest's cost."
        * any(curve.gaps for curve in curves),
    )


def _row(answer: BreakEven, curve: Curve) -> list[Cell]:
    wins = {point.rate for point in answer.cheapest if point.device == curve.device}
    found = {
        point.rate: Cell(
            "*" * (point.rate in wins) + dollars(point.usd_per_million_tokens),
            "good" if point.rate in wins else "",
            dollars(point.usd_per_hour),
        )
        for point in curve.points
    }
    name = Cell(curve.device, detail=words.KINDS[curve.kind])
    return [name, *(found.get(rate, Cell("-", "muted")) for rate in answer.rates)]
