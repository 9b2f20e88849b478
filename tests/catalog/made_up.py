"""A config small enough to count by hand, and the keys that add each mechanism to it."""

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
}
ATTENTION, MLP, EMBEDDING = 64 * (64 + 32 + 32 + 64), 3 * 64 * 96, 1000 * 64

EXPERTS = {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
EXPERT, ROUTER = 3 * 64 * 16, 64 * 8

LATENT = {"kv_lora_rank": 24, "qk_nope_head_dim": 12, "qk_rope_head_dim": 4, "v_head_dim": 10}
# Queries; down to the cache; up to keys and values; out.
LATENT_ATTENTION = 64 * 4 * 16 + 64 * (24 + 4) + 24 * 4 * (12 + 10) + 4 * 10 * 64
INDEXER = {"q_lora_rank": 20, "index_topk": 256, "index_n_heads": 2, "index_head_dim": 128}

NEMOTRON = {
    "model_type": "nemotron_h",
    "num_hidden_layers": 4,
    "hybrid_override_pattern": "M-*M",
    "mamba_num_heads": 8,
    "mamba_head_dim": 16,
    "n_groups": 2,
    "ssm_state_size": 32,
    "conv_kernel": 4,
}
MAMBA = 64 * (128 + 128 + 2 * 2 * 32 + 8) + 128 * 64  # In to z, x, B, C and dt; out.

QWEN_NEXT = {
    "model_type": "qwen3_next",
    "num_hidden_layers": 4,
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 8,
    "linear_num_value_heads": 4,
    "linear_value_head_dim": 12,
}
VISION = {"hidden_size": 8, "intermediate_size": 24, "num_hidden_layers": 3}
