"""A model on the devices behind one switch: the time and energy of one token."""

from collections.abc import Callable

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import Design
from dryserve.hardware.pim.curve import Curve, weighted_sum
from dryserve.hardware.pim.cxl import cxl_s
from dryserve.hardware.pim.instructions import Instructions
from dryserve.hardware.pim.lowering import lower_block, lower_embeddings
from dryserve.hardware.pim.near_memory import near_memory_s
from dryserve.hardware.pim.placement import Placement
from dryserve.hardware.pim.work import Work


class System:
    """With `quirks`, energy is counted as in the authors' simulator. Time is the same."""

    def __init__(self, model: Model, design: Design, placement: Placement, quirks: bool) -> None:
        self.layers, self.design, self.placement = model.layers, design, placement
        self.quirks = quirks
        self._run = Instructions(design, placement)
        self._block = lower_block(model, self._run, placement)
        self._tables, self._last_norm = lower_embeddings(model, self._run)

        # Of one block.
        self.dram_s = self._curve(self._seconds)
        self.near_memory_s = Curve(*near_memory_s(model, design, placement))
        self.cxl_s = cxl_s(model, design.cxl, placement)
        # Of one token.
        self.embeddings_s = self._seconds(self._tables + self._last_norm)
        self.sampling_s = design.host.sampling_us / 1e6
        self.token_s = weighted_sum(
            [(model.layers, self.dram_s), (model.layers, self.near_memory_s)],
            model.layers * self.cxl_s + self.embeddings_s + self.sampling_s,
        )
        self.joules_above_idle = self._authors_joules() if quirks else self._physical_joules()

    @property
    def idle_watts(self) -> float:
        """Of every device, used or not, with its rows closed."""
        power = self.design.power
        device_mw = self.design.memory.channels * power.closed_standby_mw + power.logic_mw
        return 0.0 if self.quirks else self.placement.devices * device_mw / 1000

    def tokens_per_s(self, context: int) -> float:
        """With a query of that context in every stage, as for the two below."""
        return self.placement.stages / self.token_s.at(context)

    def joules_per_token(self, context: int) -> float:
        return self.joules_above_idle.at(context) + self.idle_watts / self.tokens_per_s(context)

    def watts(self, context: int) -> float:
        """The authors divide by the time in DRAM alone."""
        if self.quirks:
            rate = self.placement.stages / (self.layers * self.dram_s.at(context))
            return self.joules_per_token(context) * rate
        return self.joules_per_token(context) * self.tokens_per_s(context)

    def _authors_joules(self) -> Curve:
        """One channel's standby power stands for a device's, and only while its DRAM works."""
        placement, power = self.placement, self.design.power
        joules = self._joules_with((power.open_standby_mw + power.logic_mw) / 1000)
        runs = placement.devices_used if placement.mapping == "block_pipeline" else self.layers
        others = (placement.tp - 1) * joules(self._block.matrices)
        return weighted_sum([(runs, self._curve(joules))], runs * others)

    def _physical_joules(self) -> Curve:
        """A device's figures are for all of its blocks, so each token bears its share."""
        placement, power = self.placement, self.design.power
        open_rows_mw = power.open_standby_mw - power.closed_standby_mw
        joules = self._joules_with(placement.side_by_side * placement.channels * open_rows_mw / 1e3)
        cores_watts = self.design.near_memory.cores * power.core_mw / 1000
        others = self.layers * (placement.tp - 1) * joules(self._block.matrices)
        embeddings = placement.tp * joules(self._tables) + joules(self._last_norm)
        blocks = self.layers / placement.side_by_side
        return weighted_sum(
            [(blocks, self._curve(joules)), (blocks * cores_watts, self.near_memory_s)],
            (others + embeddings) / placement.side_by_side,
        )

    def _seconds(self, work: Work) -> float:
        return work.cycles * self.design.timing.cycle_ns / 1e9

    def _joules_with(self, standby_watts: float) -> Callable[[Work], float]:
        return lambda work: work.picojoules / 1e12 + standby_watts * self._seconds(work)

    def _curve(self, measure: Callable[[Work], float]) -> Curve:
        """Of one block on its first device."""
        block, memory = self._block, self.design.memory
        stairs = [
            (self._run.matrix_banks, measure(block.per_key_round)),
            (memory.row_values, measure(block.per_row)),
            (memory.burst_values, measure(block.per_burst)),
        ]
        return Curve(measure(block.matrices + block.vectors), 0.0, stairs)
