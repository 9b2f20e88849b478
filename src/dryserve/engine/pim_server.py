"""A system of processing-in-memory devices as one replica, in which a query holds a slot."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import KEY, VALUE_BYTES, Design, changes, design_of
from dryserve.catalog.pims import Pim
from dryserve.catalog.prices import price_of
from dryserve.catalog.rental import Rental
from dryserve.engine.host import HostCosts
from dryserve.engine.pim_refusals import (
    check_keys,
    check_model,
    idle_key_warnings,
    unchecked_warnings,
)
from dryserve.engine.pim_slots import slot_settings
from dryserve.engine.settings import EngineSettings
from dryserve.engine.startup import with_formats
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.pim.cost import system_usd
from dryserve.hardware.pim.layouts import choose_placement
from dryserve.hardware.pim.placement import Placement, kv_capacity_tokens, system_label
from dryserve.hardware.pim.system import System
from dryserve.hardware.pim.timer import RoundTimer
from dryserve.scenario.pim import PimSystem
from dryserve.scenario.schema import Deployment, Prices

_NOTABLE_SHARE = 0.1  # Of the KV cache.


class PimServer(Struct, frozen=True, kw_only=True):
    """`AnyServer` says what its methods are for."""

    model: Model
    device: Pim
    keys: PimSystem
    design: Design
    placement: Placement
    settings: EngineSettings
    purchase_usd: float
    slowdown: float

    @property
    def device_count(self) -> int:
        return self.placement.devices

    @property
    def label(self) -> str:
        placement = self.placement
        return system_label(self.device.name, placement.mapping, placement.devices, placement.tp)

    @property
    def layout(self) -> Layout:
        """All of the pipeline's queries are one batch."""
        return Layout(self.placement.tp)

    def rental(self, prices: Prices, spot: bool) -> Rental | None:
        price_of(self.device.name, prices)  # Nobody rents it. This refuses a GPU's price for it.
        return None

    def assumptions(self, table: Constants) -> list[str]:
        placement, name = self.placement, self.device.name
        changed = changes(self.device, self.design)
        unset = [key for key in ("devices", "mapping") if getattr(self.keys, key) is None]
        notes = {
            f"The system is {self.label}. Set {KEY}.{' and '.join(unset)}.": unset,
            f"{name}'s design is changed in {', '.join(changed)}. Its simulator was not run with "
            "those values.": changed,
            f"The checkpoint's fp16 weights are taken as bf16, in which {name} computes.": (
                self.model.weight_dtype == "fp16"
            ),
            "A round of the pipeline takes a token's latency at its queries' mean context. If "
            "none could overtake, the longest would set the pace.": self.settings.max_num_seqs > 1,
            f"The {self.model.layers} blocks are taken as even over {placement.stages} stages, "
            f"though some hold {placement.blocks_per_stage}.": self.model.layers % placement.stages,
            f"The host's only cost is {self.design.host.sampling_us / 1000:g} ms to sample a "
            "token. Embedding tables take no room, and DRAM is never refreshed.": True,
        }
        return [note for note, applies in notes.items() if applies]

    def system(self) -> System:
        return System(self.model, self.design, self.placement, self.keys.quirks)

    def timer(self, table: Constants) -> RoundTimer:
        return RoundTimer(self.system(), self.settings.max_num_seqs, self.slowdown)

    def host(self, table: Constants) -> HostCosts:
        """Sampling is part of a token's latency."""
        host = HostCosts(1, 0.0, 0.0)  # One tick, so that queries sent together start together.
        host.request_us = host.tokenise_us_per_token = host.stream_us_per_token = 0.0
        return host


def start_pim_server(model: Model, pim: Pim, deployment: Deployment) -> tuple[PimServer, list[str]]:
    """With warnings. Raises where the model does not fit, or is not modelled."""
    keys, flags = deployment.pim or PimSystem(), deployment.engine
    check_keys(pim, deployment)
    design = design_of(pim, keys)
    model = replace(with_formats(model, deployment), kv_dtype="16-bit")
    check_model(model, pim, design.memory, flags.max_model_len or model.context)
    placement = choose_placement(model, pim, design, keys, deployment.tp)
    capacity = kv_capacity_tokens(model, design.memory, placement)
    settings, slot_warnings = slot_settings(model, placement.stages, capacity, flags, keys.quirks)

    warnings = [
        f"{pim.name} has not been built. This model of it was checked against its authors' "
        "simulator, not against hardware.",
        *unchecked_warnings(model, pim),
        *idle_key_warnings(changes(pim, design), deployment),
        *slot_warnings,
        *_room_warnings(model, design, placement, capacity),
    ]
    if keys.quirks:
        warnings.append(
            f"{KEY}.quirks is on: as in the authors' simulator, energy leaves out most standby "
            "power, idle devices and the embeddings."
        )
    server = PimServer(
        model=model,
        device=pim,
        keys=keys,
        design=design,
        placement=placement,
        settings=settings,
        purchase_usd=system_usd(design, placement.devices),
        slowdown=deployment.slowdown,
    )
    return server, warnings


def _room_warnings(model: Model, design: Design, placement: Placement, kv_tokens: int) -> list[str]:
    """The authors' simulator gives the embedding tables no room. Idle devices could hold them."""
    warnings = []
    idle = placement.devices - placement.devices_used
    if idle:
        warnings.append(
            f"{idle} of the {placement.devices} devices hold no block, and only add cost: "
            f"{KEY}.devices: {placement.devices_used} has the same stages."
        )
    table_bytes = VALUE_BYTES * model.embedding_weights() - idle * design.memory.device_bytes
    kv_bytes = kv_tokens * model.kv_bytes_per_token()
    if table_bytes > kv_bytes * _NOTABLE_SHARE:
        warnings.append(
            f"The KV cache's {kv_bytes / 2**30:,.1f} GiB is overstated: the embedding tables, "
            f"which are given no room, need {table_bytes / 2**30:,.1f} GiB."
        )
    return warnings
