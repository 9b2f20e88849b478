"""The terminal's view of several replicas: their balance, and the load over time."""

import math

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.report.shares import percent
from dryserve.results.figures import figure
from dryserve.results.schema import Result

_MOST_ROWS = 8
_WIDTH = 40
_LEVELS = {True: " .:-=+*#@", False: " ▁▂▃▄▅▆▇█"}  # By whether only ASCII will do.
_LABELS = {
    "queued": "At gateway",
    "waiting": "Waiting",
    "running": "Running",
    "kv_usage": "Mean KV use",
    "replicas": "Replicas",
}


def replica_table(result: Result) -> Table:
    """Of many, those that got the most requests and the fewest."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Replica", overflow="fold")
    has_cache = bool(result.kv.capacity_tokens)  # An encoder has none, and no first token.
    latency = f"P99 {'TTFT' if has_cache else 'E2E'}, ms"
    for heading in ("Ready, s", "Requests", *["Prefix hits"] * has_cache, "Busy", latency):
        table.add_column(heading, justify="right", no_wrap=True)
    rows = list(result.replicas.items())
    left_out = len(rows) - _MOST_ROWS
    if left_out > 0:
        rows.sort(key=lambda row: -row[1].requests.arrived)
        del rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2]
    for index, (name, replica) in enumerate(rows):
        if left_out > 0 and index == _MOST_ROWS // 2:
            table.add_row(Text(f"({left_out:,} more)", "dim"))
        table.add_row(
            Text(name),
            "never" if replica.ready_s is None else f"{replica.ready_s:,.0f}-{replica.end_s:,.0f}",
            f"{replica.requests.arrived:,}",
            *[f"{replica.prefix_hit_rate:.1%}"] * has_cache,
            f"{replica.busy:.0%}",
            figure(replica.ttft_ms.p99),
        )
    return table


def series_lines(result: Result, console: Console) -> Text:
    """Each from 0 to its own peak. A character shows the highest of its points."""
    lines = [Text(f"Over {figure(result.duration_s)} s", "bold")]
    levels = _LEVELS[console.options.ascii_only]
    for key, label in _LABELS.items():
        values: list[float] = getattr(result.series, key)
        peak = max(values, default=0.0)
        if not peak or (key == "replicas" and min(values) == peak):
            continue
        count, width = len(values), min(_WIDTH, len(values))
        highs = [max(values[i * count // width : (i + 1) * count // width]) for i in range(width)]
        line = "".join(levels[math.ceil(high / peak * (len(levels) - 1))] for high in highs)
        top = percent(peak) if key == "kv_usage" else figure(peak)
        lines.append(Text(f"{label:<12}{line}  up to {top}"))
    return Text("\n").join(lines)
