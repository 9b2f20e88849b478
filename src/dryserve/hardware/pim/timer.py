"""A step on processing-in-memory: one round of the pipeline, in which each query gains a token."""

from mypy_extensions import i64

from dryserve.hardware.pim.curve import Curve
from dryserve.hardware.pim.system import System
from dryserve.hardware.step import (
    COMPUTE,
    HOST_CPU,
    INTERCONNECT,
    MEMORY_BANDWIDTH,
    BatchShape,
    StepCost,
    Timer,
)


class RoundTimer(Timer):
    """A round takes one token's latency at the mean context, however many slots are taken."""

    def __init__(self, system: System, slots: i64, slowdown: float = 1.0) -> None:
        super().__init__(system.idle_watts)
        self.slots = slots
        self.slowdown = slowdown
        self.token_s: Curve = system.token_s
        self.token_joules: Curve = system.joules_above_idle
        # Of one block, to tell which takes the most.
        self.dram_s: Curve = system.dram_s
        self.near_memory_s: Curve = system.near_memory_s
        self.cxl_s: float = system.cxl_s
        self.sampling_s: float = system.sampling_s / system.layers

    def price(self, shape: BatchShape, graph_tokens: i64) -> StepCost:
        """A real step has a token for each query. Other shapes get the least they could take."""
        tokens = shape.tokens
        mean = float(shape.decode_context + shape.prefill_pairs) / float(tokens)
        context = max(i64(1), i64(mean + 0.5))
        if tokens == shape.sequences:
            seconds = self.token_s.at(context)
        else:
            seconds = self.token_s.least_mean(mean) * max(1.0, float(tokens) / float(self.slots))
        self.joules_above_idle = float(tokens) * self.token_joules.at(context)
        return self.slowdown * seconds, self._limit(context)

    def _limit(self, context: i64) -> i64:
        dram_s, near_memory_s = self.dram_s.at(context), self.near_memory_s.at(context)
        most_s = max(max(dram_s, near_memory_s), max(self.cxl_s, self.sampling_s))
        if most_s == dram_s:
            return MEMORY_BANDWIDTH
        if most_s == near_memory_s:
            return COMPUTE
        return INTERCONNECT if most_s == self.cxl_s else HOST_CPU
