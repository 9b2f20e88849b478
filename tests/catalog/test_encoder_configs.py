"""Made-up configs, with the keys that each family of encoders uses."""

import json

import pytest

from dryserve.catalog.mechanisms import Window
from dryserve.catalog.models import find_model
from dryserve.errors import InputError

BERT = {
    "model_type": "bert",
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_hidden_layers": 6,
    "intermediate_size": 100,
    "max_position_embeddings": 514,
    "vocab_size": 1000,
}
PLAIN, GATED = (6 * (4 * 64 * 64 + matrices * 64 * 100) for matrices in (2, 3))
WORDS, POSITIONS = 1000 * 64, 514 * 64
NO_SIZES = dict.fromkeys(
    ("hidden_size", "num_attention_heads", "num_hidden_layers", "intermediate_size")
)
DISTIL = NO_SIZES | {"dim": 64, "n_heads": 4, "n_layers": 6, "hidden_dim": 100}
NOMIC = NO_SIZES | {"n_embd": 64, "n_head": 4, "n_layer": 6, "n_inner": 100}


@pytest.fixture
def read(tmp_path):
    def read(model_type="bert", **changes):
        path = tmp_path / "config.json"
        path.write_text(json.dumps(BERT | {"model_type": model_type} | changes))
        return find_model(str(path))

    return read


@pytest.mark.parametrize(
    ("model_type", "changes", "parameters", "context"),
    [
        ("bert", {}, PLAIN + WORDS + POSITIONS, 514),
        ("roberta", {}, PLAIN + WORDS + POSITIONS, 512),
        ("xlm-roberta", {"pad_token_id": 0}, PLAIN + WORDS + POSITIONS, 513),
        ("mpnet", {"architectures": ["MPNetForMaskedLM"]}, PLAIN + WORDS + POSITIONS, 512),
        ("distilbert", DISTIL, PLAIN + WORDS + POSITIONS, 514),
        ("electra", {"embedding_size": 16}, PLAIN + (1000 + 514 + 64) * 16, 514),
        ("deberta-v2", {"position_biased_input": False}, PLAIN + WORDS, 514),
        ("modernbert", {"position_embedding_type": "absolute"}, GATED + WORDS, 514),
        ("nomic_bert", {"hidden_act": "silu"}, GATED + WORDS, 2048),
        ("new", {"hidden_act": "gelu"}, GATED + WORDS, 514),
        ("nomic_bert", NOMIC | {"activation_function": "swiglu"}, GATED + WORDS, 2048),
        (
            "bert",
            {"feed_forward_type": "geglu", "position_embedding_type": "alibi"},
            GATED + WORDS,
            514,
        ),
    ],
)
def test_each_family_is_counted_by_hand(read, model_type, changes, parameters, context):
    model, warnings = read(model_type, **changes)
    assert (model.pooling, model.parameters, model.context) == ("embed", parameters, context)
    assert (model.kv_bytes_per_token(), warnings) == (0, [])


@pytest.mark.parametrize(
    ("model_type", "changes", "context"),
    [
        (None, {"architectures": ["BertModel"]}, 514),
        (None, {"architectures": ["XLMRobertaForMaskedLM"]}, 512),
        (None, {"type_vocab_size": 2}, 514),
        ("acme", {"architectures": ["MPNetModel"]}, 512),
        ("acme", {"architectures": ["AcmeModel"], "type_vocab_size": 2}, 514),
    ],
)
def test_an_encoder_is_known_by_its_class_or_its_keys(read, model_type, changes, context):
    model, (warning,) = read(model_type, **changes)
    assert (model.parameters, model.context) == (PLAIN + WORDS + POSITIONS, context)
    assert "taken to be an encoder" in warning


def test_a_decoder_with_token_types_stays_a_decoder(read):
    assert not read("acme", architectures=["AcmeForCausalLM"], type_vocab_size=2)[0].pooling


def test_a_classifier_is_a_reranker_with_a_head(read):
    model, _ = read(architectures=["BertForSequenceClassification"])
    assert (model.pooling, model.parameters) == ("score", PLAIN + WORDS + POSITIONS + 64 * 65)


def test_modernbert_has_a_window_in_two_layers_of_three(read):
    assert read("modernbert")[0].window == Window(layers=4, tokens=128)
    listed = ["sliding_attention"] + ["full_attention"] * 5
    assert read("modernbert", layer_types=listed)[0].window == Window(layers=1, tokens=128)


@pytest.mark.parametrize(
    ("changes", "dtype", "was_fp32"),
    [
        ({}, "bf16", True),
        ({"torch_dtype": "float16"}, "fp16", False),
        ({"quantization_config": {"quant_method": "fp8"}}, "fp8", False),
    ],
)
def test_formats(read, changes, dtype, was_fp32):
    model, _ = read(**changes)
    assert (model.weight_dtype, model.stored_in_fp32) == (dtype, was_fp32)


@pytest.mark.parametrize(
    ("model_type", "changes", "words"),
    [
        ("my-bert", {}, "taken to be an encoder with 2 matrices"),
        ("bert", {"attention_window": 64}, "does not read attention_window"),
        # Two scores against 2 x 32 positions, beside 29,184 weights in a layer.
        ("deberta-v2", {"relative_attention": True, "position_buckets": 32}, "up to 28%"),
    ],
)
def test_what_is_approximated_is_said(read, model_type, changes, words):
    (warning,) = read(model_type, **changes)[1]
    assert words in warning


@pytest.mark.parametrize(
    ("model_type", "changes", "words"),
    [
        ("albert", {}, "layers that share their weights"),
        (None, {"architectures": ["AlbertModel"]}, "layers that share their weights"),
        ("bert", {"max_position_embeddings": None}, "has no max_position_embeddings"),
        ("longformer", {}, "global tokens"),
        ("nomic_bert", {"num_experts": 8}, "experts in an encoder"),
        ("bert", {"is_decoder": True}, "used as a decoder"),
        ("bert", {"architectures": ["BertLMHeadModel"]}, "used as a decoder"),
        ("bert", {"add_cross_attention": True}, "cross-attention"),
        ("bert", {"intermediate_size": None}, "has no intermediate_size"),
        ("bert", {"num_attention_heads": 5}, "has no head_dim"),
        ("bert", {"torch_dtype": "float64"}, "its dtype is"),
        ("roberta", {"pad_token_id": 600}, "pad_token_id leaves"),
    ],
)
def test_what_is_not_modelled_is_refused_by_name(read, model_type, changes, words):
    with pytest.raises(InputError, match=words):
        read(model_type, **changes)
