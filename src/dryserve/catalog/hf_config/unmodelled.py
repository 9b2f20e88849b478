"""Spots, in a config, what is not modelled, so that it is refused and never misread."""

import re
from collections.abc import Iterable

from dryserve.catalog.hf_config.keys import Keys

# A key that matches, with a value that is not empty, shows the mechanism.
_TELLING_KEYS = {
    "Mamba-1 layers": r"mamba_dt_rank|attn_layer_period",
    "recurrent layers and no attention": r"state_size|ssm_cfg",
    "attention and Mamba side by side in a layer": r"mamba_d_ssm|ssm_multipliers",
    "linear attention other than the gated delta rule": r"linear_attn_config",
    "experts in a latent space": r"moe_latent_size",
    "experts that compute nothing": r"zero_expert_num",
    "block-sparse attention": r"blocksparse_.*|sparse_attention_config",
    "compressed attention": r"compress_ratios",
    "experts described in a section of their own": r"ffn_config",
    "layers of differing shapes": r"block_configs|per_layer_config|(global|swa)_head_dim",
    "embeddings for each layer": r".*_per_layer_input",
    "shared KV layers": r"num_kv_shared_layers|use_cla",
    "layers that run more than once": r"total_ut_steps|num_mem_blocks",
    "cross-attention": r"is_encoder_decoder|cross_attention_layers|add_cross_attention",
    "bidirectional attention": r"use_bidirectional_attention",
    "an audio tower": r"audio_config|audio_processor|thinker_config",
}
# A key like these that was not read may change the shape.
_SHAPES = re.compile(
    r"expert|moe|mamba|ssm|conv|^linear_|lora_rank|^index|window|^swa_|sparse|dense_|head_dim"
    r"|_heads$|attention_groups|kv_|layer_types|_pattern$|_layers$|_per_layer|^attn_config$"
)
_OTHER_LAYERS = re.compile(r"expert|moe|mamba|ssm")
_HARMLESS = re.compile(
    r"loss|dropout|bias|rout(er|ing)|norm|scal(e|ing)|jitter|capacity|aux|rope|mtp|nextn|_act$"
    r"|chunk_size|kernels|overlap|^moe_gate$|^max_window_layers$|^qk_head_dim$"
)
GENERATES = re.compile(r".*(ForCausalLM|LMHeadModel|ForConditionalGeneration)")


class UnmodelledError(Exception):
    """Its arguments are the mechanisms, in words."""


def architectures(whole: Keys) -> list[str]:
    names = whole.values.get("architectures")
    return [str(name) for name in names] if isinstance(names, list) else []


def refuse_unmodelled(whole: Keys, text: Keys, is_encoder: bool = False) -> None:
    present = [key for keys in (whole, text) for key, value in keys.values.items() if value]
    found = [
        mechanism
        for mechanism, pattern in _TELLING_KEYS.items()
        if any(re.fullmatch(pattern, key) for key in present)
    ]
    if _has_entry_besides(text, "attn_type_list", 1):
        found.append("lightning attention")
    if (
        text.size("index_topk_freq", default=1) > 1
        or _has_entry_besides(text, "indexer_types", "full")
        or _has_entry_besides(text, "index_topk_pattern", "F")
    ):
        found.append("an indexer that several layers share")
    names = [] if is_encoder else architectures(whole)
    if names and not any(map(GENERATES.fullmatch, names)):
        found.append(f"the architecture {names[0]}")
    if found:
        raise UnmodelledError(*found)


def check_unread(text: Keys, usual: Iterable[str], is_dense: bool) -> list[str]:
    """Warnings. `usual` are the keys of the model's class, which it has even if it uses none."""
    unread = sorted(text.unread.difference(usual))
    keys = [key for key in unread if _SHAPES.search(key) and not _HARMLESS.search(key)]
    if not keys:
        return []
    # In a dense model such a key mostly repeats another, as `kv_channels` does `head_dim`.
    if not is_dense or any(map(_OTHER_LAYERS.search, keys)):
        raise UnmodelledError(f"layers described by {', '.join(keys)}")
    return [
        f"{text.path}: dryserve does not read {', '.join(keys)}. The result is wrong if that "
        "changes the layers' shape."
    ]


def _has_entry_besides(keys: Keys, key: str, usual: object) -> bool:
    entries = keys.values[key] if keys.first(key) else []
    if not isinstance(entries, list | str):
        raise keys.bad(key, "a list with an entry for each layer")
    return any(entry != usual for entry in entries)
