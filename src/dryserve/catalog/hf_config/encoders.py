"""Reads the config of a BERT-style encoder: an embedding model or a reranker."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from dryserve.catalog.hf_config.classes import CLASSES
from dryserve.catalog.hf_config.keys import Keys
from dryserve.catalog.hf_config.layers import EXPERT_COUNT, MAX_LAYERS
from dryserve.catalog.hf_config.unmodelled import (
    GENERATES,
    UnmodelledError,
    architectures,
    check_unread,
)
from dryserve.catalog.mechanisms import Window
from dryserve.catalog.model import Model
from dryserve.errors import InputError, quoted


class _Class(NamedTuple):
    defaults: Mapping[str, object] = {}  # Those that differ from BERT's.
    gated: bool = False
    learns_positions: bool = True
    skips_padding: bool = False  # Its positions are numbered from after the padding token's id.


_MODERN = {"local_attention": 128, "global_attn_every_n_layers": 3}
_BY_TYPES = {
    "bert distilbert electra ernie megatron-bert rembert deberta deberta-v2": _Class(),
    "roberta xlm-roberta xlm-roberta-xl camembert data2vec-text mpnet": _Class(skips_padding=True),
    "roformer": _Class(learns_positions=False),
    "nomic_bert": _Class({"max_trained_positions": 2048}, learns_positions=False),
    "new gte eurobert": _Class(gated=True, learns_positions=False),
    "modernbert": _Class(_MODERN, gated=True, learns_positions=False),
}
_CLASSES = {name: found for names, found in _BY_TYPES.items() for name in names.split()}
_UNMODELLED = {
    "albert": "layers that share their weights",
    "mobilebert": "bottlenecks inside its layers",
    "squeezebert": "grouped convolutions in place of matrices",
    "convbert": "convolutions beside attention",
    "longformer": "attention with global tokens",
    "big_bird": "block-sparse attention",
    "funnel": "layers that shorten the sequence",
    "hubert": "an audio tower",
    "wav2vec2-bert": "an audio tower",
}
_HEAD = re.compile(r"(Model|For[A-Z]\w*)$")
_DECODES = re.compile(r".*(ForCausalLM|LMHeadModel|Decoder)")


def is_encoder(keys: Keys) -> bool:
    kind = _model_type(keys)
    if kind in _CLASSES or kind in _UNMODELLED or "bert" in kind:
        return True
    # Only BERT's kin have embeddings for the type of a token.
    generates = kind in CLASSES or any(map(GENERATES.fullmatch, architectures(keys)))
    return "type_vocab_size" in keys.values and not generates


def _model_type(keys: Keys) -> str:
    """Old checkpoints, and those with code of their own, may be known only by their class."""
    stated = keys.text("model_type")
    known = {re.sub(r"[-_]", "", name): name for name in (*_CLASSES, *_UNMODELLED)}
    if stated in known.values() or stated in CLASSES or "bert" in stated:
        return stated
    stems = [_HEAD.sub("", name).lower() for name in architectures(keys)]
    return next((known.get(s, s) for s in stems if s in known or "bert" in s), stated)


def read_encoder(config: Keys, name: str) -> tuple[Model, list[str]]:
    """The model in 16 bits, and warnings about what had to be assumed."""
    model_type = _model_type(config)
    kind = _CLASSES.get(model_type, _Class())
    keys = config.over(kind.defaults)
    _refuse_unmodelled(keys, model_type)

    hidden = keys.size("hidden_size", "dim", "n_embd")
    heads = keys.size("num_attention_heads", "n_heads", "n_head")
    kv_heads = keys.size("num_key_value_heads", default=heads)
    if heads % kv_heads:
        raise keys.bad("num_key_value_heads", f"a divisor of the {heads} attention heads")
    implied = None if hidden % heads else hidden // heads
    layers = keys.size("num_hidden_layers", "n_layers", "n_layer", most=MAX_LAYERS)
    activation = keys.text("feed_forward_type", "activation_function", "hidden_act")
    # Beside rotary positions, as in Llama, "silu" names the gate's activation.
    is_gated = kind.gated or activation.endswith("glu")
    is_gated |= activation == "silu" and not kind.learns_positions
    vocab, (positions, context) = keys.size("vocab_size"), _positions(keys, kind)
    width = keys.size("embedding_size", "input_embedding_size", default=hidden)
    dtype = keys.text("dtype", "torch_dtype", default="float32")
    scores = any(found.endswith("ForSequenceClassification") for found in architectures(keys))
    model = Model(
        name=name,
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head_dim=keys.size("head_dim", "attention_head_size", default=implied),
        mlp_width=keys.size("intermediate_size", "hidden_dim", "n_inner"),
        mlp_matrices=3 if is_gated else 2,
        vocab=vocab,
        context=context,
        tied_embeddings=True,
        window=_window(keys, layers, context),
        weight_dtype="fp16" if dtype == "float16" else "bf16",
        pooling="score" if scores else "embed",
        # Tables that are narrower than the layers are projected up.
        table_weights=(vocab + positions + hidden * (width != hidden)) * width,
        learns_positions=positions > 0,
        stored_in_fp32=dtype == "float32",
    )
    warnings = [] if config.text("model_type") in _CLASSES else [_unknown_class(model, config)]
    warnings += _disentangled(keys, model)
    return model, warnings + check_unread(keys, kind.defaults, is_dense=True)


def _refuse_unmodelled(keys: Keys, model_type: str) -> None:
    if model_type in _UNMODELLED:
        raise UnmodelledError(_UNMODELLED[model_type])
    if keys.flag("is_decoder") or any(map(_DECODES.fullmatch, architectures(keys))):
        raise UnmodelledError("an encoder's layers used as a decoder")
    if keys.count(*EXPERT_COUNT) > 1:
        raise UnmodelledError("experts in an encoder")


def _positions(keys: Keys, kind: _Class) -> tuple[int, int]:
    """The rows of its table of positions, and the longest input."""
    # vLLM holds Nomic's models to the length that they were trained on (NomicBertModelConfig).
    trained = ("max_trained_positions",) if keys.first("max_trained_positions") else ()
    rows = keys.size(*trained, "max_position_embeddings", "n_positions", least=2)
    style = keys.text("position_embedding_type", default="absolute")
    is_learned = kind.learns_positions and style not in ("rotary", "rope", "alibi")
    skipped = 1 + keys.size("pad_token_id", default=1, least=0) if kind.skips_padding else 0
    if rows - skipped < 2:
        raise InputError(f"{keys.path}: pad_token_id leaves no input room in {rows} positions.")
    return rows if is_learned and keys.flag("position_biased_input", True) else 0, rows - skipped


def _window(keys: Keys, layers: int, context: int) -> Window | None:
    """ModernBERT's: a token sees half of it on each side."""
    tokens, period = keys.count("local_attention"), keys.count("global_attn_every_n_layers")
    local = layers - len(range(0, layers, period)) if period else 0
    if names := keys.per_layer("layer_types", layers):
        if unknown := sorted(set(names) - {"full_attention", "sliding_attention"}):
            raise UnmodelledError(*(f"{name} layers" for name in unknown))
        local = names.count("sliding_attention")
    if local and not tokens:
        raise keys.missing("local_attention")
    return Window(layers=local, tokens=tokens) if local and tokens // 2 < context else None


def _disentangled(keys: Keys, model: Model) -> list[str]:
    """DeBERTa also scores each query, and each key, against every relative position."""
    if not keys.flag("relative_attention"):
        return []
    span = max(0, keys.size("position_buckets", default=0, least=-1)) or model.context
    share = 2 * 2 * span * model.hidden * model.layers / model.dense_weights()
    return [
        f"{model.name} has disentangled attention, which is priced as plain attention. Its scores "
        f"against relative positions would add up to {share:.0%} to the FLOPs of a token."
    ]


def _unknown_class(model: Model, keys: Keys) -> str:
    stated = keys.text("model_type")
    fault = f"{quoted(stated)} is not one that dryserve knows" if stated else "is missing"
    return (
        f"model_type {fault}. By its names and keys the model is taken to be an encoder with "
        f"{model.mlp_matrices} matrices in each MLP and {model.parameters / 1e6:,.0f} million "
        "parameters: check that against its model card."
    )
