"""Works out which pools each stream may use, and in what order."""

import math

from dryserve.cluster.flight import Lane, Tenant
from dryserve.cluster.policies.saturation import Detector
from dryserve.cluster.pool import Pool
from dryserve.cluster.spillway import Spillway
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.schema import Scenario
from dryserve.workload.inputs import ttft_target
from dryserve.workload.request import NEVER, US_PER_S


def tenants_of(
    scenario: Scenario, setup: GatewaySetup, pools: list[Pool], detector: Detector
) -> list[Tenant]:
    by_name = {pool.name: pool for pool in pools}
    lanes = {p.name: Lane(p.name, [by_name[name] for name in p.chain]) for p in pools}
    lanes[""] = Lane("", [pool for pool in pools if pool.keys.role != "prefill"])
    holds_back = setup.flow_control or setup.admission.name == "saturation"
    ceiling = setup.flow_control.ceiling if setup.flow_control else 1.0
    for lane in lanes.values():
        tiers, apart = _tiers(lane.pools)
        if tiers:
            lane.pools = [pool for tier in (*tiers, apart) for pool in tier]
            lane.spillway = Spillway(tiers, apart, detector if holds_back else None, ceiling)

    tenants = []
    for _, stream in scenario.streams():
        lane = lanes[(stream.pool or "") if len(pools) > 1 else ""]
        timeout_us = round(stream.timeout_s * US_PER_S) if stream.timeout_s else NEVER
        target_ms, _ = ttft_target(scenario, stream) or (math.inf, 0)
        tenants.append(Tenant(lane, timeout_us, target_ms))
    return tenants


def _tiers(pools: list[Pool]) -> tuple[list[list[Pool]], list[Pool]]:
    """By the longest chain of overflows that leads to each; and those that are in no chain."""
    depths: dict[str, int] = {}
    for pool in pools:
        for depth, name in enumerate(pool.chain if pool.keys.overflow else ()):
            depths[name] = max(depth, depths.get(name, 0))
    tiers = [[p for p in pools if depths.get(p.name) == n] for n in sorted(set(depths.values()))]
    return tiers, [pool for pool in pools if pool.name not in depths]
