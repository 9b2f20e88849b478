import pytest
from msgspec.structs import replace

from dryserve.catalog.models import find_model, models
from dryserve.catalog.refusals import WELL_KNOWN_ENCODERS

from catalog.sources import build, config_path, decoders, table
from support import refusal, shared

GIB = 2**30


def test_the_shipped_rows_are_what_the_reader_gives():
    assert list(models()) == build(shared("catalog"))


def test_every_decoder_and_stand_in_is_shipped_once_with_its_source():
    assert len({model.name.lower() for model in models()}) == 63 + 18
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


def test_encoders_are_refused_alike_by_name_and_by_file():
    folder = shared("catalog")
    names = [row["model"] for row in table(folder / "models.csv") if "encoder" in row["trap"]]
    assert sorted(names) == sorted(WELL_KNOWN_ENCODERS)
    for name in names:
        path = str(config_path(folder, name))
        assert refusal(model=name).replace(name, "") == refusal(model=path).replace(path, "")


def test_an_encoder_is_refused_without_the_hub():
    assert "an encoder" in refusal(model="bge-large-en")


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
