"""Which systems of processing-in-memory devices hold a model: the one asked for, or all."""

from collections.abc import Sequence

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import KEY, Design, design_of
from dryserve.catalog.pims import Pim
from dryserve.errors import InputError
from dryserve.hardware.pim.placement import (
    Placement,
    kv_capacity_tokens,
    place,
    stage_bytes,
    stage_weight_bytes,
)
from dryserve.scenario.pim import Mapping, PimSystem


def choose_placement(model: Model, pim: Pim, design: Design, keys: PimSystem, tp: int) -> Placement:
    """Without `devices`, those of the authors' count that it can use, or the fewest that fit."""
    mapping = keys.mapping or ("block_pipeline" if tp == 1 else "device_group")
    _check_split(design, mapping, keys.devices, tp)
    counts = range(tp, _most_devices(design) + 1, tp)
    placements = {n: place(model, design.memory, mapping, n, tp) for n in counts}
    fitting = [n for n, placement in placements.items() if _fits(model, design, placement)]
    usual = placements[tp * max(1, min(pim.devices, counts[-1]) // tp)].devices_used
    devices = keys.devices or next((n for n in fitting if n >= usual), counts[-1])
    if devices in fitting:
        return placements[devices]
    remedy = f"The fewest {KEY}.devices that would fit are {min(fitting, default=0)}."
    if not fitting:
        remedy = f"No number behind one switch would fit: raise {KEY}.memory.rows_per_bank"
        remedy += ", or use mapping device_group." if tp == 1 else ", or change tp."
    raise InputError(
        f"{model.name} does not fit on {devices} x {pim.name}: "
        f"{_shortfall(model, design, placements[devices])}. {remedy}"
    )


def pim_layouts(
    model: Model, pim: Pim, given: PimSystem | None, tps: Sequence[int] | None = None
) -> list[dict[str, object]]:
    """The systems worth searching, smallest first, within what `given` and `tps` fix.

    Unless its size is fixed, a system has no idle device, and the same blocks in every stage.
    """
    keys = given or PimSystem()
    design = design_of(pim, keys)
    _check_split(design, "device_group", keys.devices, 1)
    found = []
    for devices in [keys.devices] if keys.devices else range(1, _most_devices(design) + 1):
        widths = tps or [n for n in range(1, devices + 1) if keys.devices or n.bit_count() == 1]
        splits: list[tuple[Mapping, int]] = [("block_pipeline", 1)] if 1 in widths else []
        splits += [("device_group", tp) for tp in widths if devices % tp == 0]
        for mapping, tp in splits:
            placement = place(model, design.memory, mapping, devices, tp)
            is_allowed = keys.mapping in (None, mapping) and _fits(model, design, placement)
            if is_allowed and _is_worth_trying(model, placement, keys):
                found.append(placement)
    return list(map(layout_keys, found))


def layout_keys(one: Placement) -> dict[str, object]:
    return {f"{KEY}.devices": one.devices, f"{KEY}.mapping": one.mapping, "deployment.tp": one.tp}


def _is_worth_trying(model: Model, placement: Placement, keys: PimSystem) -> bool:
    is_lone_block = placement.tp == 1 and placement.blocks_per_stage == 1
    if placement.mapping == "device_group" and is_lone_block and not keys.mapping:
        return False  # It is the block pipeline, with more traffic through the switch.
    is_even = placement.devices_used == placement.devices and model.layers % placement.stages == 0
    return is_even or keys.devices is not None


def _most_devices(design: Design) -> int:
    return min(design.cxl.max_devices, design.cxl.switch_lanes)


def _fits(model: Model, design: Design, placement: Placement) -> bool:
    return kv_capacity_tokens(model, design.memory, placement) >= 2  # One token in, one out.


def _check_split(design: Design, mapping: Mapping, devices: int | None, tp: int) -> None:
    if mapping == "block_pipeline" and tp > 1:
        raise InputError(
            f"deployment.tp is {tp}, but in a block_pipeline a block never spans devices. Set "
            f"{KEY}.mapping to device_group."
        )
    most = _most_devices(design)
    for key, count in ((f"{KEY}.devices", devices or 0), ("deployment.tp", tp)):
        if count > most:
            limit = "max_devices" if most == design.cxl.max_devices else "switch_lanes"
            raise InputError(
                f"{key} is {count}, but one switch takes {most} ({KEY}.cxl.{limit}). For more, "
                "add replicas."
            )
    if devices and devices % tp:
        divisors = ", ".join(str(n) for n in range(1, devices + 1) if devices % n == 0)
        raise InputError(
            f"deployment.tp is {tp}, which does not divide {KEY}.devices ({devices}) into groups. "
            f"These do: {divisors}."
        )


def _shortfall(model: Model, design: Design, placement: Placement) -> str:
    if not placement.channels:
        channels = placement.devices * design.memory.channels
        return f"its {model.layers} blocks each need a channel, and there are {channels}"
    return (
        f"a stage has {stage_bytes(design.memory, placement) / 2**30:,.2f} GiB on a device, and "
        f"its weights take {stage_weight_bytes(model, placement) / 2**30:,.2f} GiB before any KV"
    )
