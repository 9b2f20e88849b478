import json

import msgspec
import pytest
from benchmarked import H100, LOADS, calibrated, cases, vllm_file, vllm_files

from dryserve import InputError
from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.own.case import Case
from dryserve.calibration.own.cases import UnansweredError
from dryserve.calibration.own.fit import fit_factors
from dryserve.calibration.own.server_keys import DEVICE, settle
from dryserve.scenario.factors import Factors
from dryserve.scenario.load import load
from dryserve.simulation import run

from support import LLAMA_8B, LLAMA_70B, scenario, shared, simulate


def closed(clients, input_tokens, output_tokens):
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return {"concurrency": clients, "requests": 5 * clients, **lengths}


def test_a_server_that_is_half_as_slow_again_is_found_to_be(tmp_path):
    report = calibrated(vllm_files(tmp_path, slowdown=1.5))
    factors = report.calibration.factors
    assert (factors.compute, factors.memory) == pytest.approx((1.5, 1.5), rel=0.05)
    assert report.before["tpot"].median_pct == pytest.approx(100 * (1 - 1 / 1.5), abs=1)
    assert report.left_out["e2e"].median_pct < 3
    assert (report.rejected, report.warnings) == ({}, [])


def test_a_server_like_the_defaults_keeps_them(tmp_path):
    factors = calibrated(vllm_files(tmp_path)).calibration.factors
    assert factors == Factors()


@pytest.mark.parametrize(
    ("truth", "keys"),
    [
        (Factors(compute=2), {}),
        (Factors(memory=1.5, decode_attention=2), {}),
        (Factors(added_request_ms=80), {}),
        (
            Factors(decode_compute=8, memory=2, decode_attention=10),
            {"name": "llama.cpp", "weight_dtype": "q8_0"},
        ),
    ],
)
def test_uneven_factors_predict_a_load_that_was_not_measured(truth, keys):
    keys = keys and keys | {"device": "Xeon-8488C"}

    def case(*sizes):
        loaded = load(scenario(closed(*sizes), **keys))
        result = run(loaded, factors=truth).result
        means = {name: getattr(result, f"{name}_ms").mean for name in ("ttft", "tpot", "e2e")}
        return Case("", loaded, means)

    fitted = fit_factors([case(*sizes) for sizes in (*LOADS, (16, 4000, 200))])
    other = case(4, 1000, 40)
    assert abs(other.errors_pct(Factors())["e2e"]) > 15
    assert abs(other.errors_pct(fitted)["e2e"]) < 4


def test_the_left_out_error_is_from_a_fit_that_never_saw_the_run(tmp_path):
    """One run is 1.3 times slower. The others imply the defaults, which are 23% too low for it."""
    paths = [*vllm_files(tmp_path)[:2], vllm_file(tmp_path, *LOADS[2], times=1.3)]
    odd = calibrated(paths).runs[2]
    assert odd.left_out_pct["e2e"] == pytest.approx(100 * (1 / 1.3 - 1), abs=0.2)
    assert abs(odd.fitted_pct["e2e"]) < abs(odd.left_out_pct["e2e"])


def test_repeats_of_one_load_do_not_test_each_other(tmp_path):
    first = vllm_file(tmp_path, *LOADS[0], times=1.3).rename(tmp_path / "first.json")
    report = calibrated([first, vllm_file(tmp_path, 1, 255, 65, times=1.31)])
    assert (len(report.runs), report.left_out) == (2, {})
    assert "no run can be left out" in report.warnings[-1]


def test_a_run_that_beats_the_datasheet_is_rejected(tmp_path):
    """15 GB of weights at 3,350 GB/s take 4.5 ms a token."""
    fast = vllm_file(tmp_path, 1, 64, 200, times=0.5)
    assert json.loads(fast.read_text())["mean_tpot_ms"] < 4
    report = calibrated([*vllm_files(tmp_path), fast])
    assert list(report.rejected) == [str(fast)]
    assert "beats the datasheet" in report.rejected[str(fast)]


def test_the_fit_stops_at_the_datasheet_and_says_so(tmp_path):
    paths = [vllm_file(tmp_path, 1, 64, n, times=0.72) for n in (100, 200)]
    report = calibrated(paths)
    result = run(load(scenario(closed(1, 64, 200))), factors=report.calibration.factors).result
    assert result.tpot_ms.mean > 15.0 / 3350 * 1000
    assert any("memory factor stops at the datasheet" in text for text in report.warnings)


@pytest.mark.parametrize(("times", "is_doubted"), [(1.5, False), (6, True)])
def test_a_server_far_slower_than_its_device_is_doubted(tmp_path, times, is_doubted):
    report = calibrated([vllm_file(tmp_path, 1, 64, n, times=times) for n in (100, 200)])
    assert any("far slower" in text for text in report.calibration.warnings) == is_doubted


def test_a_run_at_odds_with_all_the_others_is_rejected(tmp_path):
    disturbed = vllm_file(tmp_path, 4, 512, 64, times=3)
    report = calibrated([*vllm_files(tmp_path), disturbed])
    assert list(report.rejected) == [str(disturbed)]
    assert report.calibration.factors == Factors()


def test_a_copy_is_rejected(tmp_path):
    paths = vllm_files(tmp_path)
    copy = tmp_path / "copy.json"
    copy.write_bytes(paths[0].read_bytes())
    assert cases([*paths, copy]).rejected == {str(copy): f"It is a copy of {paths[0]}."}


def test_a_run_that_the_described_server_would_refuse_is_rejected(tmp_path):
    deployment = {"device": "H100-SXM", "engine": {"max_model_len": 1024}}
    paths = vllm_files(tmp_path)
    report = calibrated(paths, {"deployment": deployment})
    assert list(report.rejected) == [str(paths[1])]
    assert "max_model_len" in report.rejected[str(paths[1])]


def test_runs_of_two_models_need_a_choice_and_the_other_is_rejected(tmp_path):
    other = vllm_file(tmp_path, 2, 100, 20, model=LLAMA_70B, tp=4)
    paths = [*vllm_files(tmp_path), other]
    with pytest.raises(UnansweredError, match=r"model is needed: the files have .*8B.*70B"):
        cases(paths, {"deployment": H100["deployment"]})
    assert list(cases(paths).rejected) == [str(other)]


def test_a_given_model_replaces_an_alias_with_a_warning(tmp_path):
    path = vllm_file(tmp_path, *LOADS[0], changes={"model_id": "./no-such-folder"})
    with pytest.raises(UnansweredError, match="cannot look up"):
        cases([path], {"deployment": H100["deployment"]})
    assert f"model is taken to be {LLAMA_8B}" in cases([path]).warnings[0]


def test_what_no_file_records_is_named_as_assumed_until_it_is_given(tmp_path):
    paths = vllm_files(tmp_path)
    assert "tp 1" in cases(paths).assumptions[0]
    assert "tp " not in cases(paths, {"deployment": {"device": "H100-SXM", "tp": 1}}).assumptions[0]


def test_given_workload_keys_fill_gaps_and_replace_nothing(tmp_path):
    workload = {"prefix": {"tokens": 100}, "concurrency": 99}
    found = cases(vllm_files(tmp_path), workload=workload)
    streams = [case.scenario.workload for case in found.usable]
    assert [(each.concurrency, each.prefix.tokens) for each in streams] == [
        (clients, 100) for clients, _, _ in LOADS
    ]
    assert found.warnings == ["workload.concurrency is not used: every run records its own."]


@pytest.mark.parametrize(
    ("deployment", "cause"),
    [({"device": "CENT"}, "unbuilt"), ([{"device": "H100-SXM"}], "of one pool")],
)
def test_what_cannot_be_calibrated_is_refused(tmp_path, deployment, cause):
    path = vllm_file(tmp_path, *LOADS[0], model="meta-llama/Llama-2-7b-hf")
    with pytest.raises(InputError, match=cause):
        cases([path], {"deployment": deployment})


def test_llama_bench_calibrates_a_cpu_and_other_models_are_set_aside(tmp_path):
    """The rows take three times as long as the default's steps."""
    keys = {"device": "Xeon-8488C", "weight_dtype": "q4_k_m", "name": "llama.cpp", "slowdown": 3}
    rows = []
    for prompt, generated in ((128, 0), (1024, 0), (0, 32), (0, 256)):
        sizes = closed(1, prompt or 1, generated + 1)
        result = simulate(sizes, cpu={"cores": 8}, **keys)
        test_ms = result.ttft_ms.mean if prompt else result.tpot_ms.mean * generated
        row = {"model_filename": "a.gguf", "model_n_params": 8_030_261_312, "n_threads": 8}
        row |= {"model_type": "llama 8B Q4_K - Medium", "n_prompt": prompt, "n_gen": generated}
        rows.append(row | {"avg_ns": round(test_ms * 1e6)})
    rows.append(rows[0] | {"model_filename": "b.gguf", "model_n_params": 10**9, "avg_ns": 10**8})
    path = tmp_path / "bench.json"
    path.write_text(json.dumps(rows))
    report = calibrated([path], {"model": LLAMA_8B, "deployment": {"device": "Xeon-8488C"}})
    factors, server = report.calibration.factors, report.calibration.server
    assert (factors.compute, factors.memory) == pytest.approx((3, 3), rel=0.1)
    assert (server.cpu_cores, server.engine, server.weight_dtype) == (8, "llama.cpp", "q4_k_m")
    assert list(report.rejected.values()) == ["Its model has 1 billion parameters, not 8.03."]


def test_llama_bench_on_a_gpu_is_refused_for_what_it_is():
    path = shared("formats/results/llama_bench_l40s.jsonl")
    with pytest.raises(InputError, match="and 52 more: It used a GPU, which dryserve does not"):
        calibrated([path], {})


def test_a_fit_that_misses_its_own_runs_says_so_in_every_result(tmp_path):
    first = vllm_file(tmp_path, *LOADS[0], times=3).rename(tmp_path / "first.json")
    saved = tmp_path / "calibration.json"
    calibration = calibrated([first, vllm_file(tmp_path, *LOADS[0])]).calibration
    saved.write_bytes(msgspec.json.encode(calibration))
    result = simulate(closed(*LOADS[0]), calibration=saved)
    assert result.trust.level == "extrapolated"
    assert "in E2E on the runs that it was fitted to" in result.trust.reason
    assert "Even the fit is off by" in result.warnings[0]


def test_a_slowdown_does_not_hide_in_the_fit(tmp_path):
    deployment = {"device": "H100-SXM", "slowdown": 1.5}
    report = calibrated(vllm_files(tmp_path, slowdown=1.5), {"deployment": deployment})
    assert report.calibration.factors.memory == pytest.approx(1.5, rel=0.05)
    assert report.warnings[0].startswith("deployment.slowdown is not used")


def test_a_run_with_other_settings_is_rejected(tmp_path):
    paths = vllm_files(tmp_path)
    report = calibrated(paths, by_file={paths[0]: {"deployment.engine.enforce_eager": True}})
    assert report.rejected == {
        str(paths[0]): "Its server had enforce_eager True, not False like the others'."
    }


def test_a_replay_that_completes_nothing_is_no_fit(tmp_path):
    deployment = {"device": "H100-SXM", "losses": [{"at_s": 0, "replaced": False}]}
    with pytest.raises(InputError, match="None of its requests completes in the replay"):
        calibrated(vllm_files(tmp_path), {"deployment": deployment})


def test_an_alias_among_named_runs_is_kept_with_a_warning(tmp_path):
    alias = vllm_file(tmp_path, 2, 100, 20, changes={"model_id": "llama"})
    found = cases([*vllm_files(tmp_path), alias])
    assert (len(found.usable), "the files have 'llama'" in found.warnings[0]) == (4, True)


@pytest.mark.parametrize(
    ("recorded", "device"),
    [
        ("NVIDIA L40S", "L40S"),
        ("NVIDIA H100 80GB HBM3", "H100-SXM"),
        ("NVIDIA H100 NVL", "H100-NVL"),
        ("NVIDIA A100-SXM4-80GB", "A100-SXM-80GB"),
        ("NVIDIA A100 80GB PCIe", "A100-PCIe-80GB"),
        ("NVIDIA GeForce RTX 4090", "RTX-4090"),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
        ("NVIDIA H200 NVL", None),
    ],
)
def test_a_drivers_name_is_looked_up_and_a_variant_is_not_guessed(recorded, device):
    runs = [Observation(name="a", tool="", workload={}, completed=1, keys={DEVICE: recorded})]
    assert settle(runs, {}).keys.get(DEVICE) == device
    assert "taken to be B200" in settle(runs, {"deployment": {"device": "B200"}}).warnings[0]
