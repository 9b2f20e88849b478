"""A scenario in, a result out."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.cluster.pool import Pool
from dryserve.cluster.wiring import build_cluster, usual_tokens_per_s
from dryserve.engine.loop import advance
from dryserve.engine.tally import Step
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import Constants, constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.results.schema import Result
from dryserve.results.summary import Setup, summarise
from dryserve.results.verdict import Verdict
from dryserve.scenario.gateway_setup import GatewaySetup, set_up_gateway
from dryserve.scenario.load import load
from dryserve.scenario.schema import Scenario, ScenarioSource
from dryserve.workload.request import NEVER, Request
from dryserve.workload.streams import Progress, open_sources
from dryserve.workload.traffic import Traffic

_EVENTS_BETWEEN_REPORTS = 2000
_OBJECTS_BETWEEN_COLLECTIONS = 500_000


class Run(Struct, frozen=True):
    """A result, with the detail that reports draw on. The hardware is the first pool's."""

    result: Result
    model: Model
    gpu: Gpu
    tp: int
    verdict: Verdict
    requests: list[Request]
    steps: list[Step]  # Replica after replica.
    layout: Layout = Layout()
    pools: list[Pool] = []


def simulate(scenario: ScenarioSource) -> Result:
    """How a deployment behaves. Takes a path, a dict or a `Scenario`; raises `InputError`."""
    return run(load(scenario)).result


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A run makes hardly any cycles, yet the collector would spend a fifth of it on the caches."""
    young, *older = gc.get_threshold()
    raises = 0 < young < _OBJECTS_BETWEEN_COLLECTIONS  # Not if another thread's run already has.
    if raises:
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, *older)
    try:
        yield
    finally:
        if raises:
            gc.set_threshold(young, *older)


@_rare_collections()
def run(
    scenario: Scenario,
    *,
    keep_segments: bool = False,
    keep_steps: bool = False,
    progress: Progress = lambda label, done, total: None,
    table: Constants | None = None,
) -> Run:
    """Runs a scenario that `load` has checked. What is kept costs memory, and changes no figure."""
    pools = [Pool(scenario, index, table or constants()) for index in range(len(scenario.pools()))]
    gateway = set_up_gateway(scenario.gateway)
    sources = open_sources(scenario, progress)
    traffic = Traffic([source.stream for source in sources], keep_segments)
    if traffic.next_us == NEVER:
        raise InputError("workload: its spikes hold the rate at 0, so nothing would be sent.")
    cluster = build_cluster(scenario, gateway, pools, traffic.next_us, keep_steps)

    counts = [source.expected_requests or 0 for source in sources]
    while advance(traffic, cluster, _EVENTS_BETWEEN_REPORTS):
        progress("requests simulated", traffic.answered, sum(counts) if all(counts) else None)

    warnings = [warning for pool in pools for warning in pool.warnings] + gateway.warnings
    warnings += [warning for source in sources for warning in source.warnings()]
    assumptions = _assumptions(pools, gateway, traffic)
    setup = Setup(scenario, gateway, list(dict.fromkeys(warnings)), assumptions)
    result, verdict = summarise(traffic.sent, cluster, setup)
    steps = [step for pod in cluster.fleet.pods for step in pod.tally.steps or ()]
    first = pools[0].server
    return Run(
        result,
        first.model,
        first.gpu,
        first.layout.tp,
        verdict,
        traffic.sent,
        steps,
        first.layout,
        pools,
    )


def _assumptions(pools: list[Pool], gateway: GatewaySetup, traffic: Traffic) -> list[str]:
    notes = ["Step times come from datasheets and shared constants, not from your own server."]
    notes += [note for pool in pools for note in pool.assumptions if note]
    if sum(len(pool.pods) for pool in pools) > 1:
        notes.append("The gateway adds no latency, and was not checked against a measured cluster.")
    if gateway.admission.name == "token-bucket" and not gateway.admission.settings.tokens_per_s:
        notes.append(
            f"The bucket lets through {usual_tokens_per_s(pools):,} prompt tokens a second, half "
            "of what the replicas can prefill. Set gateway.admission.tokens_per_s."
        )
    caches = any(pool.server.settings.enable_prefix_caching for pool in pools)
    if caches and not traffic.shares_prefixes:
        notes.append("The workload names no shared prefixes, so no prompt hits the cache.")
    return list(dict.fromkeys(notes))
