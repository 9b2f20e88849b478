"""Experts under data-parallel attention: all ranks send their tokens to them, and wait."""

from typing import Final

from mypy_extensions import i64

from dryserve.catalog.devices import Gpu
from dryserve.catalog.mechanisms import Experts
from dryserve.catalog.model import Model
from dryserve.hardware.gpu.experts import ExpertTimer
from dryserve.hardware.gpu.layers import Cost, Extra
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.link import EFFICIENCY
from dryserve.hardware.gpu.network import HOP_S, network_bytes_per_s
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.step import BatchShape

# Assumed, after DeepEP. Up to this many tokens on a GPU go to each of their experts; a larger batch
# crosses the network once for each node, and is passed on from there.
_DIRECT_TOKENS: Final = 256.0


class SharedExperts(Extra):
    """Each layer has two all-to-alls: tokens out, in 8 bits if the experts are, and sums back."""

    def __init__(
        self, model: Model, experts: Experts, gpu: Gpu, layout: Layout, rates: Rates
    ) -> None:
        super().__init__(0.0)
        gpus, per_token = layout.expert_gpus, experts.per_token
        self.timer = ExpertTimer(model, experts, gpus, gpus, rates)
        self.tp, self.dp = float(layout.tp), float(layout.dp)
        in_node = min(gpus, layout.network.gpus_per_node)
        copy_bytes = experts.layers * model.hidden * (3 if rates.quantised_share else 4)
        peers = max(1, in_node - 1) if gpu.link == "xgmi" else 1
        near_s = copy_bytes / (EFFICIENCY * peers * gpu.link_gb_per_s * 1e9)
        far_s = copy_bytes / network_bytes_per_s(gpu, layout)
        # For each token of a GPU, over all layers.
        self.near_s = near_s * per_token * (in_node - 1) / in_node
        self.direct_s = far_s * per_token * (1 - in_node / gpus)
        self.relayed_s = far_s * (layout.nodes - 1) * (1 - (1 - 1 / layout.nodes) ** per_token)
        self.fixed_s = experts.layers * 2 * HOP_S * (2 if layout.nodes > 1 else 1)

    def price(self, shape: BatchShape, tokens: i64) -> Cost:
        """`tokens` are those of the fullest rank, for which all wait."""
        all_tokens = float(shape.all_tokens) if shape.all_tokens else float(tokens) * self.dp
        seconds, compute_s, memory_s, idle_s = self.timer.price(all_tokens)
        own = max(1.0, float(tokens) / self.tp)
        far_s = max(min(own, _DIRECT_TOKENS) * self.direct_s, own * self.relayed_s)
        link_s = self.fixed_s + max(own * self.near_s, far_s)
        return Cost(seconds + link_s, compute_s, memory_s, link_s, idle_s + link_s)
