"""Puts a finished run's figures together as a `Result`."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.cluster.cluster import Cluster
from dryserve.results.any_trust import stray_warnings
from dryserve.results.cluster_warnings import fleet_warnings, priority_warnings
from dryserve.results.fleet_usage import FleetUsage
from dryserve.results.latency import Measures
from dryserve.results.mechanisms import (
    disaggregation,
    lora_use,
    mechanism_warnings,
    speculation,
    tier_hit_rates,
)
from dryserve.results.pressure import Pressure, peak_load
from dryserve.results.schema import (
    Energy,
    GatewayResult,
    Kv,
    PoolResult,
    Result,
    Series,
    TokenCounts,
    Trust,
)
from dryserve.results.spending import carbon, cost, utilisation
from dryserve.results.streams import Streams, judge_streams
from dryserve.results.verdict import Verdict, is_too_short, run_warnings
from dryserve.results.work_floor import ClusterFloor
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import TOO_LONG, US_PER_S, Request


class Setup(Struct, frozen=True):
    """What does not follow from the run's figures."""

    scenario: Scenario
    gateway: GatewaySetup
    warnings: list[str]
    assumptions: list[str]


def summarise(requests: list[Request], cluster: Cluster, setup: Setup) -> tuple[Result, Verdict]:
    gaps = {name: stream.counts() for name, stream in cluster.fleet.gaps.items()}
    measures = Measures(requests, list(gaps.values()))
    duration_s = (measures.end_us - int(requests[0].arrival_us)) / US_PER_S
    streams = judge_streams(measures, gaps, setup.scenario, duration_s)
    usage = FleetUsage(cluster.fleet, cluster.gateway.tenants, measures)
    verdict = _verdict(measures, streams, usage.floor, cluster.gateway.stranded)
    pools, replicas = usage.pool_results(verdict.troubles), usage.replica_results()
    engines = [pool.engine for pool in pools.values()]
    whole, gateway = streams.whole, setup.gateway
    busiest = pools[usage.busiest_pool(verdict.troubles).name]
    split = disaggregation(usage.pools, requests, max(map(usage.link_busy, usage.pools)))
    lora = lora_use(usage.pools, requests)
    tokens = TokenCounts(measures.input_tokens, measures.output_tokens)
    spending = list(usage.spending.values())

    warnings = setup.warnings + run_warnings(verdict, measures, engines)
    imbalance = usage.imbalance(replicas)
    warnings += priority_warnings(measures, gateway, engines)
    warnings += fleet_warnings(usage, verdict, imbalance, gateway)
    warnings += stray_warnings(usage.pools, pools)
    warnings += mechanism_warnings(usage.pools, gateway, split, lora)
    result = Result(
        requests=whole.requests,
        tokens=tokens,
        duration_s=duration_s,
        ttft_ms=whole.ttft_ms,
        tpot_ms=whole.tpot_ms,
        itl_ms=whole.itl_ms,
        e2e_ms=whole.e2e_ms,
        throughput=whole.throughput,
        kv=Kv(
            capacity_tokens=engines[0].replica_capacity_tokens,
            prefix_hit_rate=measures.cached_tokens / max(1, measures.input_tokens),
            preemptions=measures.preemptions,
            tier_hit_rates=tier_hit_rates(usage.pools, measures),
        ),
        cost=cost(spending, duration_s, tokens),
        energy=Energy(
            *_rates(usage.joules(), duration_s, tokens),
            *_rates(usage.host_joules(), duration_s, tokens),
        ),
        slo=whole.slo,
        overloaded=verdict.pressure.overloaded,
        bottleneck=busiest.bottleneck,
        warnings=warnings,
        streams=streams.each,
        engine=engines[0],
        assumptions=setup.assumptions,
        trust=_trust(pools, {r.pool for r in replicas.values() if r.requests.completed}),
        rejections=whole.rejections,
        failures=whole.failures,
        gateway=GatewayResult(
            routing=gateway.routing.name,
            scorers=gateway.weights,
            admission=gateway.admission.name,
            flow_control=gateway.flow_control is not None,
            retries=cluster.gateway.retries,
            imbalance=imbalance,
            spilled=sum(pool.spilled for pool in pools.values()),
        ),
        pools=pools,
        replicas=replicas,
        series=Series(
            interval_s=cluster.sampler.interval_us / US_PER_S, **cluster.sampler.columns()
        ),
        utilisation=utilisation(spending),
        carbon=carbon(spending, duration_s, tokens),
        host=busiest.host,
        speculation=speculation(usage.pools),
        disaggregation=split,
        lora=lora,
    )
    return result, verdict


def _rates(
    joules: float | None, duration_s: float, tokens: TokenCounts
) -> tuple[float | None, float | None]:
    """A second, and an output token."""
    if joules is None:
        return None, None
    return joules / duration_s, joules / tokens.output if tokens.output else None


def _verdict(measures: Measures, streams: Streams, floor: ClusterFloor, stranded: int) -> Verdict:
    pressure, overloading_stream = Pressure(measures.requests, floor), None
    for name, requests in streams.requests.items() if len(streams.each) > 1 else ():
        # A stream that goes on for longer must not hide another's overload.
        own = Pressure(requests, floor)
        if own.overloaded and not pressure.overloaded:
            pressure, overloading_stream = own, name
    arrived = len(measures.requests)
    missing = [name for name, stream in streams.each.items() if stream.slo.met is False]
    return Verdict(
        targets=streams.targets,
        pressure=pressure,
        overloading_stream=overloading_stream,
        peak_load=peak_load(measures.requests, floor),
        too_short=is_too_short(measures, pressure),
        streams_that_miss=missing if streams.whole.slo.met else [],
        lost=(arrived - measures.completed - measures.rejections.get(TOO_LONG, 0)) / arrived,
        stranded=min(1.0, stranded / arrived),
    )


def _trust(pools: dict[str, PoolResult], that_served: set[str]) -> Trust:
    """That of the least trusted pool."""
    trusts = {name: pool.trust for name, pool in pools.items() if name in that_served}
    if len(pools) == 1 or not trusts:
        return next(iter(pools.values())).trust

    def doubt(name: str) -> tuple[bool, float]:
        trust = trusts[name]
        seen = trust.errors.get("e2e") or trust.errors.get("tpot")  # Runs on CPUs have no E2E.
        return trust.level == "extrapolated", seen.median_pct if seen else float("inf")

    name = max(trusts, key=doubt)
    return replace(trusts[name], reason=f"Pool {name}: {trusts[name].reason}")
