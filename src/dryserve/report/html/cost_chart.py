"""Cost against latency, with the frontier and the SLO."""

import math

from dryserve.report.html.axes import axis
from dryserve.report.html.colours import BLUE, GREEN, GREY, INK, RED
from dryserve.report.html.frontier import Option, frontier, latencies
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import Rule, plot, tint
from dryserve.report.html.traces import Dot, Spec, line, marks, short
from dryserve.results.figures import dollars

_WIDEST = 3  # Times the slowest that matters. Beyond it, points would crush the rest together.
_LOG_BEYOND = 6
_MOST_LABELS = 24
_HOLDS, _FAILS, _OFF_SCALE = "circle", "x", "triangle-right-open"


def cost_chart(title: str, unit: str, options: list[Option], chosen: Option | None) -> Chart:
    """`chosen` is one of `options`."""
    measure, values, limit = latencies(options)
    edge = _edge(options, values, limit)
    dots = [_dot(option, value, edge) for option, value in zip(options, values, strict=True)]
    # An overloaded run has no settled latency, and a lucky seed must not undercut the answer.
    fair = [
        (value, option.usd)
        for option, value in zip(options, values, strict=True)
        if not option.why_not or (limit and limit < value <= edge and not option.result.overloaded)
    ]
    steps = [Dot(value, usd, "") for value, usd in frontier(fair)]
    x = axis(measure, [limit, *(dot.x for dot in dots)], 2 * _LOG_BEYOND)
    y = axis(unit, [dot.y for dot in dots], _LOG_BEYOND) | {"tickprefix": "$"}
    if 0.01 <= min(option.usd for option in options) < 1:
        y["tickformat"] = ",.2f"
    rest = [(o, dot) for o, dot in zip(options, dots, strict=True) if o is not chosen]
    kinds = {
        kind: [dot for _, dot in rest if dot.symbol == kind]
        for kind in (_HOLDS, _FAILS, _OFF_SCALE)
    }
    traces = [
        line("Frontier", steps * (len(steps) > 1), GREY, shape="hv") | {"hoverinfo": "skip"},
        marks("Holds" if limit else "Keeps up", kinds[_HOLDS], BLUE),
        marks("Fails", kinds[_FAILS], RED, 7),
        marks("Off the scale", kinds[_OFF_SCALE], RED),
    ]
    labelled = [(dot, short(option.label)) for option, dot in rest if option.label]
    if chosen:
        star = dots[options.index(chosen)]._replace(symbol="star")
        name, colour = ("Closest", INK) if chosen.why_not else ("Cheapest", GREEN)
        traces.append(marks(name, [star], colour, 17))
        labelled.insert(0, (star, f"<b>{short(chosen.name)}</b>"))
    traces.append(_labels(labelled[:_MOST_LABELS]))
    rules = [Rule("x", limit, "SLO")] if limit else []
    shapes = [tint(x, limit, None, RED, 0.05)] if limit else []
    caption = "Lower is cheaper, and left is faster."
    if len(steps) > 1:
        caption += " None that holds beats the frontier on both."
    return Chart(title, plot(traces, x, y, rules, shapes=shapes), caption, "tall")


def _edge(options: list[Option], values: list[float], limit: float | None) -> float:
    """The latency at which all slower points are drawn: a little beyond the rest."""
    finite = [value for value in values if math.isfinite(value)]
    holding = [value for option, value in zip(options, values, strict=True) if not option.why_not]
    matters = max([*holding, limit or 0.0, min(finite, default=0.0)])
    return 1.2 * max([matters, *(value for value in finite if value <= _WIDEST * matters)]) or 1.0


def _dot(option: Option, latency: float, edge: float) -> Dot:
    state = option.why_not or "; ".join(target.describe() for target in option.targets)
    hover = f"{option.name}\n{dollars(option.usd)}\n{state}".strip()
    if latency > edge:
        return Dot(edge, option.usd, hover, _OFF_SCALE)
    return Dot(latency, option.usd, hover, _FAILS if option.why_not else _HOLDS)


def _labels(labelled: list[tuple[Dot, str]]) -> Spec:
    """draw.js moves each aside, or hides it; the first have the first choice."""
    return marks("", [dot for dot, _ in labelled], INK) | {
        "mode": "text",
        "text": [label for _, label in labelled],
        "textfont": {"size": 11},
        "hoverinfo": "skip",
    }
