"""A scenario's deployment, looked up and started."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.drafters import drafter_of
from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model
from dryserve.catalog.prices import gpu_rental
from dryserve.catalog.rental import Rental
from dryserve.engine.adapter_setup import with_adapter_slots
from dryserve.engine.blink.startup import blink_assumptions, move_to_dpu, start_blink
from dryserve.engine.host import Host
from dryserve.engine.host_factors import least_added_ms, scale_host
from dryserve.engine.host_setup import (
    HOST_FLAGS,
    check_host,
    cores_of,
    host_assumptions,
    place_on_host,
    resolved_host,
)
from dryserve.engine.places import about
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.startup import start_on_layout, with_formats
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.drafting import Drafting
from dryserve.hardware.gpu.exchange import SharedExperts
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.lora import Adapting
from dryserve.hardware.gpu.network import across_nodes
from dryserve.hardware.gpu.power import power_assumptions
from dryserve.hardware.gpu.rates import Rates, Software, rate_assumptions, rates
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.scenario.factors import AT_PEAK, DEFAULTS, LEAST_FACTOR, Factors
from dryserve.scenario.host import HostKeys
from dryserve.scenario.schema import Engine, Prices, Scenario


class Server(Struct, frozen=True):
    """On GPUs. `AnyServer` says what its methods are for."""

    model: Model  # In the formats that it is served in.
    gpu: Gpu
    layout: Layout
    settings: EngineSettings
    slowdown: float = 1.0
    host_keys: HostKeys = HostKeys()  # With what its profile gives.
    host_notes: tuple[str, ...] = ()
    factors: Factors = DEFAULTS

    @property
    def device(self) -> Gpu:
        return self.gpu

    @property
    def device_count(self) -> int:
        return self.layout.gpus

    @property
    def label(self) -> str:
        layout = self.layout
        ways = {"tp": layout.tp, "pp": layout.pp, "dp": layout.dp, "ep": layout.ep}
        split = ", ".join(f"{key} {n}" for key, n in ways.items() if n > 1)
        return f"{layout.gpus} x {self.gpu.name}" + f" ({split})" * (layout.pp * layout.ep > 1)

    @property
    def purchase_usd(self) -> float | None:
        return None

    def rental(self, prices: Prices, spot: bool) -> Rental | None:
        return gpu_rental(self.gpu.name, self.layout.gpus, prices, spot)

    def assumptions(self, table: Constants) -> list[str]:
        return [
            *rate_assumptions(self.model, self.gpu, self.layout.gpus),
            *power_assumptions(self.gpu, table.fitted),
            *self.host_notes,
        ]

    @property
    def documented_floor(self) -> int:
        """vLLM's least host cores: one for each engine, each API process and each GPU."""
        return self.layout.dp + self.settings.api_server_count + self.layout.gpus

    def timer(self, table: Constants) -> StepTimer:
        settings, found = self.settings, self._rates(table, self.factors)
        timer = self._timer_of(self.model, found)
        if drafter := drafter_of(self.model, settings.speculative):
            own = self._timer_of(drafter.model, self._rates(table, self.factors, drafter.model))
            timer.add(Drafting(own, settings.draft_tokens, drafter.join_weights, found.head))
        if settings.max_loras:
            timer.add(Adapting(self.model, settings.max_lora_rank, self.layout.tp, found))
        return timer

    @property
    def is_short_of_cores(self) -> bool:
        keys = self.host_keys
        return (keys.reserved_cores or cores_of(keys, self.layout.gpus)) < self.documented_floor

    def host(self, table: Constants) -> Host:
        costs = Host(table.fitted, self.settings.name, self.slowdown)
        if self.settings.control == "blink":
            move_to_dpu(costs, self.host_keys.dpu)
        else:
            place_on_host(costs, self.host_keys, self.settings, self.layout.gpus)
        scale_host(costs, self.factors)
        return costs

    def least_factors(self, table: Constants) -> Factors:
        """Those at which the main kernels reach the datasheet's peaks."""
        usual, peak = self._rates(table, DEFAULTS), self._rates(table, AT_PEAK)
        pairs = [(usual.gemm, peak.gemm)] + [(usual.experts, peak.experts)] * bool(
            self.model.experts
        )
        return Factors(
            compute=min(own.flops_per_s / best.flops_per_s for own, best in pairs),
            decode_compute=LEAST_FACTOR,  # It has no effect.
            memory=min(own.bytes_per_s / best.bytes_per_s for own, best in pairs),
            prefill_attention=usual.prefill_attention.flops_per_s
            / peak.prefill_attention.flops_per_s,
            decode_attention=usual.decode_attention.bytes_per_s / peak.decode_attention.bytes_per_s,
            overhead=LEAST_FACTOR,
            host=LEAST_FACTOR,
            added_request_ms=least_added_ms(replace(self, factors=DEFAULTS).host(table)),
        )

    def _timer_of(self, model: Model, found: Rates) -> StepTimer:
        layout = self.layout
        timer = StepTimer(model, layout.tp, found, layout.pp, layout.ep, self.slowdown, layout.dp)
        if layout.dp > 1 and model.experts:
            timer.add(SharedExperts(model, model.experts, self.gpu, layout, found))
        return timer

    def _rates(self, table: Constants, factors: Factors, model: Model | None = None) -> Rates:
        layout = self.layout
        release = nearest_release(self.settings.version, self.settings.name)
        software = Software(release.engine, release.sorts_logits, release.pads_every_expert)
        in_node = min(layout.tp, layout.network.gpus_per_node)
        found = rates(model or self.model, self.gpu, in_node, software, table, factors)
        if layout.nodes == 1:
            return found
        return replace(found, link=across_nodes(found.link, self.gpu, layout))


def _start_engine(
    model: Model, gpu: Gpu, layout: Layout, flags: Engine, host: HostKeys
) -> tuple[EngineSettings, list[str]]:
    if host.control == "blink":
        return start_blink(model, gpu, layout, flags, host)
    if not model.pooling:
        return start_on_layout(model, gpu, layout, flags)
    from dryserve.engine.encoder_on_gpu import start_encoder_on_gpu  # Kept out of start-up.

    return start_encoder_on_gpu(model, gpu, layout, flags)


def start_server(scenario: Scenario, pool: int = 0) -> tuple[Server, list[str]]:
    """A replica of that pool of GPUs, with warnings. Raises where the real one would not start."""
    place, deployment = scenario.pools()[pool]
    layout = Layout(deployment.tp, deployment.pp, deployment.ep, deployment.dp, deployment.network)
    model, model_warnings = find_model(scenario.model)
    model = with_formats(model, deployment)
    try:
        gpu = find_gpu(deployment.device)
        flags = with_adapter_slots(scenario, pool)
        if layout.dp > 1 and flags.api_server_count == 1:  # vLLM then starts one for each rank.
            flags = replace(flags, api_server_count=layout.dp)
        host, profile_notes, doubts = resolved_host(deployment.host)
        settings, warnings = _start_engine(model, gpu, layout, flags, host)
        settings = replace(settings, **{key: getattr(flags, key) for key in HOST_FLAGS})
        warnings += check_host(host, model, layout.gpus) + doubts
    except InputError as error:
        raise InputError(about(place, str(error))) from None
    warnings = [about(place, warning) for warning in warnings]
    notes = (
        blink_assumptions(host.dpu, settings)
        if host.control == "blink"
        else profile_notes + host_assumptions(host, settings, layout.gpus)
    )
    server = Server(
        model,
        gpu,
        layout,
        settings,
        deployment.slowdown,
        host,
        tuple(about(place, note) for note in notes),
    )
    return server, model_warnings + warnings
