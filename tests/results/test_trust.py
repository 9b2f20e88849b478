"""Validated or extrapolated, and the warning near saturation."""

import json

import msgspec
import pytest

import dryserve
from dryserve.calibration.runs import measured_runs
from dryserve.catalog.models import models

from support import LLAMA_8B, ROOT, command, simulate


def is_near_saturation(result):
    return any(warning.startswith("Near saturation") for warning in result.warnings)


def test_a_measured_kind_of_run_is_validated_with_its_errors():
    trust = simulate({"rate": 5, "requests": 100}).trust
    dense = [model.name for model in models() if not model.mechanisms]
    similar = [
        run
        for run in measured_runs()
        if (run.engine, run.device) == ("vllm", "H100-SXM") and run.is_sound and run.ttft_ms
        if run.model in dense and run.weight_dtype in ("bf16", "fp16") and run.input_mean <= 8192
    ]
    assert trust.level == "validated"
    assert trust.errors["e2e"].runs == len(similar)
    assert 0 < trust.errors["e2e"].median_pct < trust.errors["e2e"].p90_pct
    assert f"{len(similar)} measured vLLM runs" in trust.reason


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"device": "L4"}, "on L4"),
        ({"weight_dtype": "int4"}, "int4"),
        ({"model": "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"}, "hybrid"),
        ({"model": "google/gemma-3-27b-it"}, "window"),
        ({"model": "Qwen/Qwen3-0.6B"}, "active parameters, not 0.6"),
        ({"name": "sglang", "device": "L40S"}, "SGLang"),
        ({"pp": 2}, "no pipeline stages"),
        ({"model": "mistralai/Mixtral-8x7B-v0.1", "tp": 2, "ep": 2}, "no expert parallelism"),
        ({"device": "L40S", "tp": 2}, "tp 1, not 2"),
        ({"kv_cache_dtype": "fp8"}, "no fp8 KV cache"),
        ({"workload": {"rate": 1, "requests": 1, "input_tokens": 32_000}}, "over 8,192 tokens"),
        ({"model": "meta-llama/Llama-3.3-70B-Instruct", "weight_dtype": "fp8"}, "to 8, not 1"),
        ({"max_model_len": 100}, "No request was served"),
        (
            {"model": "moonshotai/Kimi-K2-Instruct", "device": "MI325X", "tp": 8, "name": "sglang"},
            "a fit that had not seen their model is off by",
        ),
        ({"workload": {"rate": 1, "requests": 1, "output_tokens": 9000}}, "not 9,000"),
        ({"workload": {"concurrency": 3000, "requests": 6000}}, "requests in flight"),
    ],
)
def test_anything_else_is_extrapolated_and_says_why(keys, reason):
    trust = simulate(**keys).trust
    assert (trust.level, trust.errors) == ("extrapolated", {})
    assert reason in trust.reason


def test_power_is_vouched_for_only_on_a_busy_server():
    idle, busy = (simulate({"concurrency": n, "requests": n}).trust for n in (1, 32))
    assert (idle.level, "power" in idle.errors, "power" in busy.errors) == (
        "validated",
        False,
        True,
    )


def test_the_terminal_says_which():
    def printed(device):
        return command("simulate", "--model", LLAMA_8B, "--device", device, "--rate", 1).stdout

    assert "\nValidated: Checked against" in printed("H100-SXM")
    assert "\nExtrapolated: There are no measured" in printed("A10")


@pytest.mark.parametrize(("share", "warns"), [(0.5, False), (0.7, False), (0.92, True)])
def test_it_warns_close_to_what_a_closed_loop_achieves(share, warns):
    lengths = {"input_tokens": 1000, "output_tokens": {"min": 100, "max": 300}, "requests": 3000}
    closed = simulate({"concurrency": 128, **lengths}, max_num_seqs=64)
    result = simulate(
        {"rate": share * closed.throughput.requests_per_s, **lengths}, max_num_seqs=64
    )
    assert (is_near_saturation(result), result.overloaded) == (warns, False)
    assert not is_near_saturation(closed)


@pytest.mark.parametrize(("share", "warns"), [(0.5, False), (0.93, True)])
@pytest.mark.parametrize(
    "keys",
    [
        {"model": "Qwen/Qwen3-30B-A3B", "tp": 2, "max_num_seqs": 32},  # Launches bind.
        {"model": "Qwen/Qwen3-32B", "name": "trtllm"},  # Room is kept for whole answers.
        {"name": "sglang", "max_num_seqs": 32},  # Prefills run alone.
        {"pp": 4, "max_num_seqs": 256},
    ],
)
def test_it_warns_where_even_batches_would_hide_the_cost(keys, share, warns):
    lengths = {"input_tokens": 500, "output_tokens": {"min": 50, "max": 400}, "requests": 3000}
    most = simulate({"concurrency": 512, **lengths}, **keys).throughput.requests_per_s
    result = simulate({"rate": share * most, **lengths}, **keys)
    assert (is_near_saturation(result) or result.overloaded) == warns


def test_it_warns_on_the_measured_runs_that_were_near_saturation():
    flagged = [run for run in measured_runs() if run.has("near_saturation")]
    assert len(flagged) == 3
    for run in flagged:
        result = dryserve.simulate(run.scenario())
        assert is_near_saturation(result) or result.overloaded, run.name


def test_a_result_stored_before_energy_and_trust_still_opens():
    stored = json.loads((ROOT / "tests/results/stored_result.json").read_text())
    opened = msgspec.convert(stored, dryserve.Result).to_dict()
    assert (opened["energy"]["mean_watts"], opened["trust"]["level"]) == (None, "extrapolated")
    assert stored["engine"].items() <= opened["engine"].items()
    assert all(stored["streams"][n].items() <= s.items() for n, s in opened["streams"].items())
    assert opened["streams"].keys() == stored["streams"].keys()
    assert all(opened[key] == stored[key] for key in stored.keys() - {"engine", "streams", "cost"})
    assert stored["cost"].items() <= opened["cost"].items()
    assert (opened["utilisation"]["busy"], opened["carbon"]) == (None, None)
