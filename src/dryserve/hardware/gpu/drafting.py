"""The time that a drafter adds to a step."""

from mypy_extensions import i64

from dryserve.hardware.gpu.layers import Cost, Extra
from dryserve.hardware.gpu.rates import Kernel
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.hardware.step import BatchShape


class Drafting(Extra):
    """One pass over all of the step's tokens fills its cache, and gives each first draft.

    Each further draft takes a pass with one token for each sequence.
    """

    def __init__(self, drafter: StepTimer, drafts: int, join_weights: int, wide: Kernel) -> None:
        super().__init__(drafts * drafter.launching_s)
        self.drafter = drafter
        self.later_passes = float(drafts - 1)
        self.join_s_per_token = 2 * join_weights / wide.flops_per_s
        self.read_join_s = 2 * join_weights / wide.bytes_per_s

    def price(self, shape: BatchShape, tokens: i64) -> Cost:
        first = self._pass(shape, tokens)
        if not shape.proposes or not self.later_passes:
            return first
        one_each = BatchShape()
        one_each.add_decodes(shape.sequences, shape.decode_context + shape.prefill_context)
        one_each.local_decode_context = shape.local_decode_context + shape.local_prefill_context
        return first.plus(self._pass(one_each, shape.sequences), self.later_passes)

    def _pass(self, shape: BatchShape, tokens: i64) -> Cost:
        drafter = self.drafter
        attention_s, compute_s, memory_s = drafter.attention.price(shape)
        join_s = float(tokens) * self.join_s_per_token
        rest = Cost(
            attention_s + roof(join_s, self.read_join_s),
            compute_s + join_s,
            memory_s + self.read_join_s,
            0.0,
            0.0,
        )
        return rest.plus(drafter.layer_cost(shape, tokens)).plus(drafter.head_cost(shape.sequences))
