"""The time that a block spends sending vectors through the switch. Transfers never contend."""

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import Cxl
from dryserve.hardware.pim.placement import Placement, parts

_HIDDEN_EXCHANGES = 5  # Of a block's six. The other is as wide as the MLP.


def cxl_s(model: Model, cxl: Cxl, placement: Placement) -> float:
    """As in the authors' simulator, it is charged even where the vector stays on its device."""
    bytes_per_s = cxl.switch_lanes // placement.devices * cxl.lane_gib_per_s * 2**30

    def send_s(values: int, senders: int = 1) -> float:
        flits = senders * parts(values, cxl.flit_values)
        return cxl.latency_ns / 1e9 + flits * cxl.flit_bytes / bytes_per_s

    def broadcast_and_gather_s(values: int) -> float:
        return send_s(values) + send_s(parts(values, placement.tp), placement.tp - 1)

    if placement.mapping == "block_pipeline":
        return send_s(model.hidden)
    hidden_s = _HIDDEN_EXCHANGES * broadcast_and_gather_s(model.hidden)
    return hidden_s + broadcast_and_gather_s(model.mlp_width)
