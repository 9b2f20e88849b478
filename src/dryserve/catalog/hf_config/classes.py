"""What a config leaves to its model's class in transformers: absent keys, and module names."""

from collections.abc import Mapping
from typing import NamedTuple


class ModelClass(NamedTuple):
    defaults: Mapping[str, object] = {}  # Those that differ from Llama's.
    mlp_matrices: int = 3
    mlp_module: str = "mlp"
    rope_scales_context: bool = True
    graph_tokens: int | None = None  # From the class's hook in vLLM.


_TIED = {"tie_word_embeddings": True}
_GEMMA = {**_TIED, "head_dim": 256}
_WINDOWED_GEMMA = {
    **_GEMMA,
    "num_attention_heads": 8,
    "num_key_value_heads": 4,
    "sliding_window": 4096,
}
_GEMMA_3 = {
    **_WINDOWED_GEMMA,
    "sliding_window_pattern": 6,
    "vocab_size": 262_208,
    "max_position_embeddings": 131_072,
}
_LLAMA_4 = {
    "head_dim": 128,
    "attention_chunk_size": 8192,
    "no_rope_layer_interval": 4,
    "n_shared_experts": 1,
}
# Qwen gives a window in every config, and uses it only when told to.
_QWEN = {"use_sliding_window": False, "max_window_layers": 28}
_QWEN_NEXT = {
    "head_dim": 256,
    "attn_output_gate": True,
    "full_attention_interval": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
}
_THREE_WINDOWED_IN_FOUR = {"sliding_window": 4096, "sliding_window_pattern": 4}
_MAMBA_2 = {
    "mamba_n_heads": 128,
    "mamba_d_head": "auto",
    "mamba_n_groups": 1,
    "mamba_d_state": 256,
    "mamba_d_conv": 4,
    "mamba_expand": 2,
}

_BY_TYPES = {
    "llama phi3 granite olmo olmo2 olmoe internlm2 ministral3": ModelClass(),
    "glm4_moe glm4v_moe_text": ModelClass(),
    "deepseek deepseek_v2 deepseek_v3 deepseek_v32 kimi_k2 glm_moe_dsa": ModelClass(),
    "glm4_moe_lite": ModelClass({"first_k_dense_replace": 1}),
    "gpt_neox gptj phi nemotron": ModelClass(mlp_matrices=2),
    "gpt2 opt starcoder2": ModelClass(_TIED, 2),
    "gpt_bigcode": ModelClass({**_TIED, "multi_query": True}, 2),
    "falcon": ModelClass({**_TIED, "multi_query": True, "max_position_embeddings": 2048}, 2),
    "cohere smollm3 ernie4_5 ernie4_5_moe": ModelClass(_TIED),
    "cohere2": ModelClass({**_TIED, **_THREE_WINDOWED_IN_FOUR}),
    "olmo3 exaone4": ModelClass(_THREE_WINDOWED_IN_FOUR),
    "mistral ministral": ModelClass({"num_key_value_heads": 8, "sliding_window": 4096}),
    "mixtral phimoe minimax_m2": ModelClass(
        {"num_key_value_heads": 8}, mlp_module="block_sparse_moe"
    ),
    "granitemoe granitemoeshared": ModelClass(mlp_module="block_sparse_moe"),
    "granitemoehybrid": ModelClass(
        {**_MAMBA_2, "shared_intermediate_size": 1024}, mlp_module="block_sparse_moe"
    ),
    "bamba": ModelClass({**_MAMBA_2, "attn_layer_indices": []}, mlp_module="feed_forward"),
    "qwen2 qwen2_moe qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text": ModelClass(_QWEN),
    "qwen3_moe qwen3_vl_moe_text": ModelClass({"use_sliding_window": False}),
    "qwen3 qwen3_vl_text": ModelClass({**_QWEN, "head_dim": 128}),
    "qwen3_next qwen3_5_text qwen3_5_moe_text": ModelClass(_QWEN_NEXT),
    "gemma": ModelClass(_GEMMA),
    "gemma2": ModelClass({**_WINDOWED_GEMMA, "sliding_window_pattern": 2}),
    "gemma3_text": ModelClass(_GEMMA_3, rope_scales_context=False),
    "llama4_text": ModelClass(_LLAMA_4, mlp_module="feed_forward"),
    "gpt_oss": ModelClass(
        {"head_dim": 64, "sliding_window": 128, "sliding_window_pattern": 2}, graph_tokens=1024
    ),
    # The state's format is vLLM's choice for this class (NemotronHForCausalLMConfig).
    "nemotron_h": ModelClass({"mamba_ssm_cache_dtype": "float32"}, 2, "mixer"),
}
CLASSES = {name: found for names, found in _BY_TYPES.items() for name in names.split()}
