import json

import pytest

from dryserve.catalog.hf_config.layers import Layer
from dryserve.catalog.hf_config.modules import layer_modules
from dryserve.catalog.models import find_model

from catalog.made_up import (
    ATTENTION,
    CONFIG,
    EMBEDDING,
    EXPERT,
    EXPERTS,
    INDEXER,
    LATENT,
    MAMBA,
    MLP,
    NEMOTRON,
    QWEN_NEXT,
    ROUTER,
)
from support import refusal

FP8, INT8 = {"num_bits": 8, "type": "float"}, {"num_bits": 8, "type": "int"}
FP4, INT4 = {"num_bits": 4, "type": "float"}, {"num_bits": 4, "type": "int"}


def compressed(weights, activations=None, targets=("Linear",), **keys):
    group = {"weights": weights, "input_activations": activations, "targets": targets}
    return {"quant_method": "compressed-tensors", "config_groups": {"group_0": group}, **keys}


@pytest.mark.parametrize(
    ("config", "expected", "bytes_per_weight"),
    [
        ({"quant_method": "fp8"}, ("fp8", 0, False), 1),
        ({"quant_method": "fp8", "weight_block_size": [128, 128]}, ("fp8", 128, False), 1),
        (compressed(FP8, FP8), ("fp8", 0, False), 1),
        (compressed(FP8 | {"block_structure": [128, 128]}, FP8), ("fp8", 128, False), 1),
        (compressed(FP8), ("fp8", 0, True), 1),
        (compressed(INT8, INT8), ("int8", 0, False), 1),
        ({"quant_method": "gptq", "bits": 8, "group_size": -1}, ("int8", 0, True), 1),
        ({"quant_method": "awq", "bits": 4, "group_size": 64}, ("int4", 64, True), 0.5 + 2.5 / 64),
        ({"quant_method": "gptq", "bits": 4, "sym": True}, ("int4", 128, True), 0.5 + 2 / 128),
        (compressed(INT4 | {"group_size": 32}), ("int4", 32, True), 0.5 + 2 / 32),
        (compressed(FP4 | {"group_size": 32}), ("mxfp4", 32, True), 0.5 + 1 / 32),
        (compressed(FP4 | {"group_size": 16}, FP4), ("nvfp4", 16, False), 0.5 + 1 / 16),
        ({"quant_method": "modelopt", "quant_algo": "NVFP4"}, ("nvfp4", 16, False), 0.5 + 1 / 16),
    ],
)
def test_formats(read, config, expected, bytes_per_weight):
    model = read(quantization_config=config)
    assert (model.weight_dtype, model.scale_group, model.weight_only) == expected
    assert model.weight_bytes() == 2 * (ATTENTION + MLP) * bytes_per_weight + 4 * EMBEDDING
    assert model.kv_dtype == "16-bit"


def test_an_fp8_cache_is_read_from_either_file(read, tmp_path):
    assert read(quantization_config=compressed(FP8, FP8, kv_cache_scheme=FP8)).kv_dtype == "fp8"
    formats = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(formats))
    assert (read().weight_dtype, read().kv_bytes_per_token()) == ("fp8", 2 * 2 * 2 * 16)


def test_a_nested_config_may_hold_the_format(read):
    text = CONFIG | {"quantization_config": {"quant_method": "fp8"}}
    assert read(text_config=text).weight_dtype == "fp8"


@pytest.mark.parametrize(
    ("patterns", "dense", "routed"),
    [
        (["lm_head", "gate", "model.layers.1.mlp.gate", "model.layers.2*"], 0, 0),
        (["re:.*self_attn"], 2 * ATTENTION, 0),
        (["model.layers.*.self_attn"], 2 * ATTENTION, 0),
        (["language_model.model.layers.0.self_attn.k_proj"], 64 * 32, 0),
        (["model.language_model.layers.0"], ATTENTION + MLP, 0),
        (["layers.1.self_attn.qkv_proj"], ATTENTION - 64 * 64, 0),
        ([r"re:.*mlp\.(gate|up|down)_proj"], MLP, 0),
        (["shared_experts"], EXPERT, 0),
        (["down_proj"], (MLP + EXPERT) / 3, 8 * EXPERT / 3),
        (["model.layers.1.mlp.experts*"], 0, 8 * EXPERT),
    ],
)
def test_excluded_modules_and_routers_keep_two_bytes(read, patterns, dense, routed):
    config = {"quant_method": "fp8", "modules_to_not_convert": patterns}
    model = read(**EXPERTS, n_shared_experts=1, first_k_dense_replace=1, quantization_config=config)
    all_dense = 2 * ATTENTION + MLP + EXPERT + ROUTER
    assert (model.unquantised_share, model.experts.unquantised_share) == pytest.approx(
        ((dense + ROUTER) / all_dense, routed / (8 * EXPERT)), abs=1e-6
    )


@pytest.mark.parametrize(
    "config", [{"quant_method": "mxfp4"}, compressed(FP8, FP8, targets=[r"re:.*\.experts\..*"])]
)
def test_some_checkpoints_quantise_only_experts(read, config):
    model = read(**EXPERTS, quantization_config=config)
    assert (model.bytes_per_layer_weight, model.experts.unquantised_share) == (2, 0)


@pytest.mark.parametrize(
    ("changes", "pattern", "kept"),
    [
        (NEMOTRON, "backbone.layers.0.mixer", MAMBA),
        ({"model_type": "llama4_text", **EXPERTS}, "feed_forward.shared_expert", 2 * EXPERT),
        ({"model_type": "mixtral", **EXPERTS}, "re:.*gate", 0),
    ],
)
def test_modules_go_by_their_own_class_names(read, changes, pattern, kept):
    model = read(**changes, quantization_config=compressed(FP8, FP8, ignore=[pattern]))
    routers = 2 * ROUTER if model.experts else 0
    two_byte_weights = model.weight_bytes() - model.parameters - 2 * EMBEDDING
    assert two_byte_weights == pytest.approx(kept + routers, abs=0.1)


@pytest.mark.parametrize("changes", [{}, LATENT, LATENT | INDEXER, NEMOTRON, QWEN_NEXT])
def test_named_modules_add_up_to_their_layer(read, changes):
    model = read(**changes)

    def total(mixer):
        return sum(module.weights for module in layer_modules(model, Layer(mixer, None), "mlp"))

    assert total("full") == model.attention_weights()
    assert not model.recurrent or total("recurrent") == model.recurrent.weights(64)


def test_a_module_that_cannot_be_placed_is_pointed_out(written):
    config = compressed(FP8, FP8, ignore=["model.layers.0.adapter", "vision_tower.fc1"])
    (warning,) = find_model(written(quantization_config=config))[1]
    assert "'model.layers.0.adapter' (1 in all)" in warning


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"quant_method": "gptq", "bits": 3}, "gptq int3"),
        ({"quant_method": "gptq", "bits": 4, "dynamic": {"+:.*": {"bits": 8}}}, "differ by module"),
        ({"quant_method": "bitsandbytes"}, "bitsandbytes"),
        ({"quant_algo": "MIXED_PRECISION"}, "mixed_precision"),
        ({"config_groups": {"a": {"weights": FP8}, "b": {"weights": INT4}}}, "several formats"),
        (compressed(INT4, FP8), "int4 weights with float8 activations"),
        (compressed(FP8 | {"group_size": 32}, FP8), "a scale for each 32"),
        ({"quant_algo": "FP8", "kv_cache_quant_algo": "NVFP4"}, "KV cache as nvfp4"),
        ("fp8", "config.json: cannot read how it is quantised"),
        ({"quant_method": "awq", "bits": 4, "group_size": "128"}, "group_size"),
        (compressed(FP8, ignore=["re:("]), "in the pattern 're:('"),
    ],
)
def test_other_formats_and_bad_values_are_refused(written, config, words):
    assert words in refusal(model=written(quantization_config=config))


def test_mlx_is_refused(written):
    assert "quantised as mlx" in refusal(model=written(quantization={"bits": 4}))
