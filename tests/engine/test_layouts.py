"""Splits and formats: what is refused, what is suggested, and that real deployments start."""

import csv
import json

import pytest
from msgspec.structs import replace

from dryserve.catalog.models import find_model
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.splits import split_problem

from engine.launch import refused, served, started
from support import LLAMA_70B, shared, simulate

MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"
QWEN_235B_FP8 = "Qwen/Qwen3-235B-A22B-FP8"
NEMOTRON = "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"
GPT_OSS = "openai/gpt-oss-20b"


@pytest.mark.parametrize(
    ("layers", "pp", "stages"),
    [(32, 1, [32]), (61, 2, [31, 30]), (61, 4, [15, 15, 16, 15]), (94, 4, [23, 24, 24, 23])],
)
def test_spare_layers_go_to_the_stages_before_the_last(layers, pp, stages):
    assert Layout(pp=pp).stage_layers(layers) == stages


@pytest.mark.parametrize(
    ("keys", "start", "end"),
    [
        ({"tp": 2, "ep": 2}, "ep cannot be 2", "it has no experts. It can be 1."),
        ({"model": MIXTRAL, "tp": 4, "ep": 2}, "ep cannot be 2", "or to none. It can be 1, 4."),
        ({"model": MIXTRAL, "ep": 2}, "ep cannot be 2 at tp 1", "It can be 1."),
        ({"model": MIXTRAL, "tp": 4, "ep": 3, "name": "sglang"}, "ep cannot", "can be 1, 2, 4."),
        ({"pp": 33}, "pp cannot be 33", "only 32 layers."),
        ({"tp": 10**8}, "tp cannot be", "It can be 1, 2, 4, 8, 16, 32."),
        (
            {"model": QWEN_235B_FP8, "tp": 8, "version": "0.27.1"},
            "ep cannot be 1 at tp 8",
            "leaves 192 to a GPU, which cuts its fp8 scale groups of 128. It can be 8.",
        ),
        ({"model": QWEN_235B_FP8, "tp": 8, "name": "trtllm"}, "ep cannot", "It can be 2, 4, 8."),
        ({"model": GPT_OSS, "device": "T4"}, "device: vLLM 0.35.0 cannot load mxfp4", "nvfp4."),
    ],
)
def test_a_refusal_names_the_key_and_what_would_work(keys, start, end):
    message = refused(**keys)
    assert message.startswith(f"deployment.{start}")
    assert message.endswith(end)


def test_0_35_divides_fp8_blocks_of_experts_and_says_so():
    assert "older releases refuse" in started(model=QWEN_235B_FP8, tp=8)[1][0]
    assert started(model=QWEN_235B_FP8, tp=8, ep=8)[1] == []


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("recurrent", {"heads": 66}, "66 heads of its recurrent layers"),
        ("recurrent", {"groups": 2}, "2 groups of its recurrent layers"),
        ("recurrent", {"groups": 1}, ""),
        ("experts", {"width": 1858}, "expert width of 1858"),
        ("experts", {"shared_width": 3714}, "shared experts' width of 3714"),
    ],
)
def test_every_part_that_is_cut_must_divide(part, change, words):
    model = find_model(NEMOTRON)[0]
    problem = split_problem(replace(model, **{part: replace(getattr(model, part), **change)}), 4)
    assert words in problem
    assert bool(problem) == bool(words)


def test_a_width_that_no_layer_has_need_not_divide():
    assert not split_problem(replace(find_model(MIXTRAL)[0], mlp_width=7), 4)


def test_what_does_not_fit_is_told_a_split_that_does():
    keys = {"model": QWEN_235B_FP8, "device": "L40S", "version": "0.19.1"}  # 220 GiB of weights.
    assert refused(**keys).endswith("The smallest tp that would fit is 8 with ep 8.")
    started(**keys, tp=8, ep=8)
    assert "on 2 x L40S" in refused(model=LLAMA_70B, device="L40S", pp=2)


def test_a_cache_of_several_groups_is_refused_in_blocks():
    keys = {"model": "google/gemma-2-2b-it", "max_model_len": 1024, "block_size": 16}
    # 64 blocks for the full layers, and one more than that for the windowed ones.
    message = refused(**keys, num_gpu_blocks_override=129)
    assert "128 usable blocks, and one request of max_model_len needs 129" in message
    started(**keys, num_gpu_blocks_override=130)


def test_a_recurrent_model_says_which_flags_it_overrules():
    keys = {"model": NEMOTRON, "device": "H200", "version": "0.11.0"}
    assert started(**keys)[1] == []
    raised, uncached = started(**keys, block_size=16, enable_prefix_caching=True)[1]
    assert "block_size is raised from 16" in raised
    assert "Prefix caching is off" in uncached


def test_a_format_that_is_set_replaces_the_checkpoints_whole_scheme():
    assert served(model=GPT_OSS, weight_dtype="mxfp4") == served(model=GPT_OSS)
    assert served(weight_dtype="fp16") == replace(served(), weight_dtype="fp16")
    fp8 = served(model=GPT_OSS, weight_dtype="fp8")
    assert (fp8.bytes_per_layer_weight, fp8.bytes_per_routed_weight, fp8.scale_group) == (1, 1, 0)
    assert not served(model="Qwen/Qwen3-32B-AWQ", weight_dtype="fp8").weight_only
    assert served(weight_dtype="int4").weight_only


def test_mxfp4_narrows_only_the_experts_of_a_model_that_has_them():
    mixtral = served(model=MIXTRAL, weight_dtype="mxfp4")
    assert (mixtral.bytes_per_layer_weight, mixtral.bytes_per_routed_weight) == (2, 17 / 32)
    assert served(weight_dtype="mxfp4").bytes_per_layer_weight == 17 / 32


def test_every_deployment_that_was_measured_starts():
    own = ("model", "tp", "pp", "ep", "weight_dtype")
    limits = ("max_num_seqs", "max_num_batched_tokens", "max_model_len", "gpu_memory_utilization")
    longest = {}
    with shared("gpu/runs.csv").open() as file:
        for row in csv.DictReader(file):
            keys = {key: row[key] or None for key in (*own, *limits)} | {
                "device": row["gpu"],
                "name": row["engine"],
                "version": row["engine_version"],
                "kv_cache_dtype": row["kv_dtype"] or None,
            }
            tokens = float(row["input_mean"] or 0) + float(row["output_mean"] or 0)
            deployment = tuple(keys.items())
            longest[deployment] = max(tokens, longest.get(deployment, 0))
    assert len(longest) > 200
    for deployment, tokens in longest.items():
        assert started(**dict(deployment))[0].max_model_len >= tokens, deployment


def test_an_int4_checkpoints_scale_groups_limit_tp_but_a_chosen_format_only_warns(tmp_path):
    config = {
        "model_type": "qwen2",
        "hidden_size": 8192,
        "intermediate_size": 29568,  # 231 groups of 128.
        "num_hidden_layers": 80,
        "num_attention_heads": 64,
        "num_key_value_heads": 8,
        "vocab_size": 152064,
        "max_position_embeddings": 4096,
        "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 128},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    cut = "leaves 14784 to a GPU, which cuts its int4 scale groups of 128"
    assert refused(model=str(tmp_path), tp=2).endswith(f"{cut}. It can be 1.")
    # tp would cut the groups, and 38.7 GiB of weights leave two L4s nothing at 0.9.
    on_l4s = refused(model=str(tmp_path), device="L4", version="0.19.1")
    assert on_l4s.endswith("The fewest GPUs that would fit are tp 1 x pp 3.")
    chosen = simulate(model="Qwen/Qwen2.5-72B", tp=2, weight_dtype="int4")
    assert any(cut in warning for warning in chosen.warnings)
