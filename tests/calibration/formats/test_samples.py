"""Published files read to the figures that are documented with them."""

import math

import pytest
from calibration.formats.files import said

from dryserve.calibration.formats.reader import read_observations
from dryserve.scenario.load import load

from support import scenario, shared


def sample(name):
    return read_observations(shared(f"formats/results/{name}"))


def test_guidellm():
    (run,) = sample("guidellm_2025_benchmarks.json")
    assert (run.completed, run.failed, run.unfinished) == (586, 0, 23)
    assert run.ttft_ms == pytest.approx(1006.21, abs=0.005)
    assert run.e2e_ms == pytest.approx(2330.1, abs=0.05)  # The file has seconds.
    assert run.tpot_ms == pytest.approx((2330.1 - 1006.21) / 127, abs=0.005)  # Not its 10.34.
    assert (run.workload["rate"], run.workload["burstiness"]) == (10, math.inf)
    assert (run.input_tokens, run.output_tokens) == (
        pytest.approx(70_444 / 586),
        pytest.approx(128),
    )
    assert run.keys == {"model": "Qwen/Qwen3-0.6B"}


def test_inference_perf_stage():
    (run,) = sample("inference_perf_stage_1_lifecycle_metrics.json")
    assert (run.completed, run.workload["rate"], run.fault) == (1884, 31.4, None)
    assert run.ttft_ms == pytest.approx(29.837, abs=0.0005)
    assert run.keys == {}
    # Its 4.0 ms a token would end the mean answer at 275 ms, not 547. Its 8.9 ms has TTFT in it.
    assert run.tpot_ms == pytest.approx((546.745 - 29.837) / (62.364 - 1), abs=0.001)
    assert said(run, "time_per_output_token of 4.0 ms")


def test_inference_perf_summary():
    (run,) = sample("inference_perf_summary_lifecycle_metrics.json")
    assert (run.completed, run.lacks) == (38_717, ("rate",))
    assert "pools the loads of all stages" in run.fault


def test_aiperf_summary():
    (run,) = sample("aiperf_profile_export_aiperf.json")
    loop = {"concurrency": 2, "requests": 64, "input_tokens": 100, "output_tokens": 200}
    assert (run.workload, run.completed, run.fault) == (loop, 64, None)
    assert run.ttft_ms == pytest.approx(36.455, abs=0.0005)
    assert run.tpot_ms == pytest.approx(18.6528, abs=0.0001)  # Its gaps' mean is 18.6497.
    assert run.keys == {
        "model": "Qwen/Qwen3-0.6B",
        "deployment.device": "NVIDIA RTX 6000 Ada Generation",
    }


def test_aiperf_requests_are_ten_of_sixty_four():
    (run,) = sample("aiperf_profile_export.jsonl")
    assert (run.completed, run.input_tokens, run.output_tokens) == (10, 100, 200)
    assert run.duration_s == pytest.approx(820.423258821 - 801.663056063)
    assert "has 10 requests" in run.fault
    assert run.fault.endswith("has 64.")


def test_aiperf_requests_alone_show_their_concurrency(folder):
    run = folder.one(shared("formats/results/aiperf_profile_export.jsonl").read_text())
    assert run.workload["concurrency"] == 2


def test_llama_bench():
    runs = sample("llama_bench_l40s.jsonl")
    assert len(runs) == 53
    assert len({run.model_params for run in runs}) == 5
    for key, value in (
        ("deployment.device", "NVIDIA L40S"),
        ("deployment.weight_dtype", "q4_k_m"),
        ("deployment.engine.version", "b4753"),
    ):
        assert {run.keys[key] for run in runs} == {value}
    assert {(run.has_server, run.e2e_ms) for run in runs} == {(False, None)}
    assert all(run.fault.startswith("It used a GPU") for run in runs)
    assert all((run.ttft_ms is None) != (run.tpot_ms is None) for run in runs)
    first = runs[0]
    assert (first.model_params, first.model_bytes) == (134_515_008, 103_668_480)
    assert (first.input_tokens, first.ttft_ms) == (16, pytest.approx(5.462171))


def test_every_sample_is_a_workload_that_a_scenario_takes():
    paths = sorted(shared("formats/results").iterdir())
    runs = [run for path in paths for run in read_observations(path) if not run.lacks]
    assert len(runs) == 53 + 4
    for run in runs:
        assert load(scenario(run.workload)).workload.requests == run.workload["requests"]
