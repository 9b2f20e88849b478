"""A scenario in, a result out."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.catalog.pims import Pim
from dryserve.cluster.pool import Pool
from dryserve.cluster.wiring import build_cluster, usual_tokens_per_s
from dryserve.engine.encoder import encoder_assumptions
from dryserve.engine.loop import advance
from dryserve.engine.tally import Step
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import Constants, constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.results.schema import Result
from dryserve.results.summary import Setup, summarise
from dryserve.results.verdict import Verdict
from dryserve.scenario.factors import Factors
from dryserve.scenario.gateway_setup import GatewaySetup, set_up_gateway
from dryserve.scenario.load import load
from dryserve.scenario.schema import Scenario, ScenarioSource
from dryserve.workload.request import NEVER, Request
from dryserve.workload.streams import Progress, Source, open_sources
from dryserve.workload.traffic import Traffic

_EVENTS_BETWEEN_REPORTS = 2000
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
MOST_STEPS_ON_A_PAGE = 500_000  # About 100 MB, and a second or two to draw.


class Run(Struct, frozen=True):
    """A result, with the detail that reports draw on. The hardware is the first pool's."""

    result: Result
    model: Model
    gpu: Gpu | None  # None for another kind of device.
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
def rare_collections() -> Iterator[None]:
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


@rare_collections()
def run(
    scenario: Scenario,
    *,
    keep_segments: bool = False,
    keep_steps: bool = False,
    progress: Progress = lambda label, done, total: None,
    table: Constants | None = None,
    most_steps: int | None = None,
    factors: Factors | None = None,
) -> Run:
    """Runs a scenario that `load` has checked. What is kept costs memory, and changes no figure.

    A run that passes `most_steps` keeps none of them.
    """
    simulation = Simulation(
        scenario,
        lambda: open_sources(scenario, progress),
        keep_segments,
        keep_steps,
        table,
        factors,
    )
    counts = [source.expected_requests or 0 for source in simulation.sources]
    while simulation.advance(_EVENTS_BETWEEN_REPORTS):
        answered = simulation.traffic.answered
        progress("requests simulated", answered, sum(counts) if all(counts) else None)
        if most_steps is not None and simulation.steps_kept > most_steps:
            simulation.keep_no_steps()
            most_steps = None
    return simulation.finish()


class Simulation:
    """A run under way. Its sources are opened last, so that a long trace delays no refusal."""

    def __init__(
        self,
        scenario: Scenario,
        sources: Callable[[], list[Source]],
        keep_segments: bool = False,
        keep_steps: bool = False,
        table: Constants | None = None,
        factors: Factors | None = None,
    ) -> None:
        self.scenario = scenario
        self.pools = [
            Pool(scenario, n, table or constants(), factors) for n in range(len(scenario.pools()))
        ]
        self.gateway = set_up_gateway(scenario.gateway)
        self.sources = sources()
        self.traffic = Traffic([source.stream for source in self.sources], keep_segments)
        start_us = self.traffic.next_us
        if start_us == NEVER:
            raise InputError("workload: its spikes hold the rate at 0, so nothing would be sent.")
        self.cluster = build_cluster(scenario, self.gateway, self.pools, start_us, keep_steps)

    def advance(self, events: int) -> bool:
        """Whether more remain."""
        return advance(self.traffic, self.cluster, events)

    @property
    def steps_kept(self) -> int:
        return sum(len(pod.tally.steps or ()) for pod in self.cluster.fleet.pods)

    def keep_no_steps(self) -> None:
        self.cluster.fleet.keep_steps = False
        for pod in self.cluster.fleet.pods:
            pod.tally.steps = None

    def finish(self) -> Run:
        pools, gateway, requests = self.pools, self.gateway, self.traffic.sent
        warnings = [warning for pool in pools for warning in pool.warnings] + gateway.warnings
        warnings += [warning for source in self.sources for warning in source.warnings()]
        assumptions = _assumptions(pools, gateway, self.traffic)
        assumptions += [note for source in self.sources for note in source.assumptions]
        setup = Setup(self.scenario, gateway, list(dict.fromkeys(warnings)), assumptions)
        result, verdict = summarise(requests, self.cluster, setup)
        steps = [step for pod in self.cluster.fleet.pods for step in pod.tally.steps or ()]
        model, device, layout = (
            pools[0].server.model,
            pools[0].server.device,
            pools[0].server.layout,
        )
        gpu = device if isinstance(device, Gpu) else None
        return Run(result, model, gpu, layout.tp, verdict, requests, steps, layout, pools)


def _assumptions(pools: list[Pool], gateway: GatewaySetup, traffic: Traffic) -> list[str]:
    notes = []
    # CENT has no datasheet.
    if not all(pool.calibration or isinstance(pool.server.device, Pim) for pool in pools):
        notes = ["Step times come from datasheets and shared constants, not from your own server."]
    notes += [note for pool in pools for note in pool.assumptions if note]
    notes += [note for pool in pools for note in encoder_assumptions(pool.server.model)]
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
