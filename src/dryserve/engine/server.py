"""A scenario's deployment, looked up and started."""

from msgspec import Struct

from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model
from dryserve.engine.host import Host
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.startup import start_engine, with_formats
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.rates import Software, rates
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.scenario.schema import Scenario


class Server(Struct, frozen=True):
    model: Model  # In the formats that it is served in.
    gpu: Gpu
    layout: Layout
    settings: EngineSettings
    slowdown: float = 1.0

    def timer(self, table: Constants) -> StepTimer:
        layout, release = self.layout, nearest_release(self.settings.version, self.settings.name)
        software = Software(release.engine, release.sorts_logits, release.pads_every_expert)
        found = rates(self.model, self.gpu, layout.tp, software, table)
        return StepTimer(self.model, layout.tp, found, layout.pp, layout.ep, self.slowdown)

    def host(self, table: Constants) -> Host:
        return Host(table.fitted, self.settings.name, self.slowdown)


def start_server(scenario: Scenario, pool: int = 0) -> tuple[Server, list[str]]:
    """A replica of that pool, with warnings. Raises where the real one would not start."""
    place, deployment = scenario.pools()[pool]
    layout = Layout(deployment.tp, deployment.pp, deployment.ep)
    model, model_warnings = find_model(scenario.model)
    model = with_formats(model, deployment)
    try:
        gpu = find_gpu(deployment.device)
        settings, warnings = start_engine(
            model, gpu, layout.tp, deployment.engine, layout.pp, layout.ep
        )
    except InputError as error:
        raise InputError(_about(place, str(error))) from None
    warnings = [_about(place, warning) for warning in warnings]
    return Server(model, gpu, layout, settings, deployment.slowdown), model_warnings + warnings


def _about(place: str, message: str) -> str:
    """Start-up knows of one deployment only. In a list, the message must say which."""
    if place == "deployment":
        return message
    renamed = message.replace("deployment.", f"{place}.")
    return renamed if renamed.startswith(place) else f"{place}: {renamed}"
