"""Latency against load, with the SLO and the capacity marked."""

import math

from dryserve.planning.answers import Capacity, Load
from dryserve.report.html.axes import axis
from dryserve.report.html.colours import BLUE, GREEN, INK, RED, SKY
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import Rule, limit_rules, plot
from dryserve.report.html.traces import Dot, line, marks
from dryserve.report.html.words import amount, duration, sentence
from dryserve.report.tokens import usual_metrics
from dryserve.results.figures import figure
from dryserve.results.slo import Target

_TALLEST = 3  # Times the limit, or the slowest that holds. Overload would flatten the rest.
_MOST_CHARTS = 6


def load_charts(capacity: Capacity, *, is_planned: bool = False) -> list[Chart]:
    """One for each target. With none, the usual P99s. A plan marks its own load too."""
    curve = sorted(capacity.curve, key=lambda load: load.scale)
    targets = {target.name: target for load in curve for target in load.targets}
    shown = list(targets.values())[:_MOST_CHARTS]
    usual = usual_metrics([capacity.result])
    shown = shown or [Target(metric, "p99", math.inf, 0.0) for metric in usual]
    return [
        _chart(capacity, curve, target, is_planned)
        for target in shown
        if any(_reached(load, target) is not None for load in curve)
    ]


def _reached(load: Load, target: Target) -> float | None:
    if not load.targets:
        return load.latency_ms.get(f"{target.metric}_{target.statistic}")
    return next((own.reached_ms for own in load.targets if own.name == target.name), None)


def _chart(capacity: Capacity, curve: list[Load], target: Target, is_planned: bool) -> Chart:
    limits = [target] if math.isfinite(target.limit_ms) else []
    points = [(load, ms) for load in curve if (ms := _reached(load, target)) is not None]
    fastest_ms = min((ms for _, ms in points if math.isfinite(ms)), default=0.0)
    matter = [ms for load, ms in points if not load.why_not] + [t.limit_ms for t in limits]
    top_ms = _TALLEST * max([*matter, fastest_ms]) or 1.0
    # A closed loop's rate stalls as clients are added, so it is drawn against those.
    clients = capacity.concurrency and capacity.concurrency / capacity.scale
    unit = "clients" if clients else "req/s"

    def dot(load: Load, ms: float) -> Dot:
        x = round(load.scale * clients) if clients else load.rate
        hover = f"{duration(ms)} at {amount(x)} {unit}\n{sentence(load.why_not or 'it holds')}"
        return Dot(x, min(ms, top_ms), hover, "triangle-up-open" if ms > top_ms else "circle")

    dots = [dot(load, ms) for load, ms in points]
    failing = [d for d, (load, _) in zip(dots, points, strict=True) if load.why_not]
    medians = [
        dot(load, ms)
        for load in curve
        if not target.stream and target.statistic != "p50"
        if (ms := load.latency_ms.get(f"{target.metric}_p50")) is not None and ms <= top_ms
    ]
    rules = limit_rules(limits) + _load_rules(capacity, is_planned)
    traces = [
        line("P50", medians, SKY),
        line(target.name, _joined(dots), BLUE),
        marks("", [d for d in dots if d not in failing], BLUE, 6),
        marks("Fails", [d._replace(symbol="x") for d in failing if d.symbol == "circle"], RED, 7),
        marks("Off the scale", [d for d in failing if d.symbol != "circle"], RED),
    ]
    widths = [0, *(d.x for d in dots), *(rule.value for rule in rules if rule.on == "x")]
    heights = [0, *(d.y for d in dots), *(1.15 * t.limit_ms for t in limits)]
    x = axis("Clients" if clients else "Load, requests a second", widths)
    y = axis(f"{target.metric.upper()}, ms", heights)
    title = _title(target, [(d.x, ms) for d, (_, ms) in zip(dots, points, strict=True)], unit)
    return Chart(sentence(title), plot(traces, x, y, rules), size="tall")


def _joined(dots: list[Dot]) -> list[Dot]:
    """A line along the top of the scale would look as if the latency levelled off."""
    last = max((i for i, dot in enumerate(dots) if dot.symbol == "circle"), default=-1)
    return [dot._replace(symbol="circle") for dot in dots[: last + 2]]


def _load_rules(capacity: Capacity, is_planned: bool) -> list[Rule]:
    most = capacity.concurrency or capacity.rate
    if not most:
        return []
    planned = [Rule("x", most / capacity.scale, "Planned load", INK)] * is_planned
    return [Rule("x", most, f"Capacity {figure(most)}", GREEN), *planned]


def _title(target: Target, points: list[tuple[float, float]], unit: str) -> str:
    if math.isinf(target.limit_ms):
        return f"{target.name} rises from {duration(points[0][1])} to {duration(points[-1][1])}"
    limit = f"{target.limit_ms:,g} ms"
    first = next((i for i, (_, ms) in enumerate(points) if ms > target.limit_ms), None)
    if first is None:
        return f"{target.name} stays within {limit} at every load tried"
    if first == 0:
        return f"{target.name} is over {limit} even at {amount(points[0][0])} {unit}"
    between = f"{amount(points[first - 1][0])} and {amount(points[first][0])}"
    return f"{target.name} passes {limit} between {between} {unit}"
