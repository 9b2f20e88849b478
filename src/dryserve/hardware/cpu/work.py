"""The operations and bytes that a model asks of one process, whatever the CPU."""

from msgspec import Struct

from dryserve.catalog.model import GGUF_FORMATS, Model
from dryserve.hardware.cpu.weights import WeightBytes, weight_bytes

_FLOPS_PER_STATE = 6  # A recurrence decays, updates and reads each value of its state.


class Work(Struct, frozen=True, kw_only=True):
    weights: WeightBytes
    in_int8: bool  # Its products are of integers.
    layers: int
    heads: int
    # For each token.
    flops: float
    inputs: float  # The values that go into matrix products.
    state_flops: float
    exchanged_bytes: float  # With each other process.
    # For each sequence.
    head_flops: float
    state_bytes: float
    # Of one attention layer.
    flops_per_pair: float
    kv_bytes_per_token: float
    full_layers: int
    local_layers: int
    reach: int
    chunked: bool
    expert_share: float  # Of the routed experts, those that one token picks.
    routed_flops: float  # Their part of `flops`.


def work_of(model: Model, tp: int = 1) -> Work:
    experts, latent, window, state = model.experts, model.latent, model.window, model.recurrent
    heads, local_layers = model.heads // tp, window.layers if window else 0
    share = experts.per_token / experts.count if experts else 0.0
    widths = model.mlp_layers * model.mlp_width
    widths += model.attention_layers * model.heads * model.head_dim
    if experts:
        widths += experts.layers * (experts.per_token * experts.width + experts.shared_width)
    state_values = 0
    if state:
        state_values = state.layers * state.width(tp) * state.state_dim
        widths += state.layers * state.width()
    blocks = 2 * model.layers - model.layers_without_mixer - model.layers_without_mlp
    pair_width = 2 * latent.rank + latent.rope_dim if latent else 2 * model.head_dim
    is_w8a8 = model.weight_dtype == "int8" and not model.weight_only
    return Work(
        weights=weight_bytes(model, tp),
        in_int8=is_w8a8 or model.weight_dtype in GGUF_FORMATS,
        layers=model.layers,
        heads=heads,
        flops=2 * (model.dense_weights(tp) + share * model.routed_weights(tp)),
        inputs=blocks * model.hidden + widths / tp,
        state_flops=_FLOPS_PER_STATE * state_values,
        exchanged_bytes=2.0 * blocks * model.hidden * (tp - 1),
        head_flops=2 * model.head_weights / tp,
        state_bytes=2 * state.layers * state.state_bytes(tp) if state else 0.0,
        flops_per_pair=2 * heads * pair_width,
        kv_bytes_per_token=model.layer_kv_bytes(tp),
        full_layers=model.attention_layers - local_layers,
        local_layers=local_layers,
        reach=window.tokens if window else 0,
        chunked=bool(window and window.chunked),
        expert_share=share,
        routed_flops=2 * share * model.routed_weights(tp),
    )
