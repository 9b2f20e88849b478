"""Each latency by percentile, on a scale that stretches the slow tail."""

import math

from dryserve.report.encoders import shown_metrics
from dryserve.report.html.axes import axis, named_axis
from dryserve.report.html.colours import BLUE, PALETTE, RED
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import limit_rules, plot
from dryserve.report.html.traces import Dot, Spec, line, marks
from dryserve.report.html.words import METRICS, duration
from dryserve.results.latency import Measures, by_stream
from dryserve.results.schema import Latency
from dryserve.results.slo import Target
from dryserve.simulation import Run

Curve = dict[float, float]  # A percentile, and its latency in ms.

_TICKS = (0, 50, 90, 99, 99.9)
_PERCENTS = (
    *(0, 1, 2, *range(5, 90, 5), *range(90, 98)),
    *(97.5, 98, 98.3, 98.6, 98.8, 99, 99.2, 99.4, 99.5, 99.6, 99.7, 99.8, 99.85, 99.9),
)


def distribution_charts(run: Run) -> list[Chart]:
    result = run.result
    streams = by_stream(run.requests)
    drawn = sorted(streams, key=lambda name: -result.streams[name].requests.completed)
    measures = {name: Measures(streams[name], []) for name in drawn[: len(PALETTE)]}
    caption = "Completed requests only. " * (result.requests.completed < result.requests.arrived)
    if len(measures) < len(streams):
        caption += f"The {len(measures)} largest of {len(streams):,} streams."
    charts = []
    for metric in shown_metrics(run):
        targets = [target for target in run.verdict.targets if target.metric == metric]
        whole: Latency = getattr(result, f"{metric}_ms")
        if whole.p50 is None or (metric == "itl" and not targets):
            continue
        curves = {
            name: _stored(result.streams[name].itl_ms) if metric == "itl" else curve(own, metric)
            for name, own in measures.items()
        }
        spread = f"half within {duration(whole.p50)}, 99% within {duration(whole.p99)}"
        title = f"{METRICS[metric]}{', all streams' * (len(streams) > 1)}: {spread}"
        charts.append(Chart(title, _figure(metric, curves, targets), caption))
    return charts


def curve(measures: Measures, metric: str) -> Curve:
    samples = measures.latencies[metric]
    return {percent: samples.percentile_ms(percent) for percent in _PERCENTS if samples.count}


def _stored(latency: Latency) -> Curve:
    """A run keeps no single gaps between tokens, only these."""
    known = {50.0: latency.p50, 90.0: latency.p90, 95.0: latency.p95, 99.0: latency.p99}
    return {percent: ms for percent, ms in known.items() if ms is not None}


def _nines(percent: float) -> float:
    return round(-math.log10(1 - percent / 100), 4)


def _figure(metric: str, curves: dict[str, Curve], targets: list[Target]) -> Spec:
    traces = []
    for (name, points), colour in zip(curves.items(), PALETTE, strict=False):
        dots = [
            Dot(_nines(percent), ms, f"{name}\nP{percent:g}: {duration(ms)}")
            for percent, ms in points.items()
        ]
        traces.append(line(name, dots, colour) if len(curves) > 1 else line("", dots, BLUE))
    corners = [
        Dot(_nines(float(target.statistic[1:])), target.limit_ms, target.describe(), "diamond")
        for target in targets
        if target.statistic != "mean"
    ]
    heights = [ms for points in curves.values() for ms in points.values()]
    return plot(
        [*traces, marks("", corners, RED)],
        named_axis("Percentile", {_nines(percent): f"P{percent}" for percent in _TICKS}, 0.15),
        axis(f"{metric.upper()}, ms", heights + [target.limit_ms for target in targets]),
        limit_rules(targets),
    )
