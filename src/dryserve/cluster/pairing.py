"""Whether decode pools can take the KV of prefill pools."""

from collections.abc import Iterator
from itertools import product

from dryserve.cluster.pool import Pool
from dryserve.errors import InputError
from dryserve.scenario.gateway_setup import GatewaySetup


def check_pairs(pools: list[Pool], setup: GatewaySetup) -> None:
    if setup.admission.name == "slo-aware":
        raise InputError(
            "gateway.admission: slo-aware is not modelled with a prefill pool, since it foresees "
            "TTFT from one replica's queue. Use saturation or token-bucket."
        )
    for first, second in _pairs(pools):
        engines = [pool.server.settings.name for pool in (first, second)]
        formats = [pool.server.model.kv_dtype for pool in (first, second)]
        if len(set(engines) - {"pim"}) > 1:
            raise InputError(
                f"{first.place}.engine.name is {engines[0]} and {second.place}.engine.name is "
                f"{engines[1]}: KV that moves between engines is not modelled."
            )
        if formats[0] != formats[1]:
            raise InputError(
                f"{first.place} keeps its KV in {formats[0]} and {second.place} in {formats[1]}, "
                "and a transfer does not convert it. Give both the same engine.kv_cache_dtype."
            )


def pairing_warnings(pools: list[Pool]) -> list[str]:
    """What can be simulated, but not started with vLLM's NixlConnector."""
    faults = []
    for first, second in _pairs(pools):
        if first.server.settings.name == second.server.settings.name == "vllm":
            low, high = sorted((first.keys.tp, second.keys.tp))
            if second.keys.pp > 1:
                faults.append(f"stages on the decode side ({second.place}.pp)")
            if not heads_map(low, high):
                faults.append(f"tp {low} beside tp {high}, which it does not divide")
    return [f"vLLM's NIXL connector refuses {fault}." for fault in dict.fromkeys(faults)]


def heads_map(tp: int, other_tp: int) -> bool:
    """vLLM maps the KV heads of one side onto the other's only if one `tp` divides the other."""
    return max(tp, other_tp) % min(tp, other_tp) == 0


def _pairs(pools: list[Pool]) -> Iterator[tuple[Pool, Pool]]:
    prefills = [pool for pool in pools if pool.keys.role == "prefill"]
    return product(prefills, [pool for pool in pools if pool not in prefills])
