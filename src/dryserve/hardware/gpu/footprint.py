"""The bytes that a model takes on one GPU: its weights, and what a forward pass allocates."""

from dryserve.catalog.drafters import Drafter
from dryserve.catalog.model import Model
from dryserve.hardware.gpu.layout import Layout

_BYTES = 2  # Of an activation, and of a weight that is never quantised.
# vLLM's mxfp4 kernels need whole tiles, so each expert's slice is padded.
_MXFP4_WIDTH_TILE = 128
_MXFP4_HIDDEN_TILE = 256
_LATENT_WORKSPACE_TOKENS = 64 * 1024


def stage_weight_bytes(model: Model, layout: Layout, stage: int) -> float:
    """Each kind of layer is taken to be spread evenly over the stages."""
    tp, in_layers = layout.tp, _layer_weight_bytes(model, layout)
    tables = (stage == 0) + (stage == layout.pp - 1)  # The embedding, and the head.
    if model.tied_embeddings:
        tables = min(tables, 1)
    # The sines and cosines cover the model's whole context, whatever max_model_len is.
    rotary = model.context * (model.latent.rope_dim if model.latent else model.head_dim)
    return (
        in_layers * layout.stage_layers(model.layers)[stage] / model.layers
        + tables * embedding_table_bytes(model, tp)
        + _BYTES * (model.vision_weights / tp + rotary)
    )


def drafter_weight_bytes(drafter: Drafter, layout: Layout) -> float:
    model = drafter.model
    if not drafter.is_head:
        return stage_weight_bytes(model, layout, 0)
    return _layer_weight_bytes(model, layout) + _BYTES * drafter.join_weights


def _layer_weight_bytes(model: Model, layout: Layout) -> float:
    dense = model.dense_weights(layout.tp) * model.bytes_per_layer_weight
    return dense + _routed_weights(model, layout) * model.bytes_per_routed_weight


def embedding_table_bytes(model: Model, tp: int) -> float:
    if model.pooling:
        return _BYTES * model.embedding_weights(tp)
    return _BYTES * model.vocab * model.hidden / tp


def hidden_state_bytes(model: Model, tokens: int) -> int:
    return _BYTES * tokens * model.hidden


def layer_peak_bytes(model: Model, layout: Layout, tokens: int, max_model_len: int) -> float:
    """The most that a layer holds at once: in an MLP, or in expanding a latent cache."""
    width = model.mlp_width if model.mlp_layers else 0
    if model.experts:
        width = max(width, model.experts.shared_width)
    inside = tokens * model.mlp_matrices * width / layout.tp
    if latent := model.latent:
        expanded = model.heads // layout.tp * (model.head_dim - latent.rope_dim + latent.value_dim)
        inside = max(inside, expanded * min(8 * max_model_len, _LATENT_WORKSPACE_TOKENS))
    # The input, the residual, the norm's output and the layer's.
    return _BYTES * inside + 4 * hidden_state_bytes(model, tokens)


def expert_workspace_bytes(model: Model, layout: Layout, tokens: int) -> int:
    """Two buffers with a row for each token's each expert (TritonExperts.workspace_shapes)."""
    if not (experts := model.experts):
        return 0
    width = experts.width * layout.ep // layout.expert_gpus
    row = max(width, model.hidden) + max((model.mlp_matrices - 1) * width, model.hidden)
    return _BYTES * tokens * experts.per_token * row


def _routed_weights(model: Model, layout: Layout) -> int:
    """On the GPU that has the most experts, over all layers."""
    if not (experts := model.experts):
        return 0
    width, hidden = experts.width * layout.ep // layout.expert_gpus, model.hidden
    if model.weight_dtype == "mxfp4":
        width, hidden = _round_up(width, _MXFP4_WIDTH_TILE), _round_up(hidden, _MXFP4_HIDDEN_TILE)
    count = _round_up(experts.count, layout.ep) // layout.ep
    return experts.layers * count * model.mlp_matrices * hidden * width


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
