"""Reads the sizes of each mechanism that the layers hold."""

from dryserve.catalog.hf_config.keys import Keys
from dryserve.catalog.hf_config.layers import EXPERT_COUNT, Layer, window_tokens
from dryserve.catalog.hf_config.unmodelled import UnmodelledError
from dryserve.catalog.mechanisms import Experts, Indexer, Latent, Recurrent, Window
from dryserve.errors import InputError

# With "auto", vLLM keeps the state in the model's own format.
_STATE_BYTES = {"auto": 2, "bfloat16": 2, "float16": 2, "float32": 4}


def read_experts(keys: Keys, layers: list[Layer]) -> Experts | None:
    expert_layers = sum(layer.mlp == "experts" for layer in layers)
    if not expert_layers:
        return None
    count = keys.size(*EXPERT_COUNT)
    width = keys.size("moe_intermediate_size", "intermediate_size")
    shared = keys.size(
        "n_shared_experts", "num_shared_experts", "moe_num_shared_experts", default=-1, least=0
    )
    shared_width = keys.count(
        "shared_expert_intermediate_size",
        "moe_shared_expert_intermediate_size",
        "shared_intermediate_size",
    )
    # Some give only how many experts are shared, and some only how wide the one is.
    if shared >= 0:
        shared_width = shared * (shared_width or width)
    return Experts(
        layers=expert_layers,
        count=count,
        per_token=keys.size(
            "num_experts_per_tok", "experts_per_token", "moe_k", "moe_topk", most=count
        ),
        width=width,
        shared_width=shared_width,
    )


def read_latent(keys: Keys) -> Latent | None:
    rank, sparse_tokens = keys.count("kv_lora_rank"), keys.count("index_topk")
    if not rank:
        if sparse_tokens:
            raise UnmodelledError("sparse attention without a latent cache")
        return None
    indexer = None
    if sparse_tokens:
        indexer = Indexer(
            tokens=sparse_tokens,
            heads=keys.size("index_n_heads"),
            head_dim=keys.size("index_head_dim"),
        )
    return Latent(
        rank=rank,
        rope_dim=keys.size("qk_rope_head_dim"),
        value_dim=keys.size("v_head_dim"),
        query_rank=keys.count("q_lora_rank"),
        indexer=indexer,
    )


def read_window(keys: Keys, layers: list[Layer], context: int) -> Window | None:
    mixers = [layer.mixer for layer in layers]
    sliding, chunked = mixers.count("sliding"), mixers.count("chunked")
    if sliding and chunked:
        raise UnmodelledError("both sliding-window and chunked attention")
    if sliding and "sliding_window" not in keys.values:
        raise keys.missing("sliding_window")
    tokens = keys.size("attention_chunk_size") if chunked else window_tokens(keys)
    if not sliding + chunked or not 0 < tokens < context:
        return None
    return Window(layers=sliding + chunked, tokens=tokens, chunked=chunked > 0)


def read_recurrent(keys: Keys, layers: list[Layer], hidden: int) -> Recurrent | None:
    recurrent_layers = sum(layer.mixer == "recurrent" for layer in layers)
    if not recurrent_layers:
        return None
    dtype_key = keys.first("mamba_ssm_cache_dtype", "mamba_ssm_dtype")
    dtype = keys.text(dtype_key) if dtype_key else "auto"
    if dtype_key and dtype not in _STATE_BYTES:
        raise keys.bad(dtype_key, f"one of {', '.join(_STATE_BYTES)}")

    if keys.first("linear_num_value_heads"):
        heads, head_dim = keys.size("linear_num_value_heads"), keys.size("linear_value_head_dim")
    elif keys.first("mamba_num_heads", "mamba_n_heads"):
        heads = keys.size("mamba_num_heads", "mamba_n_heads")
        width = hidden * keys.size("mamba_expand", "expand", default=2)
        key = keys.first("mamba_head_dim", "mamba_d_head")
        if key and keys.values[key] != "auto":
            head_dim = keys.size(key)
        elif width % heads:
            raise InputError(f"{keys.path}: a width of {width} does not make {heads} Mamba heads.")
        else:
            head_dim = width // heads
    else:
        raise UnmodelledError("recurrent layers other than Mamba-2 or the gated delta rule")
    return Recurrent(
        layers=recurrent_layers,
        heads=heads,
        head_dim=head_dim,
        groups=keys.size("linear_num_key_heads", "n_groups", "mamba_num_groups", "mamba_n_groups"),
        state_dim=keys.size(
            "linear_key_head_dim", "ssm_state_size", "mamba_state_dim", "mamba_d_state"
        ),
        conv_kernel=keys.size("linear_conv_kernel_dim", "conv_kernel", "mamba_d_conv"),
        state_element_bytes=_STATE_BYTES[dtype],
    )
