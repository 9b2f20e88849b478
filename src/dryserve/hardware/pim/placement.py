"""Where a model's blocks lie on the devices, and what room that leaves for the KV cache."""

from msgspec import Struct

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import VALUE_BYTES, Memory
from dryserve.scenario.pim import Mapping


def parts(total: int, size: int) -> int:
    """How many of that size it takes."""
    return -(-total // size)


class Placement(Struct, frozen=True, kw_only=True):
    mapping: Mapping
    devices: int
    devices_used: int
    tp: int  # Devices that share a block's matrices and keys. The first does all else.
    channels: int  # That a block has on each of them.
    side_by_side: int  # Blocks that run at once on a device, and share its dispatcher and logic.
    stages: int  # Each holds one query.
    blocks_per_stage: int  # At most. They run one after another, on the same channels.


def place(model: Model, memory: Memory, mapping: Mapping, devices: int, tp: int) -> Placement:
    """In a block pipeline, `channels` is 0 if there are more blocks than channels."""
    layers = model.layers
    if mapping == "block_pipeline":
        channels = memory.channels // parts(layers, devices)
        side_by_side = min(layers, memory.channels // max(1, channels))
        stages, used = layers, parts(layers, side_by_side)
    else:
        channels, side_by_side = memory.channels, 1
        stages = min(layers, devices // tp)
        used = stages * tp
    return Placement(
        mapping=mapping,
        devices=devices,
        devices_used=used,
        tp=tp,
        channels=channels,
        side_by_side=side_by_side,
        stages=stages,
        blocks_per_stage=parts(layers, stages),
    )


def system_label(name: str, mapping: str, devices: int, tp: int) -> str:
    groups = devices // tp
    split = f"{groups} group{'s' * (groups > 1)} of {tp}"
    return f"{devices} x {name} ({split if mapping == 'device_group' else 'block pipeline'})"


def stage_bytes(memory: Memory, placement: Placement) -> int:
    """That a stage has on one device."""
    return placement.channels * memory.channel_bytes


def stage_weight_bytes(model: Model, placement: Placement) -> float:
    """On one device."""
    block = VALUE_BYTES * (model.attention_weights() + model.mlp_weights())
    return placement.blocks_per_stage * block / placement.tp


def kv_capacity_tokens(model: Model, memory: Memory, placement: Placement) -> int:
    """Over all queries. A group's first device fills first: it alone holds the values."""
    spare = stage_bytes(memory, placement) - stage_weight_bytes(model, placement)
    values = VALUE_BYTES * model.kv_heads * model.head_dim
    return max(0, int(spare / (placement.blocks_per_stage * (values + values / placement.tp))))
