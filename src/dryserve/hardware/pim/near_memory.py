"""The time that a block spends in its device's adders, exponent units and RISC-V cores."""

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import Design
from dryserve.hardware.pim.placement import Placement


def near_memory_s(model: Model, design: Design, placement: Placement) -> tuple[float, float]:
    """The fixed part, and that for each token of context."""
    logic = design.near_memory
    # Operands come from the shared buffer one unit at a time, and a last cycle writes back.
    values_a_pass = logic.units * logic.lanes
    add_cycles = (2 * logic.units + 1 + 1) / values_a_pass
    exponent_cycles = (logic.units + logic.exponent_cycles + 1) / values_a_pass

    partial_sums = model.hidden / design.memory.burst_values
    norms = 2 * (partial_sums * add_cycles + logic.norm_cycles)
    rope = (model.heads + model.kv_heads) * model.head_dim * logic.rope_cycles / logic.cores
    fixed = norms + rope + model.heads * logic.head_cycles
    softmax = model.heads * (exponent_cycles + add_cycles)
    cycle_s = placement.side_by_side / (logic.clock_ghz * 1e9)  # A device's blocks share them.
    return fixed * cycle_s, softmax * cycle_s
