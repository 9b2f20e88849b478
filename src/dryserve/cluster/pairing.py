"""Whether decode pools can take the KV of prefill pools."""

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
    prefills = [pool for pool in pools if pool.keys.role == "prefill"]
    for first, second in product(prefills, [pool for pool in pools if pool not in prefills]):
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
