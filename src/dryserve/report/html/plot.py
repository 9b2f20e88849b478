"""A whole Plotly figure: traces, axes, and labelled lines across them."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dryserve.report.html.colours import RED
from dryserve.report.html.traces import Spec, literal
from dryserve.report.html.words import statistic_name
from dryserve.results.slo import Target


class Rule(NamedTuple):
    """A labelled line across the chart, where the axis `on` has that value."""

    on: str
    value: float
    label: str
    colour: str = RED


def limit_rules(targets: Iterable[Target]) -> list[Rule]:
    """One for each limit, however many targets share it."""
    names = {target.limit_ms: statistic_name(target.statistic) for target in targets}
    return [Rule("y", ms, f"SLO: {name} within {ms:,g} ms") for ms, name in sorted(names.items())]


def plot(traces: list[Spec], x: Spec, y: Spec, rules: Sequence[Rule] = (), **layout: Any) -> Spec:
    traces = [trace for trace in traces if trace["x"]]
    axes = {"x": x, "y": y}
    notes = [_rule_label(rule, axes[rule.on], rules) for rule in rules]
    return {
        "data": traces,
        "layout": {
            **layout,
            "xaxis": x,
            "yaxis": y,
            "showlegend": any(trace["showlegend"] for trace in traces),
            "shapes": [*layout.get("shapes", ()), *map(_rule_shape, rules)],
            "annotations": notes,
        },
    }


def tint(x_axis: Spec, start: float, end: float | None, colour: str, opacity: float) -> Spec:
    """An upright band behind the traces. With no `end` it runs to the edge."""
    low, high = x_axis["range"]

    def share(value: float) -> float:
        return float((position(x_axis, value) - low) / (high - low))

    return {
        "type": "rect",
        "layer": "below",
        "fillcolor": colour,
        "opacity": opacity,
        "line": {"width": 0},
        "xref": "paper",
        "x0": share(start),
        "x1": 1 if end is None else share(end),
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }


def _rule_shape(rule: Rule) -> Spec:
    across = "y" if rule.on == "x" else "x"
    return {
        "type": "line",
        "line": {"color": rule.colour, "width": 1.5, "dash": "dash"},
        f"{rule.on}0": rule.value,
        f"{rule.on}1": rule.value,
        f"{across}ref": "paper",
        f"{across}0": 0,
        f"{across}1": 1,
    }


def _rule_label(rule: Rule, axis: Spec, rules: Sequence[Rule]) -> Spec:
    """Upright rules are labelled a line apart, since they may stand close together."""
    place: Spec = {"xref": "paper", "x": 0, "xanchor": "left", "yanchor": "bottom"}
    if rule.on == "x":
        row = [other for other in rules if other.on == "x"].index(rule)
        is_far_left = position(axis, rule.value) < 0.7 * axis["range"][0] + 0.3 * axis["range"][1]
        place = {"yref": "paper", "y": 1, "yanchor": "top", "yshift": -18 * row}
        place |= (
            {"xanchor": "left", "xshift": 2} if is_far_left else {"xanchor": "right", "xshift": -2}
        )
    return place | {
        rule.on: position(axis, rule.value),
        "text": literal(rule.label),
        "showarrow": False,
        "bgcolor": "rgba(255,255,255,0.75)",
        "font": {"color": rule.colour},
    }


def position(axis: Spec, value: float) -> float:
    """Annotations and ranges on a log axis are placed by the exponent."""
    return math.log10(value) if axis["type"] == "log" else value
