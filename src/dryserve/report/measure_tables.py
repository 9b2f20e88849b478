"""The tables of a measurement."""

from rich.table import Table
from rich.text import Text

from dryserve.live.measure.outcome import Outcome
from dryserve.report.search_view import new_table
from dryserve.results.figures import figure
from dryserve.results.schema import Latency, Result, StreamResult

_METRICS = ("ttft", "tpot", "itl", "e2e")
_MEANS = ("ttft", "tpot", "e2e")


def latency_table(run: Outcome) -> Table:
    statistics = Latency.__struct_fields__
    table = new_table("Completed requests, ms", [s.replace("p", "P") for s in statistics])
    missed = {(t.stream, t.metric, t.statistic) for t in run.streams.targets if not t.met}
    each = run.streams.each if len(run.streams.each) > 1 else {}
    for name, group in [("", run.streams.whole), *each.items()]:
        if name:
            verdict = {None: "", True: " (SLO met)", False: " (SLO missed)"}[group.slo.met]
            table.add_row(Text(name + verdict, "bold"))
        for metric in _METRICS:
            cells = (
                Text(figure(_latency(group, metric, s)), "red" * ((name, metric, s) in missed))
                for s in statistics
            )
            table.add_row("  " * bool(name) + metric.upper(), *cells)
    return table


def sweep_table(runs: list[Outcome]) -> Table:
    has_slo = any(run.streams.targets for run in runs)
    headings = ["Clients", "Served", "Tokens\nin+out", "Output\ntok/s"]
    headings += [f"{metric.upper()}\nmean ms" for metric in _MEANS]
    table = new_table("Load", [*headings, *["SLO"] * has_slo])
    table.pad_edge, table.padding = False, 0  # So that it fits in 80 columns.
    for run in runs:
        whole, tokens = run.streams.whole, run.tokens
        done, arrived = whole.requests.completed, whole.requests.arrived
        clients = sum(stream.concurrency or 0 for _, stream in run.load.scenario.streams())
        verdict = Text("met", "green") if whole.slo.met else Text("missed", "red")
        table.add_row(
            Text(run.load.name + " (overloaded)" * run.overloaded),
            f"{clients:,}" if clients else "-",
            Text(f"{done:,}") if done == arrived else Text(f"{done:,}/{arrived:,}", "red"),
            f"{tokens.input / done:.0f}+{tokens.output / done:.0f}" if done else "-",
            figure(whole.throughput.output_tokens_per_s),
            *(figure(_latency(whole, metric, "mean")) for metric in _MEANS),
            *[verdict] * has_slo,
        )
    return table


def comparison_table(runs: list[Outcome], is_sweep: bool) -> Table:
    """A sweep has only the means, under each load's name."""
    table = new_table("", ["Measured", "Simulated", "Error"])
    latencies = [(metric, "mean") for metric in _MEANS]
    if not is_sweep:
        latencies = [(metric, s) for metric in _METRICS for s in ("mean", "p50", "p99")]
    for run in runs:
        assert run.simulated
        both = (run.streams.whole, run.simulated)
        rows = {
            f"{metric.upper()} {s.replace('p', 'P')}, ms": [_latency(r, metric, s) for r in both]
            for metric, s in latencies
        }
        rows["Output tokens/s"] = [r.throughput.output_tokens_per_s for r in both]
        if run.prefix_hit_rate is not None and run.simulated.kv.prefix_hit_rate:
            hit_rates = (run.prefix_hit_rate, run.simulated.kv.prefix_hit_rate)
            rows["Prefix hits, %"] = [100 * rate for rate in hit_rates]
        if is_sweep:
            table.add_row(Text(run.load.name, "bold"))
        for label, (real, simulated) in rows.items():
            error = f"{simulated / real - 1:+,.1%}" if real and simulated is not None else "-"
            table.add_row("  " * is_sweep + label, figure(real), figure(simulated), error)
    return table


def _latency(result: Result | StreamResult, metric: str, statistic: str) -> float | None:
    value: float | None = getattr(getattr(result, f"{metric}_ms"), statistic)
    return value
