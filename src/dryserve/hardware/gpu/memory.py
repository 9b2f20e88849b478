"""How a GPU's memory is divided, and which tensor-parallel splits are possible."""

from typing import Literal

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.hardware.gpu.layout import Layout

GIB = 2**30
ShareOf = Literal["everything", "weights and cache", "what is free"]

# Read off vLLM's start-up logs on H100s (llm-d-planner's), except where marked.
_HIDDEN_FROM_CUDA_MIB = 470
_NON_TORCH_BYTES = 0.25 * GIB
_NON_TORCH_BYTES_WITH_TP = 2.1 * GIB  # Communication buffers.
_SAMPLER_BYTES_PER_LOGIT = 15
_SORTING_BYTES_PER_LOGIT = 24
_CUDA_GRAPH_BYTES = 0.5 * GIB  # Assumed.


class Sizing(Struct, frozen=True, kw_only=True):
    """How the engine shares out memory at start-up."""

    utilization: float
    share_of: ShareOf
    sorts_logits: bool
    counts_graphs: bool
    keeps_margin: bool  # It measures what is free after warm-up, and leaves some spare.
    max_num_seqs: int
    max_num_batched_tokens: int


class MemoryPlan(Struct, frozen=True):
    """Bytes on one GPU."""

    total: float
    allowed: float
    weights: float
    overhead: float

    @property
    def kv(self) -> float:
        return self.allowed - self.weights - self.overhead

    def arithmetic(self, engine: str) -> str:
        return (
            f"of each GPU's {self.total / GIB:.1f} GiB, {engine} may use {self.allowed / GIB:.1f}; "
            f"weights take {self.weights / GIB:.1f} and activations and buffers "
            f"{self.overhead / GIB:.1f}, which leaves {self.kv / GIB:.1f} GiB for the KV cache"
        )


def plan_memory(model: Model, gpu: Gpu, layout: Layout, sizing: Sizing) -> MemoryPlan:
    tp, weights = layout.tp, model.weight_bytes(layout.tp) / layout.pp
    total = (gpu.memory_mib - _HIDDEN_FROM_CUDA_MIB) * 2**20
    # The profiling pass peaks in an MLP or in the sampler, whichever needs more.
    tokens = sizing.max_num_batched_tokens
    in_mlp = 2 * tokens * (3 * model.mlp_width / tp + 4 * model.hidden)
    logits = sizing.max_num_seqs * model.vocab
    per_logit = _SAMPLER_BYTES_PER_LOGIT + sizing.sorts_logits * _SORTING_BYTES_PER_LOGIT
    activations = max(in_mlp, per_logit * logits + 2 * tokens * model.hidden)

    overhead = activations + (_NON_TORCH_BYTES if tp == 1 else _NON_TORCH_BYTES_WITH_TP)
    if sizing.counts_graphs:
        overhead += _CUDA_GRAPH_BYTES
    allowed = total * sizing.utilization
    if sizing.share_of == "weights and cache":
        overhead = _NON_TORCH_BYTES
    if sizing.share_of == "what is free":
        allowed = total - max(0, total - weights - overhead) * (1 - sizing.utilization)
    if sizing.keeps_margin:
        margin = 3 * GIB if gpu.family == "cdna" else max(GIB, 0.75 * activations)
        allowed = min(allowed, total - margin)
    return MemoryPlan(total, allowed, weights, overhead)


def split_problem(model: Model, tp: int) -> str | None:
    """Why vLLM would refuse to split the model `tp` ways, if it would."""
    if model.heads % tp:
        return f"its {model.heads} attention heads do not divide by {tp}"
    if model.kv_heads % tp and tp % model.kv_heads:
        return f"its {model.kv_heads} KV heads neither divide by {tp} nor divide it"
    if model.mlp_width % tp:
        return f"its MLP width of {model.mlp_width} does not divide by {tp}"
    return None
