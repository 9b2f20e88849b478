"""A run as people read it: a verdict in plain words, then one table."""

import math

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.engine.releases import nearest_release
from dryserve.results.schema import Latency, Result, StreamResult, Trust
from dryserve.results.slo import Target
from dryserve.simulation import Run

_WHAT_BINDS = {
    "compute": "The GPU's compute binds: prefill or large batches take most of the time.",
    "memory-bandwidth": "Memory bandwidth binds: reading weights and KV takes most of the time.",
    "interconnect": "The interconnect binds: all-reduces between GPUs take most of the time.",
    "kv-capacity": "KV capacity binds: requests wait for room in the cache.",
    "batch-limit": "The batch limit binds: max_num_seqs or max_num_batched_tokens is too low.",
    "host-cpu": "The host CPU binds: the GPU waits for tokenising, scheduling or kernel launches.",
    "none": "Nothing binds: the GPU is idle most of the time.",
}
_METRICS = ("ttft", "tpot", "itl", "e2e")


def show(run: Run, console: Console) -> None:
    result = run.result
    headline, detail, colour = _verdict(run)
    console.print(Text.assemble((headline, f"bold {colour}"), detail))
    if result.requests.completed:
        console.print(Text(_WHAT_BINDS[result.bottleneck]))
    console.print()
    console.print(_facts(run))
    console.print()
    console.print(_latency_table(run))
    console.print()
    console.print(_trust(result.trust), soft_wrap=True)
    for label, style, notes in (
        ("Warning: ", "yellow", result.warnings),
        ("Assumed: ", "dim", result.assumptions),
    ):
        if notes:
            console.print()
        for note in notes:
            console.print(Text(label + note, style), soft_wrap=True)


def _verdict(run: Run) -> tuple[str, str, str]:
    """The headline, the rest of its sentence, and a colour. Green is for no doubt at all."""
    result, verdict = run.result, run.verdict
    counts = result.requests
    missed = "; ".join(_against(target) for target in verdict.targets if not target.met)
    if not counts.completed:
        return "Nothing was served:", f" all {counts.arrived:,} requests were rejected.", "red"
    if result.overloaded:
        pressure = verdict.pressure
        where = f" in {verdict.overloading_stream}" if verdict.overloading_stream else ""
        rates = (
            f" {_figure((pressure.arrivals - 1) / pressure.sending_s)} req/s arrive{where} and the "
            f"server achieves {_figure(pressure.completed / pressure.serving_s)} req/s."
        )
        return "Overloaded:", rates + (f" SLO missed: {missed}." if missed else ""), "red"
    if missed:
        return "SLO missed:", f" {missed}.", "red"

    doubts = ""
    if verdict.streams_that_miss:
        doubts += f" But it is missed for {', '.join(verdict.streams_that_miss)}."
    if counts.rejected:
        doubts += f" {counts.rejected:,} of {counts.arrived:,} requests were rejected."
    if verdict.too_short and not verdict.pressure.fell_behind:
        doubts += " The run is too short to be sure."
    if verdict.near_saturation and not verdict.pressure.fell_behind:
        doubts += " It is near saturation."
    colour = "yellow" if doubts or verdict.pressure.fell_behind else "green"
    if verdict.targets:
        return "SLO met:", f" {'; '.join(map(_against, verdict.targets))}.{doubts}", colour
    headline = "Falls behind at times:" if verdict.pressure.fell_behind else "Keeps up:"
    return (
        headline,
        f" P99 TTFT is {_figure(result.ttft_ms.p99)} ms. No SLO was given.{doubts}",
        colour,
    )


def _against(target: Target) -> str:
    name = f"{target.statistic.replace('p', 'P')} {target.metric.upper()}"
    if target.reached_ms == math.inf:
        return f"{name} fails because of rejected requests"
    word = "within" if target.met else "over"
    return f"{name} is {_figure(target.reached_ms)} ms, {word} {target.limit_ms:,g}"


def _facts(run: Run) -> Text:
    result = run.result
    counts, kv, cost = result.requests, result.kv, result.cost
    requests = f"{counts.completed:,} completed"
    if counts.completed < counts.arrived:
        requests += f", {counts.rejected:,} rejected, {counts.unfinished:,} unfinished,"
    throughput = (
        f"{_figure(result.throughput.requests_per_s)} req/s, "
        f"{_figure(result.throughput.output_tokens_per_s)} output tokens/s"
    )
    if result.slo.goodput_per_s is not None:
        throughput += f", {_figure(result.slo.goodput_per_s)} req/s within the SLO"
    price = "unknown" if cost.usd_per_hour is None else f"${cost.usd_per_hour:,.2f} an hour"
    if cost.usd_per_million_output_tokens is not None:
        price += f", ${cost.usd_per_million_output_tokens:,.2f} per million output tokens"
    power = f"{_figure(result.energy.mean_watts)} W in the GPUs"
    if result.energy.joules_per_output_token is not None:
        power += f", {_figure(result.energy.joules_per_output_token)} J per output token"
    facts = {
        "Model": f"{run.model.name} ({run.model.weight_dtype})",
        "Server": _server(run),
        "Requests": f"{requests} in {_figure(result.duration_s)} s",
        "Tokens": f"{result.tokens.input:,} input, {result.tokens.output:,} output",
        "Throughput": throughput,
        "KV cache": (
            f"{kv.capacity_tokens:,} tokens, {kv.prefix_hit_rate:.1%} prefix hits, "
            f"{kv.preemptions:,} preemptions"
        ),
        "Cost": price,
        "Power": power,
    }
    lines = (Text.assemble((f"{label:<12}", "bold"), value) for label, value in facts.items())
    return Text("\n").join(lines)


def _server(run: Run) -> str:
    layout, engine = run.layout, run.result.engine
    split = ""
    if layout.pp > 1 or layout.ep > 1:
        ways = {"tp": layout.tp, "pp": layout.pp, "ep": layout.ep}
        split = f" ({', '.join(f'{key} {n}' for key, n in ways.items() if n > 1)})"
    title = nearest_release(engine.version, engine.name).title
    return f"{layout.gpus} x {run.gpu.name}{split}, {title} {engine.version}"


def _trust(trust: Trust) -> Text:
    seen = "; ".join(
        f"{'power' if metric == 'power' else metric.upper()} {error.median_pct:.0f}% "
        f"({error.p90_pct:.0f}%)"
        for metric, error in trust.errors.items()
    )
    if trust.level == "extrapolated":
        return Text.assemble(("Extrapolated: ", "bold yellow"), trust.reason)
    return Text.assemble(("Validated: ", "bold"), f"{trust.reason} Median (P90) error: {seen}.")


def _latency_table(run: Run) -> Table:
    result = run.result
    statistics = Latency.__struct_fields__
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    table.add_column("Completed requests, ms", overflow="fold")
    for statistic in statistics:
        table.add_column(statistic.replace("p", "P"), justify="right", no_wrap=True)
    missed = {(target.metric, target.statistic) for target in run.verdict.targets if not target.met}

    groups: list[tuple[str, Result | StreamResult]] = [("", result)]
    if len(result.streams) > 1:
        for name, stream in result.streams.items():
            verdict = {None: "", True: " (SLO met)", False: " (SLO missed)"}[stream.slo.met]
            groups.append((name + verdict, stream))
    for heading, group in groups:
        if heading:
            table.add_row(Text(heading, "bold"))
        for metric in _METRICS:
            latency = getattr(group, f"{metric}_ms")
            cells = (
                Text(_figure(getattr(latency, s)), "red" * (not heading and (metric, s) in missed))
                for s in statistics
            )
            table.add_row(("  " if heading else "") + metric.upper(), *cells)
    return table


def _figure(value: float | None) -> str:
    """Three digits, or all those before the point."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"
