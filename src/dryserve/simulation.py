"""A scenario in, a result out."""

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.catalog.prices import lowest_price
from dryserve.engine.loop import advance
from dryserve.engine.replica import Replica
from dryserve.engine.server import start_server
from dryserve.engine.tally import Step
from dryserve.hardware.gpu.constants import Constants, constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.power import power_assumptions
from dryserve.hardware.gpu.rates import rate_assumptions
from dryserve.results.schema import Result
from dryserve.results.summary import Setup, summarise
from dryserve.results.verdict import Verdict
from dryserve.scenario.load import load
from dryserve.scenario.schema import Deployment, Scenario, ScenarioSource
from dryserve.workload.request import Request
from dryserve.workload.streams import Progress, open_sources
from dryserve.workload.traffic import Traffic

_EVENTS_BETWEEN_REPORTS = 2000


class Run(Struct, frozen=True):
    """A result, with the detail that reports draw on."""

    result: Result
    model: Model
    gpu: Gpu
    tp: int
    verdict: Verdict
    requests: list[Request]
    steps: list[Step]
    layout: Layout = Layout()


def simulate(scenario: ScenarioSource) -> Result:
    """How a deployment behaves. Takes a path, a dict or a `Scenario`; raises `InputError`."""
    return run(load(scenario)).result


def run(
    scenario: Scenario,
    *,
    keep_segments: bool = False,
    keep_steps: bool = False,
    progress: Progress = lambda label, done, total: None,
    table: Constants | None = None,
) -> Run:
    """Runs a scenario that `load` has checked. What is kept costs memory, and changes no figure."""
    server, start_warnings = start_server(scenario)
    model, gpu, settings, gpus = server.model, server.gpu, server.settings, server.layout.gpus
    table = table or constants()
    replica = Replica(settings, server.timer(table), gpu.family, keep_steps, server.host(table))

    sources = open_sources(scenario, progress)
    traffic = Traffic([source.stream for source in sources], keep_segments)
    counts = [source.expected_requests or 0 for source in sources]
    while advance(traffic, replica, _EVENTS_BETWEEN_REPORTS):
        progress("requests simulated", traffic.answered, sum(counts) if all(counts) else None)

    usd_per_hour, price_note = _price(scenario.deployment, gpu, gpus)
    assumptions = [
        "Step times come from datasheets and shared constants, not from your own server.",
        *rate_assumptions(model, gpu, gpus),
        *power_assumptions(gpu, table.fitted),
        price_note,
    ]
    if settings.enable_prefix_caching and not traffic.shares_prefixes:
        assumptions.append("The workload names no shared prefixes, so no prompt hits the cache.")
    warnings = [*start_warnings, *(w for s in sources for w in s.warnings())]
    if usd_per_hour is None:
        warnings.append(f"The catalogue has no price for {gpu.name}: set deployment.usd_per_hour.")
    setup = Setup(
        server=server,
        timer=replica.timer,
        host=replica.host,
        slo=scenario.slo,
        usd_per_hour=usd_per_hour,
        warnings=warnings,
        assumptions=[note for note in assumptions if note],
    )
    result, verdict = summarise(traffic.sent, replica.tally, setup)
    steps = replica.tally.steps or []
    return Run(result, model, gpu, server.layout.tp, verdict, traffic.sent, steps, server.layout)


def _price(deployment: Deployment, gpu: Gpu, gpus: int) -> tuple[float | None, str]:
    """The replica's price, and where it comes from unless the user gave it."""
    price = lowest_price(gpu.name)
    if deployment.usd_per_hour is not None or price is None:
        return deployment.usd_per_hour, ""
    return price.usd_per_gpu_hour * gpus, (
        f"${price.usd_per_gpu_hour:.2f} a GPU-hour is the lowest on-demand price listed "
        f"({price.provider}, {price.date})."
    )
