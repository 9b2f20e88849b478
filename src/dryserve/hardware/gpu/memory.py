"""How an engine divides a GPU's memory at start-up."""

from typing import Literal

from msgspec import Struct

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.hardware.gpu import footprint
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.splits import split_problem

__all__ = ["GIB", "MemoryPlan", "MemoryRules", "Sizing", "plan_memory", "split_problem"]

GIB = 2**30

# Read off vLLM's start-up logs on H100s, except where marked.
_HIDDEN_FROM_CUDA_MIB = 470
_LIBRARY_BYTES = 0.12 * GIB  # Loaded kernels and cuBLAS's workspace.
_TOP_P_KERNEL_BYTES = 0.18 * GIB  # What a stage that samples has beyond one that does not.
_ALL_REDUCE_BYTES = 0.5 * GIB
_FUSED_ALL_REDUCE_BYTES = 1.85 * GIB
_CUDA_GRAPH_BYTES = 0.5 * GIB  # Assumed.
_SORTING_BYTES_PER_LOGIT = 38
_SAMPLING_BYTES_PER_LOGIT = 14  # Counted: 16-bit logits, then 32-bit logits, softmax and noise.
_TOP_P_ROWS = 132  # The top-p kernel keeps a 32-bit row of logits for each multiprocessor.


class MemoryRules(Struct, frozen=True, kw_only=True):
    """What a release counts when it sizes its cache."""

    utilization_is_of: Literal["everything", "weights and cache", "what is free"] = "everything"
    counts_sampler: bool = True
    has_top_p_kernel: bool = False  # vLLM's own, in Triton.
    counts_compilation: bool = False  # A first start compiles inside the profiling pass.
    counts_graphs: bool = False
    own_graph_bytes: float = 0.0  # Of graphs that take the place of the release's.
    fuses_all_reduce: bool = False  # With the norm after it, on Hopper and Blackwell.
    keeps_margin: bool = False  # It measures what is free after warm-up, and leaves some spare.


class Sizing(Struct, frozen=True, kw_only=True):
    rules: MemoryRules
    sorts_logits: bool
    utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    added_weight_bytes: float = 0.0  # Of a drafter and of adapters' slots, over all stages.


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


def plan_memory(model: Model, gpu: Gpu, layout: Layout, stage: int, sizing: Sizing) -> MemoryPlan:
    rules = sizing.rules
    # A MIG profile's size is already without what the driver keeps.
    total = (gpu.memory_mib - (0 if gpu.card else _HIDDEN_FROM_CUDA_MIB)) * 2**20
    weights = footprint.stage_weight_bytes(model, layout, stage)
    weights += sizing.added_weight_bytes / layout.pp
    overhead = _LIBRARY_BYTES + _communication_bytes(gpu, layout, rules) + rules.own_graph_bytes
    if rules.has_top_p_kernel and stage == layout.pp - 1:
        overhead += _TOP_P_KERNEL_BYTES
    allowed = total * sizing.utilization
    if rules.utilization_is_of == "weights and cache":  # Steps run in the rest.
        return MemoryPlan(total, allowed, weights, overhead)

    activations = _activation_bytes(model, layout, stage, sizing)
    overhead += (
        activations + (rules.counts_graphs and not rules.own_graph_bytes) * _CUDA_GRAPH_BYTES
    )
    if rules.utilization_is_of == "what is free":
        allowed = total - max(0, total - weights - overhead) * (1 - sizing.utilization)
    if rules.keeps_margin:
        margin = 3 * GIB if gpu.family == "cdna" else max(GIB, 0.75 * activations)
        allowed = min(allowed, total - margin)
    return MemoryPlan(total, allowed, weights, overhead)


def _communication_bytes(gpu: Gpu, layout: Layout, rules: MemoryRules) -> float:
    if layout.tp == 1:
        return _ALL_REDUCE_BYTES if layout.dp > 1 else 0
    fused = rules.fuses_all_reduce and gpu.family in ("hopper", "blackwell")
    return _FUSED_ALL_REDUCE_BYTES if fused else _ALL_REDUCE_BYTES


def _activation_bytes(model: Model, layout: Layout, stage: int, sizing: Sizing) -> float:
    """The peak of the profiling pass: one step of the full budget, then sampling a full batch."""
    tokens = sizing.max_num_batched_tokens
    hidden = footprint.hidden_state_bytes(model, tokens)
    workspace = footprint.expert_workspace_bytes(model, layout, tokens)
    peak = footprint.layer_peak_bytes(model, layout, tokens, sizing.max_model_len)
    kept = hidden if model.vision_weights else 0  # The image encoder's cache.
    if model.weight_dtype == "mxfp4":  # Those kernels free their workspace.
        peak += workspace
    else:
        kept += workspace
    if sizing.rules.counts_sampler and stage == layout.pp - 1:
        peak = max(peak, hidden + _sampler_bytes(model, sizing))
    peak += kept
    if sizing.rules.counts_compilation and stage == 0:
        # The compiler times its kernels on stand-ins for their inputs, of which this is largest.
        peak = max(peak, footprint.embedding_table_bytes(model, layout.tp))
    return peak


def _sampler_bytes(model: Model, sizing: Sizing) -> int:
    """Every GPU of the last stage samples from the whole vocabulary."""
    seqs = sizing.max_num_seqs
    if sizing.sorts_logits:
        return model.vocab * seqs * _SORTING_BYTES_PER_LOGIT
    spare_rows = min(seqs, _TOP_P_ROWS) if sizing.rules.has_top_p_kernel else 0
    return model.vocab * (seqs * _SAMPLING_BYTES_PER_LOGIT + 4 * spare_rows)
