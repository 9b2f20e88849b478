"""What a run may spend before it is hopeless: its targets' misses, and its queue."""

import math

from msgspec.structs import asdict

from dryserve.planning.hopeless import Allowance, Lookout
from dryserve.planning.loads import is_steady, slos
from dryserve.simulation import Simulation
from dryserve.workload.streams import Source

_CHANCE_SIGMAS = 5


def lookout_for(simulation: Simulation) -> Lookout:
    scenario, most = simulation.scenario, list(map(most_requests, simulation.sources))
    allowances = [
        Allowance(key, limit_ms, group, sum(most[index] for index in group))
        for slo, group in slos(scenario)
        for key, limit_ms in asdict(slo).items()
        if limit_ms is not None
    ]
    streams, pools = [stream for _, stream in scenario.streams()], simulation.pools
    most_waiting = math.inf
    waits_by_design = simulation.gateway.flow_control or any(
        pool.keys.autoscaling or pool.is_interrupted or pool.keys.engine.max_batch_wait_ms
        for pool in pools
    )
    if is_steady(scenario) and all(stream.rate for stream in streams) and not waits_by_design:
        burstiness = min(1, *(stream.burstiness or 1 for stream in streams))
        most_waiting = _CHANCE_SIGMAS * math.sqrt(sum(most) / burstiness)
        most_waiting += 2 * len(simulation.cluster.fleet.pods)
    shares = any(s.prefix or s.distinct_prompts or s.session or s.trace for s in streams)
    return Lookout(allowances, most_waiting, sum(most) / 2 if shares else 0)


def most_requests(source: Source) -> float:
    stream, expected = source.workload, source.expected_requests
    if stream.requests or (stream.trace and expected and not stream.rate):
        return stream.requests or expected or 0
    if expected is None:
        return math.inf
    return expected + _CHANCE_SIGMAS * math.sqrt(expected / min(1, stream.burstiness or 1))
