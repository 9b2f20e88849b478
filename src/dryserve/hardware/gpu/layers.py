"""The part of a step whose time follows its token count alone: all of the layers but attention."""

from abc import abstractmethod
from typing import Final

from mypy_extensions import i64

from dryserve.catalog.model import Model
from dryserve.hardware.gpu.experts import ExpertTimer
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.step import BatchShape

NARROWING_BYTES: Final = 6.0  # For each input of a quantised GEMM. Read off kernel timings.


class Cost:
    """Seconds in all, and of them what each resource is at work for."""

    def __init__(
        self, seconds: float, compute_s: float, memory_s: float, link_s: float, waiting_s: float
    ) -> None:
        self.seconds = seconds
        self.compute_s = compute_s
        self.memory_s = memory_s
        self.link_s = link_s
        self.waiting_s = waiting_s  # On the link, on other GPUs, or in kernels that do little.

    def plus(self, other: "Cost", times: float = 1.0) -> "Cost":
        return Cost(
            self.seconds + times * other.seconds,
            self.compute_s + times * other.compute_s,
            self.memory_s + times * other.memory_s,
            self.link_s + times * other.link_s,
            self.waiting_s + times * other.waiting_s,
        )


class Extra:
    """Work that a mechanism adds to a step."""

    def __init__(self, launch_s: float) -> None:
        self.launch_s = launch_s

    @abstractmethod
    def price(self, shape: BatchShape, tokens: i64) -> Cost:
        """`tokens` are the shape's, with any padding."""


class LayerTimer:
    """A block is half a layer: a mixer, an MLP or the experts, with its norm and all-reduce."""

    def __init__(self, model: Model, tp: int, pp: int, ep: int, rates: Rates, dp: int = 1) -> None:
        shared, experts, latent = rates.shared, model.experts, model.latent
        expert_layers = experts.layers if experts else 0
        shared_width = experts.shared_width if experts else 0
        mixers = model.layers - model.layers_without_mixer
        self.blocks = float(mixers + model.mlp_layers + expert_layers)
        self.hidden_bytes = 2.0 * model.hidden
        self.hand_overs = float(pp - 1)
        self.link = rates.link
        # Experts that several ranks share are an `Extra`.
        self.experts = ExpertTimer(model, experts, tp, ep, rates) if experts and dp == 1 else None

        weights = model.dense_weights(tp)
        self.gemm_s_per_token = 2 * weights / rates.gemm.flops_per_s
        self.read_weights_s = weights * model.bytes_per_layer_weight / rates.gemm.bytes_per_s

        # The 16-bit values that norms, residuals, rotation and activations move for each token.
        queries = model.attention_layers * model.heads * model.head_dim / tp
        keys = model.attention_layers * model.kv_heads_per_gpu(tp) * model.head_dim
        widths = (model.mlp_layers * model.mlp_width + expert_layers * shared_width) / tp
        rotated = 0.0 if model.learns_positions else queries + keys
        activated = model.mlp_matrices if model.pooling else 3
        moved = 4 * self.blocks * model.hidden + 2 * rotated + activated * widths
        narrowed = rates.quantised_share * (self.blocks * model.hidden + queries + widths)
        moved_bytes = shared.elementwise_passes * (2 * moved + NARROWING_BYTES * narrowed)
        self.elementwise_s_per_token = moved_bytes / rates.head.bytes_per_s

        gemms = 2 * (mixers + model.mlp_layers) + (2 * expert_layers if shared_width else 0)
        if latent:
            gemms += model.attention_layers * (6 if latent.indexer else 3)
        small_kernels = self.blocks * shared.kernels_per_block + expert_layers  # With routers.
        self.fixed_s = gemms * rates.gemm.fixed_s + small_kernels * rates.small_kernel_s

        # The host's time to launch them one by one.
        costs = rates.costs
        launch_us = self.blocks / 2 * costs.layer_launch_us + expert_layers * costs.expert_launch_us
        self.launch_s = launch_us * 1e-6

    def price(self, tokens: float) -> Cost:
        compute_s = tokens * self.gemm_s_per_token
        elementwise_s = tokens * self.elementwise_s_per_token
        memory_s = self.read_weights_s + elementwise_s
        # Every GPU has every token, so expert parallelism needs only the block's all-reduce.
        link_s = self.blocks * self.link.all_reduce_s(tokens * self.hidden_bytes)
        link_s += self.hand_overs * self.link.send_s(2 * tokens * self.hidden_bytes)
        seconds = roof(compute_s, self.read_weights_s) + elementwise_s + link_s + self.fixed_s
        waiting_s = self.fixed_s + link_s
        if self.experts is not None:
            experts_s, experts_compute_s, experts_memory_s, idle_s = self.experts.price(tokens)
            seconds += experts_s
            compute_s += experts_compute_s
            memory_s += experts_memory_s
            waiting_s += idle_s
        return Cost(seconds, compute_s, memory_s, link_s, waiting_s)
