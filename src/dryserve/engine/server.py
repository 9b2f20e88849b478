"""A scenario's deployment, looked up and started."""

from msgspec import Struct

from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model
from dryserve.engine.host import Host
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.startup import start_engine, with_formats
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

    def timer(self, table: Constants) -> StepTimer:
        layout, release = self.layout, nearest_release(self.settings.version, self.settings.name)
        software = Software(release.engine, release.sorts_logits, release.pads_every_expert)
        found = rates(self.model, self.gpu, layout.tp, software, table)
        return StepTimer(self.model, layout.tp, found, layout.pp, layout.ep)

    def host(self, table: Constants) -> Host:
        return Host(table.fitted, self.settings.name)


def start_server(scenario: Scenario) -> tuple[Server, list[str]]:
    """With warnings. Raises where the real one would not start."""
    deployment = scenario.deployment
    layout = Layout(deployment.tp, deployment.pp, deployment.ep)
    gpu = find_gpu(deployment.device)
    model, model_warnings = find_model(scenario.model)
    model = with_formats(model, deployment)
    settings, warnings = start_engine(
        model, gpu, layout.tp, deployment.engine, layout.pp, layout.ep
    )
    return Server(model, gpu, layout, settings), model_warnings + warnings
