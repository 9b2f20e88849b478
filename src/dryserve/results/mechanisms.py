"""What speculation, disaggregation, offload and LoRA did in a run."""

from dryserve.cluster.pairing import pairing_warnings
from dryserve.cluster.pool import Pool
from dryserve.engine.tally import Tally
from dryserve.results.figures import either
from dryserve.results.latency import Measures, latency_of
from dryserve.results.schema import Disaggregated, LoraUse, Speculation
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.workload.request import Request

_NOTABLE_LOADING = 0.1  # Of step time.


def speculation(pools: list[Pool]) -> Speculation | None:
    tallies = _tallies(pools)
    steps = sum(int(tally.steps_with_drafts) for tally in tallies)
    if not steps:
        return None
    accepted = sum(int(tally.accepted_tokens) for tally in tallies)
    drafted = sum(int(tally.drafted_tokens) for tally in tallies)
    return Speculation(tokens_per_step=1 + accepted / steps, acceptance_rate=accepted / drafted)


def disaggregation(
    pools: list[Pool], requests: list[Request], link_busy: float
) -> Disaggregated | None:
    if all(pool.keys.role != "prefill" for pool in pools):
        return None
    split = [(r.prefill, r.load) for r in requests if r.completed and r.prefill and r.load]
    return Disaggregated(
        requests=len(split),
        transferred_gb=sum(load.size_bytes for _, load in split) / 1e9,
        wait_ms=latency_of([float(load.start_us - prefill.end_us) for prefill, load in split]),
        transfer_ms=latency_of([float(load.end_us - load.start_us) for _, load in split]),
        link_busy=link_busy,
    )


def tier_hit_rates(pools: list[Pool], measures: Measures) -> dict[str, float]:
    """A split request's hits are those of its prefill."""
    names = [name for pool in pools if pool.fittings for name in pool.fittings.tiers]
    if not names:
        return {}
    loads = [(r.prefill or r).load for r in measures.requests if r.completed]
    host = sum(int(load.host_tokens) for load in loads if load)
    disk = sum(int(load.disk_tokens) for load in loads if load)
    tokens = {"device": measures.cached_tokens - host - disk, "host": host, "disk": disk}
    whole = max(1, measures.input_tokens)
    return {name: n / whole for name, n in tokens.items() if name in ("device", *names)}


def lora_use(pools: list[Pool], requests: list[Request]) -> LoraUse | None:
    if not any(pool.server.settings.max_loras for pool in pools):
        return None
    tallies = _tallies(pools)
    steps_us = sum(int(time.total_us) for tally in tallies for time in tally.by_limit)
    return LoraUse(
        adapters=len({request.adapter.id for request in requests if request.adapter}),
        loads_from_host=sum(int(tally.adapters_from_host) for tally in tallies),
        loads_from_disk=sum(int(tally.adapters_from_disk) for tally in tallies),
        load_share=min(
            1.0, sum(int(tally.adapter_load_us) for tally in tallies) / max(1, steps_us)
        ),
    )


def mechanism_warnings(
    pools: list[Pool], gateway: GatewaySetup, split: Disaggregated | None, lora: LoraUse | None
) -> list[str]:
    warnings = unvalidated_warnings(pools)
    if gateway.asks_to_split and not split:
        warnings.append("The gateway is set up to disaggregate, but no pool's role is prefill.")
    if "lora-affinity-scorer" in gateway.weights and not (lora and lora.adapters):
        warnings.append("lora-affinity-scorer has no effect: no stream has adapters.")
    warnings += pairing_warnings(pools)
    if split and not split.requests:
        warnings.append(
            "No completed request was split, so the prefill pool only adds cost. See "
            "gateway.disaggregation."
        )
    if lora and lora.load_share > _NOTABLE_LOADING and lora.loads_from_disk > lora.adapters:
        warnings.append(
            f"Loading adapters takes {lora.load_share:.0%} of step time. A higher "
            "engine.max_cpu_loras keeps more of them in host memory."
        )
    return warnings


def unvalidated_warnings(pools: list[Pool]) -> list[str]:
    used = either(list(dict.fromkeys(name for pool in pools for name in pool.unvalidated)))
    return [f"This result is not validated: no measured run has {used}."] * bool(used)


def _tallies(pools: list[Pool]) -> list[Tally]:
    return [pod.tally for pool in pools for pod in pool.pods]
