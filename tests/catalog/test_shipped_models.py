import json

import pytest
from msgspec.structs import replace

from dryserve.catalog.models import find_model, models

from catalog.sources import build, decoders, table
from support import command, shared

GIB = 2**30


def test_the_shipped_rows_are_what_the_reader_gives():
    assert list(models()) == build(shared("catalog"))


def test_every_model_and_stand_in_is_shipped_once_with_its_source():
    assert len({model.name.lower() for model in models()}) == 63 + 7 + 18
    assert all(model.source for model in models())


def test_parameters_and_kv_bytes_match_an_independent_count():
    for row in decoders(shared("catalog")):
        model = replace(find_model(row["model"])[0], kv_dtype="16-bit")
        windowed = model.window.layers if model.window else 0
        # The table is rounded to a million, and counts norms.
        assert [model.parameters / 1e9, model.active_parameters / 1e9] == pytest.approx(
            [float(row["computed_total_b"]), float(row["computed_active_b"])], abs=0.005
        ), model.name
        assert (
            model.kv_bytes_per_token(),
            (model.attention_layers - windowed) * model.layer_kv_bytes(),
            model.window.tokens if model.window else 0,
        ) == (
            int(row["kv_bytes_per_token_bf16"]),
            int(row["kv_bytes_per_token_beyond_window"]),
            int(row["window"] or 0),
        ), model.name


def test_the_encoders_parameters_match_an_independent_count():
    rows = [row for row in table(shared("catalog") / "models.csv") if "encoder" in row["trap"]]
    assert [row["model"] for row in rows if find_model(row["model"])[0].pooling == "score"] == [
        "cross-encoder/ms-marco-MiniLM-L6-v2",
        "BAAI/bge-reranker-v2-m3",
    ]
    for row in rows:
        model = find_model(row["model"])[0]
        assert round(model.parameters / 1e9, 3) == float(row["computed_total_b"]), model.name
        assert model.kv_bytes_per_token() == 0


@pytest.mark.parametrize(
    ("name", "tp", "logged_gib", "rope_table_gib"),
    [
        ("google/gemma-3-12b-it", 1, 23.31, 8 * 131_072 * 256 * 2 / GIB),
        ("google/gemma-3-27b-it", 1, 51.45, 8 * 131_072 * 128 * 2 / GIB),
        ("meta-llama/Llama-4-Scout-17B-16E-Instruct", 4, 53.12, 10_485_760 * 128 * 2 / GIB),
    ],
)
def test_weights_with_a_vision_tower_are_those_that_vllm_logs(name, tp, logged_gib, rope_table_gib):
    """vLLM 0.19.0, in llm-d-planner's runs. Its figure holds RoPE's table of sines as well."""
    weights_gib = find_model(name)[0].weight_bytes(tp) / GIB
    assert weights_gib + rope_table_gib == pytest.approx(logged_gib, rel=0.006)


@pytest.mark.parametrize(
    ("name", "one_byte_weights"),
    [
        ("Llama-3.1-405B-Instruct-FP8", 124 * 3 * 16384 * 53248),
        ("Llama-4-Maverick-17B-128E-Instruct-FP8", 24 * 128 * 3 * 5120 * 8192),
    ],
)
def test_metas_fp8_checkpoints_keep_much_in_16_bits(name, one_byte_weights):
    model = find_model(name)[0]
    in_16_bits = 2 * (model.parameters + model.vision_weights)
    assert model.weight_bytes() == pytest.approx(in_16_bits - one_byte_weights, rel=1e-5)


def test_the_list_has_a_line_for_each_model_in_80_columns():
    lines = command("list", "models", COLUMNS="80").stdout.splitlines()
    assert [line.split()[0] for line in lines[2 : 2 + 88]] == [model.name for model in models()]
    assert ["zai-org/GLM-5", "744", "41.8", "bf16", "198K", "ELS"] in map(str.split, lines)
    assert {
        "name": "mistralai/Mixtral-8x7B-v0.1",
        "parameters_b": 46.7,
        "active_parameters_b": 12.88,
        "weight_dtype": "bf16",
        "context": 32768,
        "mechanisms": ["moe"],
    } in json.loads(command("list", "models", "--json").stdout)
