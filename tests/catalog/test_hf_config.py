import json

import pytest

from dryserve.catalog.models import find_model

from support import refusal, simulate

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


@pytest.fixture
def written(tmp_path):
    def write(**changes):
        (tmp_path / "config.json").write_text(json.dumps(CONFIG | changes))
        return str(tmp_path / "config.json")

    return write


def test_a_file_or_its_folder_is_counted_by_hand(written, tmp_path):
    for name in (written(), str(tmp_path)):
        model, warnings = find_model(name)
        assert (model.parameters, warnings) == (2 * (ATTENTION + MLP) + 2 * EMBEDDING, [])
        assert model.kv_bytes_per_token() == 2 * 2 * 2 * 16 * 2


@pytest.mark.parametrize(
    ("changes", "field", "expected"),
    [
        ({"head_dim": 128}, "head_dim", 128),
        ({"num_key_value_heads": None}, "kv_heads", 4),
        ({"tie_word_embeddings": True}, "parameters", 2 * (ATTENTION + MLP) + EMBEDDING),
        ({"model_type": "gemma"}, "tied_embeddings", True),
        ({"model_type": "qwen3"}, "head_dim", 128),
        ({"model_type": "gpt_bigcode"}, "kv_heads", 1),
        ({"model_type": "gpt_neox"}, "mlp_matrices", 2),
        ({"torch_dtype": "float32"}, "bytes_per_layer_weight", 2),
        ({"rope_scaling": {"type": "linear", "factor": 4.0}}, "context", 16384),
        ({"rope_scaling": {"rope_type": "llama3", "factor": 8.0}}, "context", 4096),
        ({"sliding_window": 128, "use_sliding_window": False}, "context", 4096),
        ({"sliding_window": 4096}, "context", 4096),
        ({"quantization_config": {"quant_method": "fp8"}}, "weight_dtype", "fp8"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "weight_dtype", "int4"),
    ],
)
def test_keys_that_change_the_shape(written, changes, field, expected):
    assert getattr(find_model(written(**changes))[0], field) == expected


def test_modules_left_unquantised_keep_two_bytes(written):
    quantisation = {
        "quant_method": "compressed-tensors",
        "config_groups": {"group_0": {"weights": {"num_bits": 8, "type": "float"}}},
        "ignore": ["lm_head", "re:.*self_attn"],
    }
    model, _ = find_model(written(quantization_config=quantisation))
    assert model.weight_bytes() == pytest.approx(2 * (2 * ATTENTION + MLP) + 4 * EMBEDDING)


def test_nvidias_second_file_is_read(written, tmp_path):
    formats = {"quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}}
    (tmp_path / "hf_quant_config.json").write_text(json.dumps(formats))
    model, _ = find_model(written())
    assert (model.weight_dtype, model.kv_dtype) == ("fp8", "fp8")


def test_a_quantised_name_with_a_plain_config_is_pointed_out(tmp_path):
    (tmp_path / "tiny-FP8.json").write_text(json.dumps(CONFIG))
    assert "taken to be 16-bit" in find_model(str(tmp_path / "tiny-FP8.json"))[1][0]


def test_yarn_stretches_the_context_only_in_older_releases(written):
    yarn = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 4096}
    path = written(rope_scaling=yarn)
    lengths = [simulate(model=path, version=v).engine.max_model_len for v in ("0.11.0", "0.35.0")]
    assert lengths == [16384, 4096]


def test_a_folder_comes_before_a_catalogue_name(written, tmp_path, monkeypatch):
    (tmp_path / "gpt2").mkdir()
    monkeypatch.chdir(tmp_path)
    assert find_model("gpt2")[0].layers == 12
    (tmp_path / "gpt2" / "config.json").write_text(json.dumps(CONFIG))
    assert find_model("gpt2")[0].layers == 2


def test_an_unknown_family_is_read_with_a_warning(written):
    assert "'novel'" in find_model(written(model_type="novel"))[1][0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"layer_types": ["full_attention", "conv"]}, "conv layers"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"quantization": {"bits": 4}}, "quantised as mlx"),
        ({"torch_dtype": "float8_e4m3fn"}, "its dtype is 'float8_e4m3fn'"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 3}}, "gptq int3"),
        ({"quantization_config": {"quant_method": "bitsandbytes"}}, "bitsandbytes"),
        ({"quantization_config": "fp8"}, "cannot read how"),
        ({"hidden_size": None}, "has no hidden_size"),
        ({"hidden_size": -1}, "hidden_size is -1"),
        ({"vocab_size": "many"}, "vocab_size is 'many'"),
        ({"num_key_value_heads": 3}, "do not divide"),
    ],
)
def test_what_is_not_modelled_or_not_valid_is_named(written, changes, words):
    assert words in refusal(model=written(**changes))


def test_a_broken_or_missing_file_is_named(tmp_path):
    (tmp_path / "config.json").write_text('{\n"a": 1,\n}')
    assert "config.json, line" in refusal(model=str(tmp_path))
    assert "No such file" in refusal(model=str(tmp_path / "other.json"))
