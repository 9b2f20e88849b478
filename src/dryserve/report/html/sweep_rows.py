"""What is read from each point of a sweep, and its table and cost chart."""

import math
from collections.abc import Callable
from typing import NamedTuple

from dryserve.planning.answers import Row, Sweep
from dryserve.report.findings import as_text
from dryserve.report.html.cost_chart import cost_chart
from dryserve.report.html.frontier import Option
from dryserve.report.html.parts import Cell, Chart, Table, cells
from dryserve.report.html.run_tables import USE_HEADING, latency_cell, use_cell
from dryserve.report.html.words import duration, sentence
from dryserve.report.shares import percent, wait_share
from dryserve.report.sweep_findings import (
    cost_of,
    cost_unit,
    fault_of,
    row_name,
    shows_host,
    verdict_of,
)
from dryserve.report.tokens import counted_in, tokens_per_s, usd_per_million, usual_metrics
from dryserve.results.figures import dollars, figure
from dryserve.results.schema import Result
from dryserve.results.slo import Target

_LONGEST_LABEL = 32  # Longer ones would bury the chart. They show on hover.


class Metric(NamedTuple):
    name: str
    unit: str
    write: Callable[[float | None], str]
    of_result: Callable[[Result], float | None]

    @property
    def heading(self) -> str:
        return f"{self.name}, {self.unit}"

    def target(self, row: Row) -> Target | None:
        return next((t for t in row.targets if sentence(t.name) == self.name), None)

    def read(self, row: Row) -> float | None:
        if target := self.target(row):
            return target.reached_ms if math.isfinite(target.reached_ms) else None
        return self.of_result(row.result) if row.result else None


def metrics(rows: list[Row]) -> list[Metric]:
    """Every target, and the P99 of TTFT and TPOT if those have none; then throughput and cost."""
    targets = {target.name: target for row in rows for target in row.targets}
    tokens = counted_in(row.result for row in rows)
    usual = () if tokens == "input" and targets else usual_metrics(row.result for row in rows)
    free = [m for m in usual if all(t.metric != m for t in targets.values())]
    shown = [*targets.values(), *(Target(metric, "p99", math.inf, 0.0) for metric in free)]
    return [
        *map(_latency, shown),
        Metric(sentence(tokens), "tokens/s", lambda n: f"{figure(n)} tokens/s", tokens_per_s),
        Metric("Cost of a million tokens", "$", dollars, usd_per_million),
    ]


def _latency(target: Target) -> Metric:
    def read(result: Result) -> float | None:
        group = result.streams.get(target.stream) if target.stream else result
        latency = getattr(group, f"{target.metric}_ms", None)
        ms: float | None = getattr(latency, target.statistic, None)
        return ms

    return Metric(sentence(target.name), "ms", duration, read)


def sweep_table(sweep: Sweep) -> Table:
    *shown, _ = metrics(sweep.rows)
    rows, with_host = [], shows_host(sweep)
    with_hits = any(row.result and row.result.kv.prefix_hit_rate for row in sweep.rows)
    for row in sweep.rows:
        values = cells(*(as_text(row.values[key]) for key in sweep.keys))
        if row.result is None:
            rows.append([*values, Cell(f"Refused: {row.error}", "muted")])
            continue
        fault, counts, cost = fault_of(row), row.result.requests, row.result.cost
        lost = counts.arrived - counts.completed
        verdict = Cell(
            sentence(verdict_of(row)),
            "bad" if fault else "good",
            f"{lost:,} of {counts.arrived:,} requests lost" * bool(lost),
        )
        figures = [latency_cell(metric.read(row), metric.target(row)) for metric in shown]
        costs = cells(dollars(cost.usd_per_hour), dollars(usd_per_million(row.result)))
        costs += [use_cell(row.result), *[Cell(wait_share(row.result))] * with_host]
        costs += [Cell(percent(row.result.kv.prefix_hit_rate))] * with_hits
        rows.append([*values, verdict, *figures, *costs, Cell(row.result.bottleneck)])
    first = len(sweep.keys) + 1
    numbers = [*(metric.heading for metric in shown), "An hour", "A million tokens", USE_HEADING]
    numbers += ["GPU waits for host"] * with_host + ["Prefix hits"] * with_hits
    headings = [*sweep.keys, "Verdict", *numbers, "What binds"]
    return Table(headings, rows, range(first, first + len(numbers)))


def warning_tables(sweep: Sweep, shared: list[str]) -> list[Table]:
    """Those that only some points have."""
    rows = [
        cells(row_name(row, sweep.keys), " ".join(own))
        for row in sweep.rows
        if row.result and (own := [text for text in row.result.warnings if text not in shared])
    ]
    return [Table(["Point", "Warning"], rows)] if rows else []


def sweep_cost_charts(sweep: Sweep) -> list[Chart]:
    options, unit = [], cost_unit(sweep)
    for row in sweep.rows:
        if row.result and (usd := cost_of(row, sweep)) is not None:
            name = row_name(row, sweep.keys)
            label = name * (len(name) <= _LONGEST_LABEL)
            options.append(Option(name, usd, row.result, row.targets, fault_of(row), label))
    if not options:
        return []
    holding = [option for option in options if not option.why_not]
    best = min(holding, key=lambda option: (option.usd, option.result.ttft_ms.p99), default=None)
    title = "No point holds, at any cost"
    if best:
        does = "meets the SLO" if best.targets else "keeps up"
        title = f"The cheapest that {does} costs {dollars(best.usd)} {unit}: {best.name}"
    return [cost_chart(title, f"Cost {unit}", options, best)]
