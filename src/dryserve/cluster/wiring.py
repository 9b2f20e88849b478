"""Builds the cluster that a scenario describes."""

import math
from functools import partial

from dryserve.cluster.autoscaler import Autoscaler
from dryserve.cluster.clock import Clock
from dryserve.cluster.cluster import Cluster
from dryserve.cluster.dispatcher import Dispatcher
from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Lane, Tenant
from dryserve.cluster.flow_control import Queues
from dryserve.cluster.gateway import Gateway
from dryserve.cluster.policies.assembly import Assembly
from dryserve.cluster.pool import Pool
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import NEVER, US_PER_S

_BUCKET_SHARE = 0.5  # Assumed: of the prefill rate, which leaves the rest for decoding.
_BLIND_TO_ANSWERS = {
    *("llm-d", "round-robin", "random", "approximate"),
    *("always", "token-bucket", "saturation", "utilization-detector"),
    *("prefix-cache-scorer", "queue-scorer", "kv-cache-utilization-scorer"),
    *("running-requests-size-scorer", "load-aware-scorer", "no-hit-lru-scorer"),
}


def build_cluster(
    scenario: Scenario, setup: GatewaySetup, pools: list[Pool], start_us: int, keep_steps: bool
) -> Cluster:
    """Its first replicas are ready at `start_us`."""
    fleet = Fleet(pools, Clock(start_us), keep_steps)
    parts = Assembly(setup, scenario.seed)
    index = None
    if _reads_index(setup, pools):
        index = parts.index(pools[0].server.settings.block_size)
        fleet.publishes_kv_events = setup.prefix_index.name == "precise"
    gateway = Gateway(
        setup,
        _tenants(scenario, pools),
        parts.admission(scenario, usual_tokens_per_s(pools)),
        Queues(setup.flow_control, parts.detector, parts.ordering) if setup.flow_control else None,
        parts.router(),
        Dispatcher(fleet, index, parts.watchers),
    )
    scalers = []
    for pool in pools:
        fleet.start(pool, pool.keys.first_replicas, False)
        if pool.keys.autoscaling:
            scalers.append(Autoscaler(pool.keys.autoscaling, pool, fleet, gateway.lanes))
        for number, loss in enumerate(pool.keys.losses):
            time_us = start_us + round(loss.at_s * US_PER_S)
            fleet.clock.at(time_us, partial(_lose, fleet, pool, number))
    gateway.on_empty_lane = partial(_wake_one, scalers)
    return Cluster(gateway, not scalers and _ignores_answers(scenario, setup))


def usual_tokens_per_s(pools: list[Pool]) -> int:
    """What a token bucket lets through unless it is told."""
    peak = sum(pool.prefill_tokens_per_s() * max(1, pool.keys.first_replicas) for pool in pools)
    return math.ceil(_BUCKET_SHARE * peak)


def _reads_index(setup: GatewaySetup, pools: list[Pool]) -> bool:
    has_choice = len(pools) > 1 or pools[0].keys.first_replicas > 1 or pools[0].keys.autoscaling
    return bool(
        (has_choice and setup.routing.name == "llm-d")
        or any(c.code or c.name in ("slo-aware", "concurrency-detector") for c in setup.choices)
    )


def _ignores_answers(scenario: Scenario, setup: GatewaySetup) -> bool:
    """Whether all that is decided follows from arrivals and scrapes."""
    if any(stream.concurrency or stream.session for _, stream in scenario.streams()):
        return False
    return all(not choice.code and choice.name in _BLIND_TO_ANSWERS for choice in setup.choices)


def _tenants(scenario: Scenario, pools: list[Pool]) -> list[Tenant]:
    lanes = {pool.name: Lane(pool.name, [pool]) for pool in pools} | {"": Lane("", pools)}
    tenants = []
    for _, stream in scenario.streams():
        lane = lanes[(stream.pool or "") if len(pools) > 1 else ""]
        timeout_us = round(stream.timeout_s * US_PER_S) if stream.timeout_s else NEVER
        target_ms, _ = (stream.slo or scenario.slo).strictest_ttft() or (math.inf, 0)
        tenants.append(Tenant(lane, timeout_us, target_ms))
    return tenants


def _wake_one(scalers: list[Autoscaler], lane: Lane) -> None:
    if not any(pool.wanted for pool in lane.pools):
        for scaler in scalers:
            if scaler.pool in lane.pools:
                scaler.wake()
                return


def _lose(fleet: Fleet, pool: Pool, number: int) -> None:
    """The one that is named, or else the oldest."""
    loss = pool.keys.losses[number]
    pods = pool.pods if loss.replica is None else pool.pods[loss.replica : loss.replica + 1]
    if pod := next((pod for pod in pods if pod.end_us == NEVER), None):
        pool.lost[number] = pod
        fleet.lose(pod, loss.replaced)
