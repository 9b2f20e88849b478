"""What a pool asks of its replicas' server, whatever the device, and which one it starts."""

from typing import Protocol

from dryserve.catalog.any_device import Device, find_device
from dryserve.catalog.cpus import Cpu
from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import GGUF_FORMATS, Model
from dryserve.catalog.models import find_model
from dryserve.catalog.pims import Pim
from dryserve.catalog.rental import Rental
from dryserve.engine.combinations import check_combinations
from dryserve.engine.encoder import check_kind_of_model
from dryserve.engine.host import HostCosts
from dryserve.engine.host_setup import HOST_FLAGS
from dryserve.engine.places import about
from dryserve.engine.server import start_server
from dryserve.engine.settings import EngineSettings
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.step import Timer
from dryserve.scenario.host import HostKeys
from dryserve.scenario.schema import Deployment, Engine, Prices, Scenario


class AnyServer(Protocol):
    @property
    def model(self) -> Model:
        """In the formats that it is served in."""

    @property
    def device(self) -> Device: ...

    @property
    def device_count(self) -> int:
        """GPUs, virtual machines or PIM devices."""

    @property
    def label(self) -> str:
        """Of its hardware, as "2 x H100-SXM"."""

    @property
    def layout(self) -> Layout:
        """Its `pp` counts the batches that are in flight."""

    @property
    def settings(self) -> EngineSettings: ...

    @property
    def purchase_usd(self) -> float | None:
        """Of one replica, where the catalogue can tell."""

    def rental(self, prices: Prices, spot: bool) -> Rental | None:
        """The cheapest that is listed for one replica."""

    def assumptions(self, table: Constants) -> list[str]: ...

    def timer(self, table: Constants) -> Timer: ...

    def host(self, table: Constants) -> HostCosts: ...


def start_any_server(scenario: Scenario, pool: int = 0) -> tuple[AnyServer, list[str]]:
    """A replica of that pool, with warnings. Raises where the real one would not start."""
    place, deployment = scenario.pools()[pool]
    model, model_warnings = find_model(scenario.model)
    device = find_device(deployment.device, f"{place}.device")
    _check_kind(deployment, device, place)
    check_kind_of_model(model, deployment, place)
    check_combinations(scenario, pool, model, device)
    if isinstance(device, Gpu):
        return start_server(scenario, pool)
    try:
        server, warnings = _start_other(model, device, deployment)
    except InputError as error:
        raise InputError(about(place, str(error))) from None
    return server, model_warnings + [about(place, warning) for warning in warnings]


def _start_other(
    model: Model, device: Cpu | Pim, deployment: Deployment
) -> tuple[AnyServer, list[str]]:
    """The imports are kept out of a GPU run's start-up."""
    if isinstance(device, Cpu):
        from dryserve.engine.cpu.server import start_cpu_server

        return start_cpu_server(model, device, deployment)
    from dryserve.engine.pim_server import start_pim_server

    return start_pim_server(model, device, deployment)


def _check_kind(keys: Deployment, device: Device, place: str) -> None:
    """Refuses the keys of another kind of device."""
    engine, is_cpu = keys.engine, isinstance(device, Cpu)
    for_cpus = {
        "cpu": keys.cpu is not None,
        "engine.name: llama.cpp": engine.name == "llama.cpp",
        f"weight_dtype: {keys.weight_dtype}": keys.weight_dtype in GGUF_FORMATS,
        "engine.ubatch_size": engine.ubatch_size is not None,
    }
    for key, is_given in for_cpus.items():
        if is_given and not is_cpu:
            hint = f" For a GPU's host, set {place}.host.cores (--host-cores)."
            raise InputError(
                f"{place}.{key} is modelled only on CPUs, and {device.name} is none."
                + hint * bool(key == "cpu" and isinstance(device, Gpu))
            )
    unset = Engine()
    for_gpus = [f"engine.{k}" for k in HOST_FLAGS if getattr(engine, k) != getattr(unset, k)]
    for_gpus += ["host"] * (keys.host != HostKeys())
    if for_gpus and not isinstance(device, Gpu):
        raise InputError(
            f"{place}.{for_gpus[0]} is modelled only for the host of a GPU, and {device.name} is "
            "none." + f" Its own cores are {place}.cpu.cores." * (is_cpu and bool(keys.host.cores))
        )
    if keys.pim is not None and not isinstance(device, Pim):
        raise InputError(f"{place}.pim is for processing-in-memory, and {device.name} is not that.")
