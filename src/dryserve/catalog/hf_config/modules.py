"""The matrices of a layer, by the names that checkpoints give them."""

from collections.abc import Iterator
from typing import NamedTuple

from dryserve.catalog.hf_config.layers import Layer
from dryserve.catalog.model import Model

_Matrices = dict[str, int]  # Weights by name. A space parts the spellings of one name.


class Module(NamedTuple):
    names: tuple[str, ...]  # Within the layer.
    weights: int
    routed: bool = False


def layer_modules(model: Model, layer: Layer, mlp_module: str) -> list[Module]:
    """Without the router, which is never quantised."""
    found: list[Module] = []
    if layer.mixer == "recurrent":
        found += _named("linear_attn mamba mixer", _recurrence(model))
    elif layer.mixer:
        found += _named("self_attn attn attention self_attention mixer", _attention(model))
    # Mixtral's lineage numbers its matrices, so a pattern for its "gate" means the router alone.
    numbered = mlp_module == "block_sparse_moe"
    if layer.mlp == "dense":
        parents = "shared_mlp" if numbered else mlp_module
        found += _named(parents, _mlp(model, model.mlp_width, numbered))
    elif layer.mlp and (experts := model.experts):
        shared = f"{mlp_module}.shared_expert {mlp_module}.shared_experts"
        found += _named(
            "shared_mlp" if numbered else shared, _mlp(model, experts.shared_width, numbered)
        )
        # vLLM fuses a layer's experts, so the first stands for all.
        routed = _mlp(model, experts.count * experts.width, numbered)
        parents = f"{mlp_module}.experts.0 {mlp_module}.experts"
        found += [module._replace(routed=True) for module in _named(parents, routed)]
    return found


def _named(parents: str, matrices: _Matrices) -> Iterator[Module]:
    for names, weights in matrices.items():
        yield Module(tuple(f"{p}.{n}" for p in parents.split() for n in names.split()), weights)


def _mlp(model: Model, width: int, numbered: bool) -> _Matrices:
    if numbered:
        names = ["w3 input_linear", "w2 output_linear", "w1 input_linear"]
    elif model.mlp_matrices == 2:
        names = ["up_proj fc1 c_fc dense_h_to_4h", "down_proj fc2 c_proj dense_4h_to_h"]
    else:
        names = ["up_proj gate_up_proj", "down_proj", "gate_proj gate_up_proj"]
    return dict.fromkeys(names, model.hidden * width)


def _attention(model: Model) -> _Matrices:
    hidden, query_width, latent = model.hidden, model.heads * model.head_dim, model.latent
    if latent is None:
        fused = "qkv_proj c_attn query_key_value"
        return {
            f"q_proj {fused}": hidden * query_width * (1 + model.gated_attention),
            f"k_proj {fused}": hidden * model.kv_heads * model.head_dim,
            f"v_proj {fused}": hidden * model.kv_heads * model.head_dim,
            "o_proj out_proj c_proj dense": hidden * query_width,
        }
    query_input = latent.query_rank or hidden
    up_width = model.heads * (model.head_dim - latent.rope_dim + latent.value_dim)
    matrices = {
        "q_a_proj fused_qkv_a_proj": hidden * latent.query_rank,
        "q_b_proj" if latent.query_rank else "q_proj": query_input * query_width,
        "kv_a_proj_with_mqa fused_qkv_a_proj": hidden * (latent.rank + latent.rope_dim),
        "kv_b_proj": latent.rank * up_width,
        "o_proj": hidden * model.heads * latent.value_dim,
    }
    if indexer := latent.indexer:
        matrices["indexer.wq_b"] = query_input * indexer.heads * indexer.head_dim
        matrices["indexer.wk"] = hidden * indexer.head_dim
        matrices["indexer.weights_proj indexers_proj"] = hidden * indexer.heads
    return matrices


def _recurrence(model: Model) -> _Matrices:
    assert model.recurrent
    hidden, recurrent = model.hidden, model.recurrent
    return {
        "in_proj in_proj_qkvz in_proj_qkv": hidden * recurrent.conv_width(),
        "in_proj in_proj_qkvz in_proj_z": hidden * recurrent.width(),
        "in_proj in_proj_ba in_proj_a in_proj_b": hidden * recurrent.heads,
        "out_proj": hidden * recurrent.width(),
    }
