"""Load, latency and the cluster's state through a run."""

from collections.abc import Sequence

from dryserve.report.encoders import shown_metrics
from dryserve.report.html.axes import axis, linear_axis
from dryserve.report.html.colours import BLUE, ORANGE, PINK, RED, SKY
from dryserve.report.html.parts import Chart
from dryserve.report.html.plot import Rule, limit_rules, plot
from dryserve.report.html.traces import Dot, line
from dryserve.report.html.words import METRICS, duration, statistic_name
from dryserve.results.figures import figure
from dryserve.results.latency import Measures
from dryserve.results.schema import Result
from dryserve.simulation import Run
from dryserve.workload.request import US_PER_S, Request

Lines = dict[str, tuple[str, Sequence[float | None]]]  # A name, its colour and its values.

_MOST_INTERVALS = 60
_REQUESTS_IN_INTERVAL = 25  # With fewer, a percentile is mostly chance.


def over_time_charts(run: Run) -> list[Chart]:
    interval_s, groups = by_arrival(run.requests)
    charts = []
    if len(groups) > 1:
        measures = [Measures(group, []) for group in groups]
        charts.append(_arrivals(run.result, interval_s, measures))
        charts += [
            _latency(run, metric, interval_s, measures)
            for metric in (shown_metrics(run) if run.model.pooling else ("ttft", "tpot"))
            if any(own.latencies[metric].count for own in measures)
        ]
    return charts + _state(run.result)


def by_arrival(requests: list[Request]) -> tuple[float, list[list[Request]]]:
    """Equal intervals from the first arrival to the last: their seconds, and their requests."""
    start_us = requests[0].arrival_us
    span_us = requests[-1].arrival_us - start_us
    count = min(_MOST_INTERVALS, len(requests) // _REQUESTS_IN_INTERVAL)
    if not span_us or count < 2:
        return span_us / US_PER_S, [requests]
    groups: list[list[Request]] = [[] for _ in range(count)]
    for request in requests:
        groups[min(count - 1, (request.arrival_us - start_us) * count // span_us)].append(request)
    return span_us / count / US_PER_S, groups


def _arrivals(result: Result, interval_s: float, measures: list[Measures]) -> Chart:
    sent = [len(own.requests) / interval_s for own in measures]
    lost = [(len(own.requests) - own.completed) / interval_s for own in measures]
    lines: Lines = {"Sent": (BLUE, sent)}
    if any(lost):
        lines["Rejected or unfinished"] = (RED, lost)
    title = f"The load peaks at {figure(max(sent))} requests a second"
    return _chart(title, "Requests a second", lines, interval_s, result)


def _latency(run: Run, metric: str, interval_s: float, measures: list[Measures]) -> Chart:
    # A stream's own limit does not apply to these lines, which pool all streams.
    is_alone = len(run.result.streams) == 1
    targets = [t for t in run.verdict.targets if t.metric == metric and (is_alone or not t.stream)]
    tail = max((t.statistic for t in targets if t.statistic > "p50"), default="p99")
    latencies = [own.latency(metric) for own in measures]
    lines: Lines = {
        statistic_name(statistic): (colour, [getattr(own, statistic) for own in latencies])
        for statistic, colour in (("p50", SKY), (tail, BLUE))
    }
    peak = max(ms for ms in lines[statistic_name(tail)][1] if ms is not None)
    title = f"{METRICS[metric]}: {tail.upper()} peaks at {duration(peak)}"
    return _chart(
        title, f"{metric.upper()}, ms", lines, interval_s, run.result, limit_rules(targets)
    )


def _state(result: Result) -> list[Chart]:
    series = result.series
    if not any(series.running + series.waiting + series.queued):
        return []
    held: Lines = {"Running": (BLUE, series.running), "Waiting": (ORANGE, series.waiting)}
    if any(series.queued):
        held["At the gateway"] = (PINK, series.queued)
    waiting = max(map(sum, zip(series.waiting, series.queued, strict=True)))
    kv_pct = [100 * share for share in series.kv_usage]
    panels: list[tuple[str, str, Lines]] = [
        (
            f"Requests peak at {max(series.running):,.0f} running and {waiting:,.0f} waiting",
            "Requests",
            held,
        ),
        (
            f"The KV cache is up to {max(kv_pct):.3g}% full",
            "Mean KV cache use, %",
            {"": (BLUE, kv_pct)},
        ),
    ]
    if not result.kv.capacity_tokens:
        panels.pop()
    fewest, most = min(series.ready_replicas), max(series.replicas)
    if fewest != most:
        replicas: Lines = {
            "Paid for": (ORANGE, series.replicas),
            "Ready": (BLUE, series.ready_replicas),
        }
        title = f"From {fewest:,.0f} to {max(series.ready_replicas):,.0f} replicas are ready"
        panels.append((title, "Replicas", replicas))
    return [_chart(*panel, series.interval_s, result) for panel in panels]


def _chart(
    title: str,
    unit: str,
    lines: Lines,
    interval_s: float,
    result: Result,
    rules: Sequence[Rule] = (),
) -> Chart:
    """All share one time axis, so that they can be read against each other."""
    scale_s, time_unit = (60, "min") if result.duration_s > 900 else (1, "s")
    traces, heights = [], [rule.value for rule in rules]
    for name, (colour, values) in lines.items():
        dots = []
        for index, value in enumerate(values):
            at = min((index + 0.5) * interval_s, result.duration_s) / scale_s
            dots.append(
                Dot(at, value, f"{name or unit}: {figure(value)} at {figure(at)} {time_unit}")
            )
        traces.append(line(name * (len(lines) > 1), dots, colour))
        heights += [value for value in values if value is not None]
    x = linear_axis(f"Time, {time_unit}", 0, result.duration_s / scale_s)
    y = axis(unit, heights if unit.endswith(", ms") else [0, *heights])
    caption = f"Each point covers {figure(interval_s)} s{'; the SLO, the whole run' * bool(rules)}."
    return Chart(title, plot(traces, x, y, rules), caption)
