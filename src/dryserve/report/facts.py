"""What was run and its totals, a line for each."""

from rich.text import Text

from dryserve.catalog.cpus import Cpu
from dryserve.catalog.devices import Gpu
from dryserve.catalog.pims import Pim
from dryserve.cluster.pool import Pool
from dryserve.engine.releases import nearest_release
from dryserve.report.buying_lines import buying_facts
from dryserve.report.encoders import encoder_facts
from dryserve.report.host_lines import host_facts, host_power
from dryserve.report.mechanism_lines import mechanism_facts
from dryserve.results.figures import figure
from dryserve.results.schema import Result
from dryserve.results.verdict import by_reason
from dryserve.simulation import Run

_KINDS = {Gpu: "GPUs", Cpu: "CPUs", Pim: "memory devices"}


def fact_lines(run: Run) -> Text:
    return Text("\n").join(
        Text.assemble((f"{label:<12}", "bold"), value.replace("\n", f"\n{'':12}"))
        for label, value in run_facts(run).items()
    )


def run_facts(run: Run) -> dict[str, str]:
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
    kinds = dict.fromkeys(_KINDS[type(pool.server.device)] for pool in run.pools)
    power = f"{figure(result.energy.mean_watts)} W in the {' and '.join(kinds)}"
    if result.energy.joules_per_output_token is not None:
        power += f", {figure(result.energy.joules_per_output_token)} J per output token"
    facts = {
        "Model": f"{run.model.name} ({run.model.weight_dtype})",
        "Server": "\n".join(_server(pool, result) for pool in run.pools),
        "Gateway": _gateway(result, run.pools),
        "Requests": f"{requests} in {figure(result.duration_s)} s",
        "Streams": "\n".join(_losses(result)),
        "Tokens": f"{result.tokens.input:,} input, {result.tokens.output:,} output",
        "Throughput": throughput,
        "KV cache": (
            f"{kv.capacity_tokens:,} tokens, {kv.prefix_hit_rate:.1%} prefix hits, "
            f"{kv.preemptions:,} preemptions"
        ),
        **mechanism_facts(result),
        **host_facts(run),
        "Cost": price,
        "Power": power,
        **buying_facts(result),
    }
    if run.model.pooling:
        facts = encoder_facts(run, facts)
    if of_hosts := host_power(run):
        facts["Power"] += f"\n{of_hosts}"
    return {label: value for label, value in facts.items() if value}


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
    engine, held = pool.server.settings, result.pools[pool.name]
    title = nearest_release(engine.version, engine.name).title
    count = f"{held.peak_replicas} replicas of " * (held.peak_replicas != 1)
    if held.mean_replicas != held.peak_replicas:
        count = f"{figure(held.mean_replicas)} replicas (at most {held.peak_replicas}) of "
    name = f"{pool.name}: " * (len(result.pools) > 1)
    if held.role != "both" and held.role not in pool.name:
        name = f"{pool.name} ({held.role}): "
    software = f"{title} {engine.version}".rstrip()
    if engine.control == "blink":
        software = f"Blink with the kernels of {software}"
    return f"{name}{count}{pool.server.label}, {software}"
