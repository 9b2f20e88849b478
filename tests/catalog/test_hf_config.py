import json

import pytest

from dryserve.catalog.models import find_model

from catalog.made_up import ATTENTION, CONFIG, EMBEDDING, MLP
from support import refusal, simulate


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
    ],
)
def test_keys_that_change_the_shape(written, changes, field, expected):
    assert getattr(find_model(written(**changes))[0], field) == expected


@pytest.mark.parametrize("key", ["kv_channels", "num_layers", "dense_list"])
def test_an_unread_key_of_a_dense_model_is_pointed_out(written, key):
    model, (warning,) = find_model(written(**{key: 2}))
    assert model.parameters == 2 * (ATTENTION + MLP) + 2 * EMBEDDING
    assert f"does not read {key}" in warning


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
        ({"layer_types": ["mamba", "hybrid"]}, "hybrid layers"),
        ({"layer_types": ["mamba", "mamba"]}, "recurrent layers and no attention"),
        ({"layer_types": ["linear_attention", "full_attention"]}, "other than Mamba-2"),
        ({"layer_types": ["sliding_attention", "chunked_attention"]}, "both sliding-window and"),
        ({"model_type": "jamba", "attn_layer_period": 8, "mamba_dt_rank": 4}, "Mamba-1 layers"),
        ({"model_type": "mamba2", "state_size": 128}, "no attention"),
        ({"model_type": "falcon_h1", "mamba_d_ssm": 64}, "side by side"),
        ({"linear_attn_config": {"kda_layers": [1]}}, "other than the gated delta rule"),
        ({"attn_type_list": [0, 1]}, "lightning attention"),
        ({"num_kv_shared_layers": 1}, "shared KV layers"),
        ({"moe_latent_size": 16}, "experts in a latent space"),
        ({"index_topk_freq": 4}, "an indexer that several layers share"),
        ({"index_topk": 64}, "sparse attention without a latent cache"),
        ({"v_head_dim": 8}, "keys and values of differing widths"),
        ({"text_config": CONFIG | {"cross_attention_layers": [1]}}, "cross-attention"),
        ({"audio_config": {"d_model": 8}}, "an audio tower"),
        ({"ffn_config": {"moe_num_experts": 16}}, "experts described in a section"),
        ({"mamba_d_state": 16}, "layers described by mamba_d_state"),
        ({"model_type": "novel", "share_expert_dim": 8}, "layers described by share_expert_dim"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"torch_dtype": "float8_e4m3fn"}, "its dtype is 'float8_e4m3fn'"),
        ({"num_local_experts": 8}, "has no num_experts_per_tok"),
        ({"num_experts": 8, "num_experts_per_tok": 9}, "num_experts_per_tok is 9; it must be"),
        ({"num_experts": 8, "mlp_only_layers": "0"}, "mlp_only_layers is '0'"),
        ({"kv_lora_rank": 512}, "has no qk_rope_head_dim"),
        ({"layer_types": ["full_attention"]}, "an entry for each of the 2 layers"),
        ({"layer_types": ["sliding_attention"] * 2}, "has no sliding_window"),
        ({"sliding_window": -1}, "config.json: sliding_window is -1"),
        ({"text_config": []}, "text_config is []; it must be a JSON object"),
        ({"text_config": CONFIG | {"hidden_size": 0}}, "text_config.hidden_size is 0"),
        ({"vision_config": {"hidden_size": 8}}, "has no vision_config.num_hidden_layers"),
        ({"tie_word_embeddings": "no"}, "tie_word_embeddings is 'no'"),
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
