"""The GPU time and energy of one step: its layers, its attention, and its head."""

from typing import Final

from mypy_extensions import i64

from dryserve.catalog.model import Model
from dryserve.hardware.gpu.attention import AttentionTimer
from dryserve.hardware.gpu.layers import Cost, Extra, LayerTimer
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.step import (
    COMPUTE,
    HOST_CPU,
    INTERCONNECT,
    MEMORY_BANDWIDTH,
    BatchShape,
    StepCost,
    Timer,
)

_LAUNCH_SHARPNESS: Final = 8.0  # Assumed: launches run ahead of some kernels and behind others.
_REMEMBERED_TOKENS: Final = 4096  # Nearly all steps are this small, and their sizes repeat.


def launched_in(timer: Timer, launch_s: float) -> StepCost:
    """The step that was priced last, if the host takes that long to launch its kernels."""
    limit: i64 = HOST_CPU if timer.kernels_s < launch_s else timer.kernels_limit
    return roof(timer.kernels_s, launch_s, _LAUNCH_SHARPNESS), limit


class StepTimer(Timer):
    """With pipeline stages, a step's time is that of its way through them all.

    With data-parallel ranks, it prices the slowest, and all are taken to draw its power.
    """

    def __init__(
        self,
        model: Model,
        tp: int,
        rates: Rates,
        pp: int = 1,
        ep: int = 1,
        slowdown: float = 1.0,
        dp: int = 1,
    ) -> None:
        attention = AttentionTimer(model, tp, rates)
        super().__init__(tp * pp * dp * rates.draw.idle_watts, attention.reach, attention.chunked)
        self.slowdown = slowdown
        self.layers = LayerTimer(model, tp, pp, ep, rates, dp)
        self.launching_s = self.layers.launch_s
        self._extras: list[Extra] = []
        self.attention = attention
        self.draw = rates.draw
        self.gpus_at_work = float(tp * dp)

        head_weights = model.head_weights / tp
        self.head_s_per_sequence = 2 * head_weights / rates.head.flops_per_s
        self.read_head_s = 2 * head_weights / rates.head.bytes_per_s
        # Each GPU gathers all the logits, which is half of an all-reduce, and samples from them.
        logits = 0 if model.pooling else model.vocab
        self.logit_bytes = 2.0 * logits
        self.sampling_s_per_sequence = rates.logit_bytes * logits / rates.head.bytes_per_s

        self._layer_costs: list[Cost | None] = [None] * _REMEMBERED_TOKENS
        self._head_costs: list[Cost | None] = [None] * _REMEMBERED_TOKENS

    def add(self, extra: Extra) -> None:
        self._extras.append(extra)
        self.launching_s += extra.launch_s

    def price(self, shape: BatchShape, graph_tokens: i64) -> StepCost:
        layers = self.layer_cost(shape, graph_tokens or shape.tokens)
        head = self.head_cost(shape.sequences + shape.drafts)
        attention_s, compute_s, memory_s = self.attention.price(shape)
        seconds = self.slowdown * (layers.seconds + attention_s + head.seconds)
        compute_s += layers.compute_s + head.compute_s
        memory_s += layers.memory_s + head.memory_s
        waiting_s = layers.waiting_s + head.waiting_s
        joules = self.draw.joules_above_idle(seconds, compute_s, memory_s, waiting_s)
        self.joules_above_idle = self.gpus_at_work * joules
        self.head_s = self.slowdown * head.seconds

        link_s = layers.link_s + head.link_s
        limit: i64 = COMPUTE if compute_s > memory_s else MEMORY_BANDWIDTH
        if link_s > compute_s and link_s > memory_s:
            limit = INTERCONNECT
        if graph_tokens:
            self.launch_s = 0.0
            return seconds, limit
        self.launch_s = self.slowdown * self.launching_s
        self.kernels_s, self.kernels_limit = seconds, limit
        return launched_in(self, self.launch_s)

    def layer_cost(self, shape: BatchShape, tokens: i64) -> Cost:
        cost = self._own_layer_cost(tokens)
        for extra in self._extras:
            cost = cost.plus(extra.price(shape, tokens))
        return cost

    def _own_layer_cost(self, tokens: i64) -> Cost:
        if tokens >= _REMEMBERED_TOKENS:
            return self.layers.price(float(tokens))
        cost = self._layer_costs[tokens]
        if cost is None:
            cost = self._layer_costs[tokens] = self.layers.price(float(tokens))
        return cost

    def head_cost(self, sequences: i64) -> Cost:
        cost = self._head_costs[sequences] if sequences < _REMEMBERED_TOKENS else None
        if cost is None:
            count = float(sequences)
            compute_s = count * self.head_s_per_sequence
            sampling_s = count * self.sampling_s_per_sequence
            link_s = self.layers.link.all_reduce_s(count * self.logit_bytes) / 2
            seconds = roof(compute_s, self.read_head_s) + sampling_s + link_s
            cost = Cost(seconds, compute_s, self.read_head_s + sampling_s, link_s, link_s)
            if sequences < _REMEMBERED_TOKENS:
                self._head_costs[sequences] = cost
        return cost
