"""A sweep's metrics against the keys that vary."""

import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

from dryserve.planning.answers import Row, Sweep
from dryserve.report.findings import as_text
from dryserve.report.html.axes import axis, named_axis
from dryserve.report.html.colours import BLUE, GREY, PALETTE
from dryserve.report.html.parts import Chart, Section
from dryserve.report.html.plot import limit_rules, plot
from dryserve.report.html.sweep_rows import Metric, metrics
from dryserve.report.html.traces import Dot, Spec, line, marks
from dryserve.report.sweep_findings import fault_of, row_name


class Scale(NamedTuple):
    """Where each value of a key lies along the axis."""

    key: str
    places: dict[str, float]
    is_numeric: bool

    def place(self, row: Row) -> float:
        return self.places[as_text(row.values[self.key])]

    def axis(self) -> Spec:
        if not self.is_numeric:
            names = {place: name for name, place in self.places.items()}
            return named_axis(self.key, names, longest=20)  # These charts are half a page wide.
        return axis(self.key, self.places.values(), log_beyond=20)


def scale(key: str, rows: list[Row]) -> Scale:
    names = list(dict.fromkeys(as_text(row.values[key]) for row in rows))
    try:
        numbers = {name: float(name) for name in names}
    except ValueError:
        numbers = {}
    if numbers and all(map(math.isfinite, numbers.values())):
        return Scale(key, numbers, True)
    return Scale(key, {name: index for index, name in enumerate(names)}, False)


def metric_sections(sweep: Sweep) -> list[Section]:
    """A line for each setting of the other keys. If those are too many, each key in turn."""
    rows = [row for row in sweep.rows if row.result]
    if not rows or not sweep.keys:
        return []
    scales = [scale(key, rows) for key in sweep.keys]
    along = max(scales, key=lambda own: (len(own.places) > 1 and own.is_numeric, len(own.places)))
    others = [own.key for own in scales if own is not along and len(own.places) > 1]
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row_name(row, others), []).append(row)
    text = "Hollow points miss the SLO or do not keep up. " * any(map(fault_of, rows))
    if len(groups) <= len(PALETTE):
        return [_section(along, rows, text, lambda own, metric: _lines(own, metric, groups))]
    text += "The line is the median over the other keys."
    return [
        _section(own, rows, text, lambda own, metric: _spread(own, metric, rows))
        for own in scales
        if len(own.places) > 1
    ]


def _section(
    along: Scale, rows: list[Row], text: str, draw: Callable[[Scale, Metric], list[Spec]]
) -> Section:
    charts = []
    for metric in metrics(rows):
        values = [value for row in rows if (value := metric.read(row)) is not None]
        if not values:
            continue
        rules = limit_rules(filter(None, map(metric.target, rows)))[:3]
        y = axis(metric.heading, values + [rule.value for rule in rules])
        low, high = metric.write(min(values)), metric.write(max(values))
        span = f"stays at {low}" if low == high else f"ranges from {low} to {high}"
        charts.append(
            Chart(f"{metric.name} {span}", plot(draw(along, metric), along.axis(), y, rules))
        )
    return Section(f"Against {along.key}", text, charts)


def _dots(along: Scale, metric: Metric, rows: list[Row]) -> list[Dot]:
    dots = []
    for row in sorted(rows, key=along.place):
        value, fault = metric.read(row), fault_of(row)
        hover = f"{row_name(row, list(row.values))}\n{metric.write(value)}\n{fault or ''}".strip()
        dots.append(Dot(along.place(row), value, hover, "circle-open" if fault else "circle"))
    return dots


def _lines(along: Scale, metric: Metric, groups: dict[str, list[Row]]) -> list[Spec]:
    """Names have no order, so no line joins them; their points stand side by side."""
    traces = []
    for index, (name, rows) in enumerate(groups.items()):
        dots = _dots(along, metric, rows)
        if along.is_numeric:
            traces.append(line(name, dots, PALETTE[index], dotted=True))
        else:
            shift = 0.08 * (index - (len(groups) - 1) / 2)
            traces.append(marks(name, [d._replace(x=d.x + shift) for d in dots], PALETTE[index]))
    return traces


def _spread(along: Scale, metric: Metric, rows: list[Row]) -> list[Spec]:
    dots = _dots(along, metric, rows)
    heights: dict[float, list[float]] = {}
    for dot in dots:
        if dot.y is not None:
            heights.setdefault(dot.x, []).append(dot.y)
    medians = {x: statistics.median(ys) for x, ys in heights.items()}
    middle = [Dot(x, y, f"Median: {metric.write(y)}") for x, y in medians.items()]
    return [marks("", dots, GREY, 6), line("", middle, BLUE)]
