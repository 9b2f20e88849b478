"""What a system would cost to build, from the wafer up."""

import math

from dryserve.catalog.pim_design import KEY, Cost, Design
from dryserve.errors import InputError


def die_usd(design: Design) -> float:
    """Of the controller. The wafer's edge loses dies, and yield is negative binomial."""
    cost = design.cost
    mm2 = cost.logic_mm2 + design.memory.channels * cost.channel_mm2
    dies = math.pi * cost.wafer_mm * (cost.wafer_mm / (4 * mm2) - 1 / math.sqrt(2 * mm2))
    if dies < 1:
        raise InputError(
            f"{KEY}.cost: a controller of {mm2:,.0f} mm2 (logic_mm2, and channel_mm2 for each "
            f"channel) is too large for a wafer_mm of {cost.wafer_mm:g}."
        )
    clustering = cost.defect_clustering
    working = math.pow(1 + cost.defects_per_mm2 * mm2 / clustering, -clustering)
    return cost.wafer_usd / (dies * working)


def engineering_usd(cost: Cost) -> float:
    """Paid once, whatever the volume."""
    return cost.inflation * (
        cost.masks_usd + cost.staff_usd + cost.tools_usd + cost.licences_usd + cost.board_usd
    )


def controller_usd(design: Design) -> float:
    cost = design.cost
    return die_usd(design) / (1 - cost.package_share) + engineering_usd(cost) / cost.volume


def system_usd(design: Design, devices: int) -> float:
    cost = design.cost
    dram_usd = design.memory.device_bytes / 2**30 * cost.dram_usd_per_gib
    return cost.host_usd + cost.switch_usd + devices * (dram_usd + controller_usd(design))
