"""Cost against load: a line for each device, over bands that say which is the cheapest."""

import math
from collections.abc import Callable
from itertools import cycle

from msgspec.structs import replace

from dryserve.planning.answers import BreakEven, Curve, Point
from dryserve.report.break_even_bands import Band, bands_of, rate_text
from dryserve.report.break_even_findings import KINDS, best_of_each_kind
from dryserve.report.html.axes import axis
from dryserve.report.html.colours import (
    BLUE,
    BROWN,
    GREEN,
    GREY,
    INK,
    OLIVE,
    ORANGE,
    PINK,
    RED,
    SKY,
    VIOLET,
)
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import plot, position, tint
from dryserve.report.html.traces import Dot, Spec, line, marks
from dryserve.results.figures import dollars

Read = Callable[[Point], float | None]

_NAMED = (BLUE, ORANGE, GREEN, PINK, SKY, RED, INK, VIOLET, OLIVE)
_DASHES = {"gpu": "solid", "cpu": "dot", "pim": "dashdot"}
_LOG_BEYOND = 6
_MOST_TICKS = 14
_MARGIN = 0.12  # Decades.
_FINE_TICKS_WITHIN = 5  # Decades. The chart is tall enough for three ticks in each.


def break_even_charts(answer: BreakEven) -> list[Chart]:
    """By the token and by the hour, of an answer in which something holds."""
    first, last = answer.cheapest[0], answer.cheapest[-1]
    tokens = f"million {answer.tokens} tokens"
    return [
        Chart(
            f"At best, a {tokens} cost {dollars(first.usd_per_million_tokens)} at "
            f"{rate_text(first.rate)} req/s and {dollars(last.usd_per_million_tokens)} at "
            f"{rate_text(last.rate)}",
            _figure(answer, f"A {tokens}", lambda point: point.usd_per_million_tokens),
            "Each band has the colour of its cheapest device. Points are deployments that hold; "
            "the lines between them are only a guide.",
            "full",
        ),
        Chart(
            f"The least bill goes from {dollars(first.usd_per_hour)} to "
            f"{dollars(last.usd_per_hour)} an hour"
            if first.usd_per_hour < last.usd_per_hour
            else f"The least bill stays at {dollars(first.usd_per_hour)} an hour",
            _figure(answer, "An hour", lambda point: point.usd_per_hour),
            "A line is level while one deployment has room, and ends where the device is far "
            "dearer than the cheapest or does not hold.",
            "full",
        ),
    ]


def _figure(answer: BreakEven, unit: str, read: Read) -> Spec:
    bands = bands_of(answer)
    named = [*(band.device for band in bands), *best_of_each_kind(answer)]
    colours = dict(zip(dict.fromkeys(named), cycle(_NAMED)))
    curves = {curve.device: curve for curve in answer.curves}
    traces = [
        _others(
            kind, [c for c in answer.curves if c.kind == kind and c.device not in colours], read
        )
        for kind in KINDS
    ]
    for device, colour in colours.items():
        wins = [point for point in answer.cheapest if point.device == device]
        by_rate = {point.rate: point for point in [*curves[device].points, *wins]}
        by_rate = _after_giving_way(answer, device, list(by_rate.values())) | by_rate
        dots = _dots(list(by_rate.values()), curves[device], read)
        kind = curves[device].kind
        name = device if kind == "gpu" else f"{device} ({KINDS[kind]})"
        traces.append(line(name, dots, colour, dotted=True, dash=_DASHES[kind]))
        traces[-1]["marker"]["size"] = 4
    traces.append(marks("The cheapest changes", _changes(answer, read), INK, 9))
    x = axis("Load, requests a second", answer.rates, 1)
    x["range"] = [position(x, rate) for rate in (answer.rates[0], answer.rates[-1])]
    x["tickvals"] = answer.rates[:: math.ceil(len(answer.rates) / _MOST_TICKS)]
    y = axis(unit, [cost for trace in traces for cost in trace["y"]], _LOG_BEYOND)
    if y["type"] == "log":  # Its usual margins are a share of its span, which is wide here.
        heights = [position(y, cost) for trace in traces for cost in trace["y"] if cost]
        low, high = y["range"] = [min(heights) - _MARGIN, max(heights) + _MARGIN]
        if high - low < _FINE_TICKS_WITHIN:
            powers = range(math.floor(low), math.ceil(high))
            y["tickvals"] = [float(f"{step}e{power}") for power in powers for step in (1, 2, 5)]
    shapes = [
        tint(x, _edge(before, band), _edge(band, after), colours[band.device], 0.11)
        for before, band, after in zip([None, *bands], bands, [*bands[1:], None], strict=False)
    ]
    return plot(traces, x, y | {"tickprefix": "$"}, shapes=shapes)


def _after_giving_way(answer: BreakEven, device: str, points: list[Point]) -> dict[float, Point]:
    """Its next deployment holds there too. A line straight to it would undercut the new winner."""
    stepped = {}
    for rate in (change.rate for change in answer.changes if change.from_device == device):
        later = min((p for p in points if p.rate > rate), key=lambda p: p.rate, default=None)
        if later and (usd := later.usd_per_million_tokens) is not None:
            stepped[rate] = replace(
                later, rate=rate, usd_per_million_tokens=usd * later.rate / rate
            )
    return stepped


def _others(kind: str, curves: list[Curve], read: Read) -> Spec:
    """The rest of a kind share a colour and a name, and tell their own on hover."""
    dots = [
        dot
        for curve in curves
        if curve.points
        for dot in [*_dots(curve.points, curve, read), Dot(curve.points[-1].rate, None, "")]
    ]
    trace = line(
        f"Other {KINDS[kind]}s",
        dots,
        GREY if kind == "gpu" else BROWN,
        dotted=True,
        dash=_DASHES[kind],
    )
    trace["line"]["width"], trace["marker"]["size"] = 1, 2
    return trace | {"opacity": 0.6}


def _dots(points: list[Point], curve: Curve, read: Read) -> list[Dot]:
    dots = [Dot(point.rate, read(point), _hover(point)) for point in points]
    return sorted([*dots, *(Dot(gap.rate, None, "") for gap in curve.gaps)], key=lambda d: d.x)


def _hover(point: Point) -> str:
    return (
        f"{point.label}\n{rate_text(point.rate)} req/s\n{dollars(point.usd_per_hour)} an hour, "
        f"{dollars(point.usd_per_million_tokens)} a million tokens"
    )


def _changes(answer: BreakEven, read: Read) -> list[Dot]:
    points = {point.rate: point for point in answer.cheapest}
    return [
        Dot(
            change.rate,
            read(points[change.rate]),
            f"{change.from_device} gives way above {rate_text(change.last_rate)} req/s, to\n"
            + _hover(points[change.rate]),
            "diamond-open",
        )
        for change in answer.changes
        if change.to_device
    ]


def _edge(lower: Band | None, upper: Band | None) -> float:
    """Midway between two bands, or the end of the only one."""
    ends = [band.points[index].rate for band, index in ((lower, -1), (upper, 0)) if band]
    return math.sqrt(ends[0] * ends[-1])
