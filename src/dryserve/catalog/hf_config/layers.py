"""Works out what each layer holds, from the many ways in which configs say so."""

from typing import Literal, NamedTuple

from dryserve.catalog.hf_config.keys import Keys
from dryserve.catalog.hf_config.unmodelled import UnmodelledError
from dryserve.limits import MAX_LAYERS as MAX_LAYERS

Mixer = Literal["full", "sliding", "chunked", "recurrent"]
EXPERT_COUNT = ("n_routed_experts", "num_local_experts", "num_experts", "moe_num_experts")

_LISTS = (
    "layer_types",
    "layers_block_type",
    "hybrid_override_pattern",
    "block_types",
    "attention_layers",
)
_MIXERS: dict[str, Mixer] = {
    "full_attention": "full",
    "indexed_attention": "full",
    "deepseek_sparse_attention": "full",
    "attention": "full",
    "global": "full",
    "*": "full",
    "sliding_attention": "sliding",
    "chunked_attention": "chunked",
    "linear_attention": "recurrent",
    "mamba": "recurrent",
    "M": "recurrent",
}
_LONE_MLPS: dict[str, Literal["dense", "experts"]] = {
    "mlp": "dense",
    "-": "dense",
    "moe": "experts",
    "E": "experts",
}


class Layer(NamedTuple):
    mixer: Mixer | None
    mlp: Literal["dense", "experts"] | None


def read_layers(keys: Keys) -> list[Layer]:
    list_key = keys.first(*_LISTS) or _LISTS[0]
    listed = keys.values.get(list_key)
    count = keys.size(
        "num_hidden_layers",
        "n_layer",
        "n_layers",
        default=len(listed) if listed and isinstance(listed, list) else None,
        most=MAX_LAYERS,
    )
    names = keys.per_layer(list_key, count)
    if unknown := [name for name in names if name not in _MIXERS and name not in _LONE_MLPS]:
        raise UnmodelledError(*(f"{name} layers" for name in dict.fromkeys(unknown)))

    if names:  # The list has the last word.
        keys.first("_sliding_window_pattern", "sliding_window_pattern", "attn_layer_indices")

    # In Nemotron's hybrids a layer holds one block, and never two.
    if any(name in _LONE_MLPS or name in ("M", "*") for name in names):
        layers = [Layer(_MIXERS.get(name), _LONE_MLPS.get(name)) for name in names]
    else:
        mixers = [_MIXERS[name] for name in names] or _implied_mixers(keys, count)
        sparse = _expert_layers(keys, count)
        layers = [Layer(m, "experts" if n in sparse else "dense") for n, m in enumerate(mixers)]
    if all(layer.mixer in (None, "recurrent") for layer in layers):
        raise UnmodelledError("recurrent layers and no attention")
    return layers


def window_tokens(keys: Keys) -> int:
    """0 if no layer slides."""
    tokens = keys.count("sliding_window", "sliding_window_size")
    return tokens if keys.flag("use_sliding_window", default=True) else 0


def _implied_mixers(keys: Keys, count: int) -> list[Mixer]:
    def full_every(period: int, others: Mixer) -> list[Mixer]:
        return [others if (n + 1) % period else "full" for n in range(count)]

    if (attending := keys.layer_numbers("attn_layer_indices")) is not None:
        return ["full" if n in attending else "recurrent" for n in range(count)]
    if period := keys.count("full_attention_interval"):
        return full_every(period, "recurrent")
    if keys.count("attention_chunk_size"):
        # The layers without RoPE are those that see everything. Despite the name, 1 means RoPE.
        if rotates := keys.per_layer("no_rope_layers", count):
            return ["full" if entry == "0" else "chunked" for entry in rotates]
        return full_every(keys.size("no_rope_layer_interval"), "chunked")
    if not window_tokens(keys):
        return ["full"] * count
    if key := keys.first("_sliding_window_pattern", "sliding_window_pattern"):
        pattern = keys.values[key]
        if isinstance(pattern, str) and set(pattern) == {"L", "G"}:  # Local and global.
            return ["full" if pattern[n % len(pattern)] == "G" else "sliding" for n in range(count)]
        return full_every(keys.size(key), "sliding")
    first_sliding = keys.count("max_window_layers")
    return ["full" if n < first_sliding else "sliding" for n in range(count)]


def _expert_layers(keys: Keys, count: int) -> set[int]:
    if not keys.count(*EXPERT_COUNT):
        return set()
    first = keys.count("first_k_dense_replace", "num_dense_layers", "moe_layer_start_index")
    last = keys.size("moe_layer_end_index", default=-1, least=-1)
    # DeepSeek counts its period from layer 0, and the others from layer 1.
    period_from_0 = keys.size("moe_layer_freq", default=1)
    period_from_1 = keys.size(
        "interleave_moe_layer_step", "decoder_sparse_step", "moe_layer_interval", default=1
    )
    dense = keys.layer_numbers("mlp_only_layers") or set()
    if kinds := keys.per_layer("mlp_layer_types", count):
        if unknown := sorted(set(kinds) - {"dense", "sparse"}):
            raise UnmodelledError(*(f"{kind} layers" for kind in unknown))
        return {n for n, kind in enumerate(kinds) if kind == "sparse"}
    if (listed := keys.layer_numbers("moe_layers")) is not None:
        return listed
    return {
        n
        for n in range(first, count if last < 0 else min(count, last + 1))
        if n % period_from_0 == 0 and (n + 1) % period_from_1 == 0 and n not in dense
    }
