"""The size of the KV cache, against what real servers reported.

The figures in logged_kv_capacity.csv are from llm-d-incubation/llm-d-planner (Apache-2.0),
casys-kaist/LLMServingSim (MIT) and the BLIS authors' runs (inference-sim). Where `logged_model` is
set, that checkpoint ran, and `model` is the catalogue's of the same shape.
"""

import csv
from pathlib import Path
from statistics import median

import pytest

from dryserve.catalog.models import find_model
from dryserve.hardware.gpu.footprint import stage_weight_bytes
from dryserve.hardware.gpu.layout import Layout

from engine.launch import started
from support import LLAMA_8B, simulate

GIB = 2**30
with Path(__file__).with_name("logged_kv_capacity.csv").open() as file:
    LOGGED = list(csv.DictReader(file))


def error(row):
    not_keys = ("logged_model", "kv_tokens", "source")
    keys = {key: value for key, value in row.items() if value and key not in not_keys}
    return abs(simulate(**keys).kv.capacity_tokens / int(row["kv_tokens"]) - 1)


@pytest.mark.parametrize("row", LOGGED, ids=lambda row: row["logged_model"] or row["model"])
def test_each_logged_cache_is_predicted(row):
    assert error(row) < 0.035


def test_the_median_error_is_small():
    assert median(error(row) for row in LOGGED if not row["logged_model"]) < 0.005


@pytest.mark.parametrize(
    ("name", "layout", "logged_gib"),
    [
        (LLAMA_8B, Layout(), 14.99),
        (LLAMA_8B, Layout(pp=4), 4.26),  # The first stage's.
        ("meta-llama/Llama-4-Scout-17B-16E-Instruct", Layout(tp=4), 53.12),  # 2.5 are rotary.
        ("openai/gpt-oss-20b", Layout(tp=2), 7.01),  # 6.4 without padding.
    ],
)
def test_weights_take_what_vllm_logged(name, layout, logged_gib):
    weights = stage_weight_bytes(find_model(name)[0], layout, 0)
    assert weights / GIB == pytest.approx(logged_gib, rel=0.01)


def test_both_ends_of_a_pipeline_hold_a_tied_table():
    model = find_model("meta-llama/Llama-3.2-1B-Instruct")[0]
    first, second, _, last = (stage_weight_bytes(model, Layout(pp=4), n) for n in range(4))
    assert first == last == second + 128_256 * 2048 * 2


def test_the_stage_with_the_most_layers_sizes_a_fixed_cache():
    settings, _ = started(pp=3, kv_cache_memory_bytes=11 * GIB)  # 11, 11 and 10 layers.
    assert settings.capacity_tokens == GIB // 4096


@pytest.mark.parametrize(
    ("version", "sorts"),
    [("0.10.2", 0), ("0.11.1", 1), ("0.12.0", 1), ("0.16.0", 1), ("0.17.0", 0)],
)
def test_sorting_the_vocabulary_costs_3_4_gib_in_the_releases_that_do(version, sorts):
    def gib(version):
        settings, _ = started(model="Qwen/Qwen3-14B", version=version)
        return settings.capacity_tokens * 163_840 / GIB

    assert gib("0.18.0") - gib(version) == pytest.approx(3.4 * sorts, abs=0.3)
