"""The parts that a pool's mechanisms add to each of its replicas' schedulers."""

from random import Random

from dryserve.catalog.drafters import drafter_of
from dryserve.engine.adapters import Adapters
from dryserve.engine.any_server import AnyServer
from dryserve.engine.connector import Connector
from dryserve.engine.drafts import Drafts
from dryserve.engine.kv_groups import kv_layout
from dryserve.engine.mechanism_notes import HOST_GB_PER_S, LORA_LOAD_GB_PER_S, usual_tier_gb_per_s
from dryserve.engine.offload import Offload, Store
from dryserve.engine.replica import Replica
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.lora import adapter_bytes
from dryserve.hardware.gpu.memory import GIB
from dryserve.scenario.schema import Deployment

_BYTES_PER_US = 1e3  # At 1 GB/s.


class Fittings:
    def __init__(self, server: AnyServer, keys: Deployment, place: str, is_split: bool) -> None:
        self.server, self.keys, self.is_split = server, keys, is_split
        self.block_bytes = _block_bytes(server)
        self.tiers: dict[str, tuple[int, float]] = {}  # A rank's blocks, and the tier's GB/s.
        for name, gb_per_s in usual_tier_gb_per_s(server).items():
            if tier := keys.kv_offload and getattr(keys.kv_offload, name):
                blocks = int(tier.gib * GIB / self.block_bytes / keys.dp)
                if not blocks:
                    raise InputError(
                        f"{place}.kv_offload.{name}.gib is {tier.gib:g}, which cannot hold one "
                        f"block of {self.block_bytes / 2**20:,.1f} MiB."
                    )
                self.tiers[name] = blocks, tier.gb_per_s or gb_per_s

    def fit(self, replica: Replica, seed: int) -> None:
        settings, tally = self.server.settings, replica.tally
        random = Random(f"{seed}/drafts")
        for rank in replica.scheduler.ranks():
            if keys := settings.speculative:
                rank.drafts = Drafts(keys, settings.max_model_len, random, tally)
            if settings.max_loras:
                rank.adapters = Adapters(settings, *self._adapter_us_per_rank(), tally)
            if self.is_split or self.tiers:
                offload = Offload(self._store("host"), self._store("disk")) if self.tiers else None
                rank.connector = Connector(rank.pool, self.block_bytes, offload)
                replica.connectors.append(rank.connector)
                tally.stores += offload.stores if offload else []

    def _store(self, name: str) -> Store | None:
        if name not in self.tiers:
            return None
        blocks, gb_per_s = self.tiers[name]
        return Store(blocks, self.block_bytes * self.keys.dp / (gb_per_s * _BYTES_PER_US))

    def _adapter_us_per_rank(self) -> tuple[float, float]:
        """From host memory to the GPUs, and from disk to host memory."""
        model, layout = self.server.model, self.server.layout
        disk_gb_per_s = self.keys.lora_load_gb_per_s or LORA_LOAD_GB_PER_S
        return (
            adapter_bytes(model, 1, layout.tp) / layout.pp / (HOST_GB_PER_S * _BYTES_PER_US),
            adapter_bytes(model, 1) / (disk_gb_per_s * _BYTES_PER_US),
        )


def _block_bytes(server: AnyServer) -> float:
    """On all the GPUs of one rank, with any copies of KV heads."""
    model, layout, settings = server.model, server.layout, server.settings
    if settings.name == "pim":
        return settings.block_size * model.kv_bytes_per_token()
    drafter = drafter_of(model, settings.speculative)
    size, one_stage = settings.block_size, Layout(layout.tp)
    return (
        layout.tp * kv_layout(model, one_stage, size, settings.release, None, drafter).block_bytes
    )
