"""A run's latencies, replicas and measured errors as tables."""

import math

from dryserve.report.encoders import shown_metrics
from dryserve.report.html.parts import Cell, Table, cells
from dryserve.report.html.words import METRICS, statistic_name
from dryserve.report.shares import short_percent
from dryserve.results.figures import figure
from dryserve.results.schema import Latency, Result, StreamResult, Trust
from dryserve.results.slo import Target
from dryserve.simulation import Run

USE_HEADING = "Capacity used"


def latency_table(run: Run) -> Table:
    result, targets = run.result, run.verdict.targets
    metrics = shown_metrics(run)
    if len(result.streams) == 1:
        rows = _latency_rows(result, targets, metrics)
    else:
        rows = [
            cells("All streams"),
            *_latency_rows(result, [t for t in targets if not t.stream], metrics),
        ]
        for name, stream in result.streams.items():
            counts, met = stream.requests, stream.slo.met
            verdict = {None: "", True: ": SLO met", False: ": SLO missed"}[met]
            done = f"{counts.completed:,} of {counts.arrived:,} requests completed"
            rows.append([Cell(name + verdict, "bad" if met is False else "", done)])
            rows += _latency_rows(stream, [t for t in targets if t.stream == name], metrics)
    # Those of several streams together have no row of their own.
    pooled = [t.describe() for t in targets if t.stream and t.stream not in result.streams]
    headings = ["Completed requests, ms", *map(statistic_name, Latency.__struct_fields__)]
    return Table(headings, rows, range(1, len(headings)), "; ".join(pooled))


def _latency_rows(
    group: Result | StreamResult, targets: list[Target], metrics: tuple[str, ...]
) -> list[list[Cell]]:
    by_place = {(target.metric, target.statistic): target for target in targets}
    rows = []
    for metric in metrics:
        latency = getattr(group, f"{metric}_ms")
        figures = [
            latency_cell(getattr(latency, statistic), by_place.get((metric, statistic)))
            for statistic in Latency.__struct_fields__
        ]
        rows.append([Cell(f"{METRICS[metric]} ({metric.upper()})"), *figures])
    return rows


def latency_cell(ms: float | None, target: Target | None) -> Cell:
    """The words carry the verdict too, for readers who cannot tell the colours."""
    text = figure(None if ms == math.inf else ms)
    if target is None:
        return Cell(text)
    if target.met:
        return Cell(text, "good", f"within {target.limit_ms:,g}")
    is_slow = ms is not None and target.limit_ms < ms < math.inf
    return Cell(text, "bad", f"over {target.limit_ms:,g}" if is_slow else "lost requests")


def use_cell(result: Result) -> Cell:
    idle = result.cost.idle_share
    detail = "" if idle is None else f"{short_percent(idle)} of the bill idle"
    return Cell(short_percent(result.utilisation.capacity), detail=detail)


def replica_table(result: Result) -> Table:
    has_cache = bool(result.kv.capacity_tokens)  # An encoder has none, and no first token.
    rows = [
        cells(
            name,
            result.pools[replica.pool].device,
            "never"
            if replica.ready_s is None
            else f"{replica.ready_s:,.0f} to {replica.end_s:,.0f}",
            f"{replica.requests.arrived:,}",
            f"{replica.busy:.0%}",
            *[f"{replica.prefix_hit_rate:.1%}", f"{replica.preemptions:,}"] * has_cache,
            figure(replica.ttft_ms.p99),
        )
        for name, replica in result.replicas.items()
    ]
    headings = ["Ready, s", "Requests", "Busy", *["Prefix hits", "Preemptions"] * has_cache]
    headings.append(f"P99 {'TTFT' if has_cache else 'E2E'}, ms")
    return Table(["Replica", "Device", *headings], rows, range(2, 2 + len(headings)))


def error_table(trust: Trust) -> Table:
    rows = [
        cells(
            METRICS.get(metric, metric.capitalize()),
            f"{error.runs:,}",
            f"{error.median_pct:.0f}%",
            f"{error.p90_pct:.0f}%",
        )
        for metric, error in trust.errors.items()
    ]
    headings = [
        "Error in the mean of",
        "Measured runs",
        "Half are within",
        "Nine in ten are within",
    ]
    return Table(headings, rows, range(1, len(headings)))
