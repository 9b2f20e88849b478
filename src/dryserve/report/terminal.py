"""A run as people read it: a verdict in plain words, then one table."""

import math

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dryserve.cluster.pool import Pool
from dryserve.engine.releases import nearest_release
from dryserve.report.cluster_view import replica_table, series_lines
from dryserve.report.figures import figure
from dryserve.results.schema import Latency, Result, StreamResult, Trust
from dryserve.results.slo import Target
from dryserve.results.verdict import by_reason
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
_NO_REPLICA = "For part of the run no replica is ready, so cold starts and losses set the latency."
_METRICS = ("ttft", "tpot", "itl", "e2e")


def show(run: Run, console: Console) -> None:
    result = run.result
    headline, detail, colour = _verdict(run)
    console.print(Text.assemble((headline, f"bold {colour}"), detail))
    if run.verdict.lacks_replicas:
        console.print(Text(_NO_REPLICA))
    elif result.requests.completed:
        console.print(Text(_WHAT_BINDS[result.bottleneck]))
    console.print()
    console.print(_facts(run))
    console.print()
    console.print(_latency_table(run))
    console.print()
    if len(result.replicas) > 1 or any(pool.keys.autoscaling for pool in run.pools):
        for part in (replica_table(result), series_lines(result, console)):
            console.print(part)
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
    lost = " or ".join(word for word in ("rejected", "unfinished") if getattr(counts, word))
    missed = "; ".join(_against(target, lost) for target in verdict.targets if not target.met)
    if not counts.completed:
        fate = "were rejected or did not finish" if counts.unfinished else "were rejected"
        return "Nothing was served:", f" all {counts.arrived:,} requests {fate}.", "red"
    if missed and (holding := [name for name, stream in result.streams.items() if stream.slo.met]):
        missed += f". It is met for {', '.join(holding)}"
    if result.overloaded:
        pressure = verdict.pressure
        where = f" in {verdict.overloading_stream}" if verdict.overloading_stream else ""
        rates = (
            f" {figure((pressure.arrivals - 1) / pressure.sending_s)} req/s arrive{where} and the "
            f"server achieves {figure(pressure.completed / pressure.serving_s)} req/s."
        )
        return "Overloaded:", rates + (f" SLO missed: {missed}." if missed else ""), "red"
    if missed:
        return "SLO missed:", f" {missed}.", "red"

    doubts = ""
    if verdict.streams_that_miss:
        doubts += f" But it is missed for {', '.join(verdict.streams_that_miss)}."
    if counts.rejected:
        doubts += f" {counts.rejected:,} of {counts.arrived:,} requests were rejected."
    if counts.unfinished:
        doubts += f" {counts.unfinished:,} of {counts.arrived:,} requests did not finish."
    if verdict.too_short and not verdict.pressure.fell_behind:
        doubts += " The run is too short to be sure."
    if verdict.near_saturation and not verdict.pressure.fell_behind:
        doubts += " It is near saturation."
    colour = "yellow" if doubts or verdict.pressure.fell_behind else "green"
    if verdict.targets:
        return "SLO met:", f" {'; '.join(map(_against, verdict.targets))}.{doubts}", colour
    headline = "Falls behind at times:" if verdict.pressure.fell_behind else "Keeps up:"
    if verdict.loses_requests:
        headline = f"Loses {verdict.lost:.0%} of requests:"
    return (
        headline,
        f" P99 TTFT is {figure(result.ttft_ms.p99)} ms. No SLO was given.{doubts}",
        colour,
    )


def _against(target: Target, lost: str = "") -> str:
    name = f"{target.statistic.replace('p', 'P')} {target.metric.upper()}"
    name += f" of {target.stream}" * bool(target.stream)
    if target.reached_ms == math.inf:
        return f"{name} fails because of {lost} requests"
    word = "within" if target.met else "over"
    return f"{name} is {figure(target.reached_ms)} ms, {word} {target.limit_ms:,g}"


def _facts(run: Run) -> Text:
    result = run.result
    counts, kv, cost = result.requests, result.kv, result.cost
    requests = f"{counts.completed:,} completed"
    if counts.completed < counts.arrived:
        requests += f", {counts.rejected:,} rejected, {counts.unfinished:,} unfinished,"
    throughput = (
        f"{figure(result.throughput.requests_per_s)} req/s, "
        f"{figure(result.throughput.output_tokens_per_s)} output tokens/s"
    )
    if result.slo.goodput_per_s is not None:
        throughput += f", {figure(result.slo.goodput_per_s)} req/s within the SLO"
    price = "unknown" if cost.usd_per_hour is None else f"${cost.usd_per_hour:,.2f} an hour"
    if cost.usd_per_million_output_tokens is not None:
        price += f", ${cost.usd_per_million_output_tokens:,.2f} per million output tokens"
    power = f"{figure(result.energy.mean_watts)} W in the GPUs"
    if result.energy.joules_per_output_token is not None:
        power += f", {figure(result.energy.joules_per_output_token)} J per output token"
    facts = {
        "Model": f"{run.model.name} ({run.model.weight_dtype})",
        "Server": f"\n{'':12}".join(_server(pool, result) for pool in run.pools),
        "Gateway": _gateway(result, run.pools),
        "Requests": f"{requests} in {figure(result.duration_s)} s",
        "Streams": f"\n{'':12}".join(_losses(result)),
        "Tokens": f"{result.tokens.input:,} input, {result.tokens.output:,} output",
        "Throughput": throughput,
        "KV cache": (
            f"{kv.capacity_tokens:,} tokens, {kv.prefix_hit_rate:.1%} prefix hits, "
            f"{kv.preemptions:,} preemptions"
        ),
        "Cost": price,
        "Power": power,
    }
    lines = (
        Text.assemble((f"{label:<12}", "bold"), value) for label, value in facts.items() if value
    )
    return Text("\n").join(lines)


def _losses(result: Result) -> list[str]:
    """Who bore them, where there were any."""
    if len(result.streams) == 1 or result.requests.completed == result.requests.arrived:
        return []
    lines = []
    for name, stream in result.streams.items():
        counts = stream.requests
        line = f"{name}: {counts.completed:,} of {counts.arrived:,} completed"
        lost = stream.rejections | stream.failures
        lines.append(f"{line} (lost to {by_reason(lost)})" if lost else line)
    return lines


def _gateway(result: Result, pools: list[Pool]) -> str:
    """Empty where it has nothing to decide."""
    gateway = result.gateway
    if len(result.replicas) == 1 and gateway.admission == "always" and not gateway.flow_control:
        return ""
    parts = [f"{gateway.routing} routing", f"admission {gateway.admission}"]
    parts += ["flow control"] * gateway.flow_control
    lost = sum(len(pool.lost) for pool in pools)
    parts += [f"{lost} lost replica{'s' * (lost > 1)}"] * bool(lost)
    parts += [f"{gateway.retries:,} retries"] * bool(gateway.retries)
    return ", ".join(parts)


def _server(pool: Pool, result: Result) -> str:
    layout, engine, held = pool.server.layout, pool.server.settings, result.pools[pool.name]
    split = ""
    if layout.pp > 1 or layout.ep > 1:
        ways = {"tp": layout.tp, "pp": layout.pp, "ep": layout.ep}
        split = f" ({', '.join(f'{key} {n}' for key, n in ways.items() if n > 1)})"
    title = nearest_release(engine.version, engine.name).title
    count = f"{held.peak_replicas} replicas of " * (held.peak_replicas != 1)
    if held.mean_replicas != held.peak_replicas:
        count = f"{figure(held.mean_replicas)} replicas (at most {held.peak_replicas}) of "
    name = f"{pool.name}: " * (len(result.pools) > 1)
    return f"{name}{count}{layout.gpus} x {held.device}{split}, {title} {engine.version}"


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
    missed = {(t.stream, t.metric, t.statistic) for t in run.verdict.targets if not t.met}

    groups: list[tuple[str, Result | StreamResult]] = [("", result)]
    if len(result.streams) > 1:
        groups += result.streams.items()
    for heading, group in groups:
        if heading:
            verdict = {None: "", True: " (SLO met)", False: " (SLO missed)"}[group.slo.met]
            table.add_row(Text(heading + verdict, "bold"))
        for metric in _METRICS:
            latency = getattr(group, f"{metric}_ms")
            cells = (
                Text(figure(getattr(latency, s)), "red" * ((heading, metric, s) in missed))
                for s in statistics
            )
            table.add_row(("  " if heading else "") + metric.upper(), *cells)
    return table
