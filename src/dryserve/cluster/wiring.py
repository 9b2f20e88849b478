"""Builds the cluster that a scenario describes."""

import math
from functools import partial

from msgspec.structs import replace

from dryserve.cluster.autoscaler import Autoscaler
from dryserve.cluster.clock import Clock
from dryserve.cluster.cluster import Cluster
from dryserve.cluster.dispatcher import Dispatcher
from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Lane
from dryserve.cluster.flow_control import Queues
from dryserve.cluster.gateway import Gateway
from dryserve.cluster.interrupter import Interrupter
from dryserve.cluster.lanes import tenants_of
from dryserve.cluster.pairing import check_pairs
from dryserve.cluster.policies.assembly import Assembly
from dryserve.cluster.policies.prefix_index import PrefixIndex
from dryserve.cluster.pool import Pool
from dryserve.engine.host_threads import HostThreads
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Scenario
from dryserve.workload.request import NEVER, US_PER_S

_BUCKET_SHARE = 0.5  # Assumed: of the prefill rate, which leaves the rest for decoding.
_BLIND_TO_ANSWERS = {
    *("llm-d", "round-robin", "random", "approximate"),
    *("always", "token-bucket", "saturation", "utilization-detector"),
    *("prefix-cache-scorer", "queue-scorer", "kv-cache-utilization-scorer"),
    *("running-requests-size-scorer", "load-aware-scorer", "no-hit-lru-scorer"),
    "lora-affinity-scorer",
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
        tenants_of(scenario, setup, pools, parts.detector),
        parts.admission(scenario, usual_tokens_per_s(pools)),
        Queues(setup.flow_control, parts.detector, parts.ordering) if setup.flow_control else None,
        parts.router(),
        _dispatcher(scenario, setup, fleet, index, parts),
    )
    fleet.on_ready = Interrupter(fleet, scenario.seed).watch
    scalers = {}
    for pool in pools:
        kept_out = pool.spot.kept_out if pool.spot else 0
        fleet.start(pool, pool.keys.first_replicas - kept_out, False)
        fleet.keep_out(pool, kept_out)
        if scaling := pool.keys.autoscaling:
            scalers[pool] = Autoscaler(scaling, pool, fleet, gateway.lanes, parts.detector)
        for number, loss in enumerate(pool.keys.losses):
            time_us = start_us + round(loss.at_s * US_PER_S)
            fleet.clock.at(time_us, partial(_lose, fleet, pool, number))
    gateway.on_empty_lane = partial(_wake_one, scalers)
    for lane in gateway.lanes:
        if lane.spillway:
            # By an alarm, so that the fleet does not change under a request that is being routed.
            lane.spillway.wake = lambda pool: fleet.clock.at(fleet.clock.now_us, scalers[pool].wake)
    # Draining and overflow both follow the requests in flight.
    counts_answers = scalers or any(pool.is_interrupted or pool.keys.overflow for pool in pools)
    counts_answers = counts_answers or is_split(scenario)  # A prefill's end starts a decode.
    # Where threads compete, a request's intake depends on the steps before it.
    competes = not all(HostThreads(pool.host).cores.are_quiet for pool in pools)
    return Cluster(
        gateway, not counts_answers and not competes and _ignores_answers(scenario, setup)
    )


def _dispatcher(
    scenario: Scenario,
    setup: GatewaySetup,
    fleet: Fleet,
    index: PrefixIndex | None,
    parts: Assembly,
) -> Dispatcher:
    if not is_split(scenario):
        return Dispatcher(fleet, index, parts.watchers)
    from dryserve.cluster.relay import Relay  # Kept out of start-up.

    check_pairs(list(fleet.pools.values()), setup)
    scorers = setup.scorers if setup.prefill_scorers is None else setup.prefill_scorers
    for_prefills = Assembly(replace(setup, scorers=scorers), scenario.seed, "prefill")
    return Relay(fleet, index, parts, for_prefills, setup.disaggregation)


def usual_tokens_per_s(pools: list[Pool]) -> int:
    """What a token bucket lets through unless it is told."""
    pools = [pool for pool in pools if pool.keys.role == "prefill"] or pools
    peak = sum(pool.prefill_tokens_per_s() * max(1, pool.keys.first_replicas) for pool in pools)
    return math.ceil(_BUCKET_SHARE * peak)


def _reads_index(setup: GatewaySetup, pools: list[Pool]) -> bool:
    has_choice = len(pools) > 1 or pools[0].keys.first_replicas > 1 or pools[0].keys.autoscaling
    return bool(
        (has_choice and setup.routing.name == "llm-d")
        or any(pool.keys.role == "prefill" for pool in pools)
        or any(c.code or c.name in ("slo-aware", "concurrency-detector") for c in setup.choices)
    )


def _ignores_answers(scenario: Scenario, setup: GatewaySetup) -> bool:
    """Whether all that is decided follows from arrivals and scrapes."""
    if any(stream.concurrency or stream.session for _, stream in scenario.streams()):
        return False
    return all(not choice.code and choice.name in _BLIND_TO_ANSWERS for choice in setup.choices)


def _wake_one(scalers: dict[Pool, Autoscaler], lane: Lane) -> None:
    if not any(pool.wanted for pool in lane.pools):
        for pool in lane.pools:
            if pool in scalers:
                scalers[pool].wake()
                return


def _lose(fleet: Fleet, pool: Pool, number: int) -> None:
    """The one that is named, or else the oldest."""
    loss = pool.keys.losses[number]
    pods = pool.pods if loss.replica is None else pool.pods[loss.replica : loss.replica + 1]
    if pod := next((pod for pod in pods if pod.end_us == NEVER), None):
        pool.lost[number] = pod
        fleet.lose(pod, loss.replaced)
