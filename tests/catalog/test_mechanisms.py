import pytest

from dryserve.catalog.mechanisms import Window
from dryserve.catalog.models import find_model

from catalog.made_up import (
    ATTENTION,
    CONFIG,
    EMBEDDING,
    EXPERT,
    EXPERTS,
    INDEXER,
    LATENT,
    LATENT_ATTENTION,
    MAMBA,
    MLP,
    NEMOTRON,
    QWEN_NEXT,
    ROUTER,
    VISION,
)


def test_experts_are_counted_in_all_and_as_one_token_meets_them(read):
    model = read(**EXPERTS, n_shared_experts=3, first_k_dense_replace=1)
    always = 2 * ATTENTION + MLP + ROUTER + 3 * EXPERT + 2 * EMBEDDING
    assert (model.parameters, model.active_parameters) == (always + 8 * EXPERT, always + 2 * EXPERT)


@pytest.mark.parametrize(
    ("changes", "expert_layers"),
    [
        ({}, 7),
        ({"first_k_dense_replace": 3}, 4),
        ({"first_k_dense_replace": 1, "moe_layer_freq": 3}, 2),  # 3 and 6.
        ({"interleave_moe_layer_step": 2}, 3),  # 1, 3 and 5.
        ({"decoder_sparse_step": 2, "mlp_only_layers": [0, 1]}, 2),
        ({"moe_layer_start_index": 1, "moe_layer_end_index": 4}, 4),
        ({"moe_layers": [2]}, 1),
        ({"mlp_layer_types": ["dense"] * 2 + ["sparse"] * 5}, 5),
    ],
)
def test_dense_layers_among_the_experts(read, changes, expert_layers):
    model = read(**EXPERTS, num_hidden_layers=7, **changes)
    assert (model.experts.layers, model.mlp_layers) == (expert_layers, 7 - expert_layers)


@pytest.mark.parametrize(
    ("changes", "widths"),
    [
        ({"model_type": "mixtral", "num_key_value_heads": 2, "num_local_experts": 8}, (96, 0, 96)),
        ({"model_type": "olmoe", "num_experts": 8}, (96, 0, 96)),
        ({**EXPERTS, "shared_expert_intermediate_size": 40}, (16, 40, 96)),
        ({**EXPERTS, "shared_intermediate_size": 0}, (16, 0, 96)),
        ({**EXPERTS, "intermediate_size": None}, (16, 0, 16)),
        (
            {"model_type": "llama4_text", "num_local_experts": 8, "intermediate_size_mlp": 200},
            (96, 96, 200),
        ),
    ],
)
def test_widths_of_an_expert_the_shared_experts_and_a_dense_mlp(read, changes, widths):
    model = read(**{"num_experts_per_tok": 2, **changes})
    assert (model.experts.width, model.experts.shared_width, model.mlp_width) == widths


def test_a_latent_cache_is_one_vector_that_every_gpu_holds(read):
    model = read(**LATENT, head_dim=4)
    assert model.attention_weights() == LATENT_ATTENTION
    assert model.attention_weights(tp=2) == (LATENT_ATTENTION + 64 * 28) // 2
    assert [model.kv_bytes_per_token(tp) for tp in (1, 4)] == [2 * 28 * 2] * 2


def test_compressed_queries_feed_the_indexer(read):
    model = read(**LATENT, **INDEXER)
    queries, indexer = 64 * 20 + 20 * 4 * 16, 20 * 2 * 128 + 64 * 128 + 64 * 2
    assert model.attention_weights() == LATENT_ATTENTION - 64 * 4 * 16 + queries + indexer
    assert (model.latent.indexer.tokens, model.latent.indexer.bytes_per_token) == (256, 132)


@pytest.mark.parametrize(
    ("changes", "layers"),
    [
        ({}, 12),
        ({"model_type": "gemma2"}, 6),
        ({"model_type": "gemma3_text"}, 10),
        ({"model_type": "cohere2"}, 9),
        ({"model_type": "gemma3_text", "sliding_window_pattern": 3}, 8),
        ({"sliding_window_pattern": "LLLG"}, 9),
        ({"layer_types": ["sliding_attention"] + ["full_attention"] * 11}, 1),
        ({"layer_types": ["full_attention"] * 12, "sliding_window_pattern": 2}, 0),
        ({"model_type": "qwen2"}, 0),
        ({"model_type": "qwen2", "use_sliding_window": True, "max_window_layers": 8}, 4),
        ({"max_position_embeddings": 128}, 0),
    ],
)
def test_which_layers_slide(read, changes, layers):
    window = read(num_hidden_layers=12, sliding_window=128, **changes).window
    assert window == (Window(layers=layers, tokens=128) if layers else None)


@pytest.mark.parametrize(("rotates", "layers"), [([], 6), ([1, 0] * 4, 4)])
def test_layers_with_rope_attend_in_chunks(read, rotates, layers):
    keys = {"num_hidden_layers": 8, "attention_chunk_size": 512, "no_rope_layers": rotates}
    window = read(model_type="llama4_text", **keys).window
    assert window == Window(layers=layers, tokens=512, chunked=True)


def test_a_nemotron_layer_holds_one_block(read):
    model = read(**NEMOTRON)
    assert model.parameters == 2 * MAMBA + 2 * 64 * 96 + ATTENTION + 2 * EMBEDDING
    assert model.kv_bytes_per_token() == 2 * 2 * 16 * 2
    assert model.recurrent.state_bytes() == 128 * 32 * 4 + 3 * (128 + 2 * 2 * 32) * 2
    listed = {"hybrid_override_pattern": None, "num_hidden_layers": None}
    blocks = ["mamba", "mlp", "attention", "mamba"]
    assert read(**NEMOTRON | listed, layers_block_type=blocks) == model


@pytest.mark.parametrize(
    "layout",
    [
        {"model_type": "bamba", "attn_layer_indices": [1]},
        {
            "model_type": "granitemoehybrid",
            "layer_types": ["mamba", "attention"],
            "num_local_experts": 0,
            "intermediate_size": 7,
            "shared_intermediate_size": 96,
        },
    ],
)
def test_other_mamba_layers_have_an_mlp_and_a_16_bit_state(read, layout):
    model = read(**layout, mamba_n_heads=8, mamba_n_groups=2, mamba_d_state=32)
    assert model.parameters == MAMBA + ATTENTION + 2 * MLP + 2 * EMBEDDING
    assert model.recurrent.state_element_bytes == 2


def test_gated_linear_attention_fills_three_layers_in_four(read):
    model = read(**QWEN_NEXT)
    linear = 64 * (16 + 16 + 48 + 48 + 4) + 48 * 64  # In to q, k, v, z and a head's decay; out.
    assert model.parameters == 3 * linear + ATTENTION + 64 * 64 + 4 * MLP + 2 * EMBEDDING
    assert model.recurrent.state_bytes() == 4 * 12 * 8 * 2 + 3 * (16 + 16 + 48) * 2
    assert read(**QWEN_NEXT, mamba_ssm_dtype="float32").recurrent.state_element_bytes == 4


def test_a_vision_tower_takes_memory_but_is_not_among_the_parameters(read):
    model = read(model_type="llava", hidden_size=1, text_config=CONFIG, vision_config=VISION)
    assert model.parameters == 2 * (ATTENTION + MLP) + 2 * EMBEDDING
    tower = 3 * (4 * 8 * 8 + 2 * 8 * 24) + 8 * 8 + 8 * 64
    assert model.weight_bytes() == 2 * (model.parameters + tower)


def test_a_nested_gemma_takes_its_class_defaults_and_its_context_unscaled(read):
    text = {
        "model_type": "gemma3_text",
        "hidden_size": 2560,
        "intermediate_size": 10240,
        "num_hidden_layers": 34,
        "sliding_window": 1024,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }
    model = read(model_type="gemma3", text_config=text, vocab_size=None)
    layer = 2560 * 256 * (8 + 4 + 4 + 8) + 3 * 2560 * 10240
    assert model.parameters == 34 * layer + 262_208 * 2560
    assert (model.context, model.window) == (131_072, Window(layers=29, tokens=1024))


def test_an_unknown_class_is_read_by_its_mechanisms_and_says_so(written):
    model, (warning,) = find_model(written(model_type="novel", **EXPERTS, **LATENT))
    assert model.parameters == 2 * (LATENT_ATTENTION + ROUTER + 8 * EXPERT) + 2 * EMBEDDING
    assert "(moe, mla)" in warning
