"""Puts a config's layers, sizes and formats together into a `Model`."""

import re
from pathlib import Path

from msgspec.structs import replace

from dryserve.catalog.hf_config.classes import CLASSES, ModelClass
from dryserve.catalog.hf_config.encoders import is_encoder, read_encoder
from dryserve.catalog.hf_config.exclusions import apply_exclusions
from dryserve.catalog.hf_config.keys import Keys, read_keys
from dryserve.catalog.hf_config.layers import Layer, read_layers
from dryserve.catalog.hf_config.quantisation import apply_formats, find_quantisation
from dryserve.catalog.hf_config.shapes import read_experts, read_latent, read_recurrent, read_window
from dryserve.catalog.hf_config.unmodelled import UnmodelledError, check_unread, refuse_unmodelled
from dryserve.catalog.hf_config.vision import vision_weights
from dryserve.catalog.model import Model
from dryserve.catalog.refusals import not_modelled
from dryserve.errors import InputError, quoted
from dryserve.scenario.schema import MAX_TOKENS

_DTYPES = ("auto", "bfloat16", "float16", "float32")
_INHERITED = ("tie_word_embeddings", "dtype", "torch_dtype", "vocab_size")
_QUANTISED_NAME = re.compile(r"[-_.](nv|mx)?(fp[48]|int[48]|awq|gptq)\b", re.IGNORECASE)


def read_config(path: Path, name: str) -> tuple[Model, list[str]]:
    """The model, and warnings about what had to be assumed."""
    try:
        return _read(read_keys(path), name)
    except UnmodelledError as error:
        raise not_modelled(name, error.args) from None


def _read(whole: Keys, name: str) -> tuple[Model, list[str]]:
    if is_encoder(whole):
        refuse_unmodelled(whole, whole, is_encoder=True)
        model, warnings = read_encoder(whole, name)
        layers = [Layer("full", "dense")] * model.layers
        model, about_formats = _with_formats(model, whole, whole, layers, "mlp")
        return model, warnings + about_formats

    keys = whole.section("text_config") or whole
    model_type = keys.text("model_type", default=f"{whole.text('model_type')}_text")
    activation = keys.text("hidden_act", "mlp_hidden_act", default="silu")
    guess = ModelClass(mlp_matrices=3 if activation in ("silu", "swiglu") else 2)
    model_class = CLASSES.get(model_type, guess)
    inherited = {key: whole.values[key] for key in _INHERITED if whole.first(key)}
    keys = keys.over({**model_class.defaults, **inherited})

    refuse_unmodelled(whole, keys)
    layers = read_layers(keys)
    model = _shape(name, keys, whole, layers, model_class)
    warnings = [] if model_type in CLASSES else [_unknown_class(model, keys)]
    warnings += check_unread(keys, model_class.defaults, is_dense=not model.mechanisms)
    model, about_formats = _with_formats(model, whole, keys, layers, model_class.mlp_module)
    return model, warnings + about_formats


def _with_formats(
    model: Model, whole: Keys, keys: Keys, layers: list[Layer], mlp_module: str
) -> tuple[Model, list[str]]:
    if quantisation := find_quantisation(whole, keys):
        model = replace(apply_formats(model, quantisation), stored_in_fp32=False)
        return apply_exclusions(model, layers, mlp_module, quantisation)
    if (dtype := keys.text("dtype", "torch_dtype", default="auto")) not in _DTYPES:
        raise InputError(
            f"{keys.path}: its dtype is {quoted(dtype)}, which dryserve does not model."
        )
    if not _QUANTISED_NAME.search(model.name):
        return model, []
    return model, [
        f"{model.name} is named as if it were quantised, but neither its config.json nor an "
        "hf_quant_config.json beside it says so. Unless deployment.weight_dtype is set, its "
        "weights are taken to be 16-bit."
    ]


def _unknown_class(model: Model, keys: Keys) -> str:
    return (
        f"model_type {quoted(keys.values.get('model_type'))} is not one that dryserve knows. By "
        f"its keys it is taken to be a decoder ({', '.join(model.mechanisms) or 'dense'}) with "
        f"{model.mlp_matrices} matrices in each MLP and {model.parameters / 1e9:,.2f} billion "
        "parameters: check that against its model card."
    )


def _shape(name: str, keys: Keys, whole: Keys, layers: list[Layer], kind: ModelClass) -> Model:
    hidden = keys.size("hidden_size", "n_embd", "d_model")
    heads = keys.size("num_attention_heads", "n_head", "n_heads")
    kv_heads = keys.size("num_key_value_heads", "num_kv_heads", default=heads)
    if latent := read_latent(keys):
        keys.first("head_dim")  # Where it is given, it is that of the rotated part alone.
        kv_heads, head_dim = 1, keys.size("qk_nope_head_dim") + latent.rope_dim
    else:
        implied = None if hidden % heads else hidden // heads
        head_dim = keys.size("head_dim", "attention_head_dim", default=implied)
        if keys.size("v_head_dim", default=head_dim) != head_dim:
            raise UnmodelledError("keys and values of differing widths")
    if keys.flag("multi_query") and not keys.flag("new_decoder_architecture"):
        kv_heads = 1
    if heads % kv_heads:
        raise InputError(
            f"{keys.path}: {heads} attention heads do not divide among {kv_heads} KV heads."
        )

    experts = read_experts(keys, layers)
    implied = 4 * hidden if kind.mlp_matrices == 2 else None
    if experts and all(layer.mlp != "dense" for layer in layers):
        implied = experts.width
    # Granite's hybrids without experts keep the shared one as their MLP.
    lone_shared = 0 if experts else keys.count("shared_intermediate_size")
    mlp_width = lone_shared or keys.size(
        "intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", default=implied
    )
    context = keys.size("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    context, yarn_context = _scaled(keys, context) if kind.rope_scales_context else (context, None)
    return Model(
        name=name,
        layers=len(layers),
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=head_dim,
        mlp_width=keys.size("intermediate_size_mlp", default=mlp_width),
        mlp_matrices=kind.mlp_matrices,
        vocab=keys.size("vocab_size"),
        context=context,
        yarn_context=yarn_context,
        graph_tokens=kind.graph_tokens,
        tied_embeddings=keys.flag("tie_word_embeddings"),
        experts=experts,
        latent=latent,
        window=read_window(keys, layers, max(context, yarn_context or 0)),
        recurrent=read_recurrent(keys, layers, hidden),
        layers_without_mixer=sum(layer.mixer is None for layer in layers),
        layers_without_mlp=sum(layer.mlp is None for layer in layers),
        gated_attention=keys.flag("attn_output_gate"),
        vision_weights=vision_weights(whole, hidden),
        # vLLM serves float32 in 16 bits.
        weight_dtype="fp16" if keys.text("dtype", "torch_dtype") == "float16" else "bf16",
    )


def _scaled(keys: Keys, context: int) -> tuple[int, int | None]:
    """The context, and the one that YaRN gives in older releases (_get_and_verify_max_len)."""
    rope = keys.values.get("rope_parameters") or keys.values.get("rope_scaling")
    if not isinstance(rope, dict):
        return context, None
    kind = str(rope.get("rope_type", rope.get("type")))
    if kind in ("su", "longrope", "llama3", "deepseek_llama_scaling"):  # Given after scaling.
        return context, None
    is_yarn = "yarn" in kind
    base = rope.get("original_max_position_embeddings", context) if is_yarn else context
    factor = rope.get("factor") or 1
    is_number = all(type(n) in (int, float) and 0 < n <= MAX_TOKENS for n in (base, factor))
    if not is_number or not 2 <= base * factor <= MAX_TOKENS:
        raise InputError(
            f"{keys.path}: RoPE cannot scale {quoted(base)} tokens by {quoted(factor)}."
        )
    return (context, int(base * factor)) if is_yarn else (int(base * factor), None)
