import subprocess
import sys

import pytest
from msgspec.structs import replace

from dryserve.calibration.cpu.cases import case_of
from dryserve.calibration.cpu.fit import fit_engine
from dryserve.calibration.cpu.left_out import left_out_errors
from dryserve.calibration.cpu.runs import CpuRun, cpu_runs
from dryserve.calibration.cpu.scores import HEADLINE, group_of, simulated_errors, summary_of
from dryserve.hardware.cpu.constants import cpu_constants
from dryserve.results.cpu_trust import cpu_accuracy

from support import ROOT, shared

LLAMA_CPP = cpu_constants().engines["llama.cpp"]


def measured_runs():
    return [run for run in cpu_runs(shared("cpu/runs.csv").parent.parent) if run.device]


def made_up(cpu, truth):
    """Runs whose speeds follow `truth` exactly."""
    cases = []
    for cores in (4, 16, 48):
        for load, prompt, output in (("pp", 128, 0), ("pp", 2048, 0), ("tg", 0, 128)):
            run = CpuRun(
                engine="llama.cpp",
                version="b4753",
                instance="",
                cpu=cpu,
                numa_nodes=1,
                cores=cores,
                read_bw_gbs=5.0 * cores,
                model="llama-7b.Q4_K_M.gguf",
                weight_bytes=1,
                load=load,
                prompt_tokens=prompt,
                output_tokens=output,
                tokens_per_s=1.0,
            )
            (ms,) = case_of(run).predicted_ms(truth).values()
            cases.append(case_of(replace(run, tokens_per_s=1000 * max(1, prompt) / ms)))
    return cases


def with_flops_at(cycles):
    kernels = replace(LLAMA_CPP.kernels["avx512-bf16"], cycles_per_flop=cycles)
    return replace(LLAMA_CPP, kernels=LLAMA_CPP.kernels | {"avx512-bf16": kernels})


def test_llama_cpp_on_one_numa_node_is_within_its_targets():
    """Given only what a user would give."""
    errors = []
    for run in measured_runs():
        if group_of(run) == HEADLINE:
            scenario = run.scenario()
            deployment = scenario["deployment"]
            del deployment["cpu"]["numa_nodes"]
            deployment["engine"] = {"name": "llama.cpp"}
            errors.append(simulated_errors(scenario, run.measured_ms()))
    found, recorded = summary_of(errors), cpu_accuracy().fitted[HEADLINE]
    assert (found["ttft"].runs, found["tpot"].runs) == (72, 36)
    assert found["tpot"].median_pct <= 15
    assert found["ttft"].median_pct <= 25
    for metric, error in found.items():
        assert error.median_pct == pytest.approx(recorded[metric].median_pct, abs=0.2)


def test_the_targets_also_hold_for_a_model_or_family_that_the_fit_has_not_seen():
    for groups in (cpu_accuracy().family_left_out, cpu_accuracy().model_left_out):
        assert groups[HEADLINE]["tpot"].median_pct <= 15
        assert groups[HEADLINE]["ttft"].median_pct <= 25


def test_the_fits_few_steps_give_what_a_simulation_does():
    for run in measured_runs()[::7]:
        case = case_of(run)
        quick = case.predicted_ms(case.server.fitted)
        for error_pct in simulated_errors(run.scenario(), quick).values():
            assert abs(error_pct) < (17 if run.load == "throughput" else 0.5), run


def test_the_fit_recovers_a_made_up_cpu():
    cases = made_up("9R14", with_flops_at(0.08))
    fitted = fit_engine("llama.cpp", cases)
    assert fitted.kernels["avx512-bf16"].cycles_per_flop == pytest.approx(0.08, rel=0.1)
    assert max(abs(error) for case in cases for error in case.errors(fitted).values()) < 3


def test_a_left_out_family_is_predicted_from_the_others_alone():
    cases = made_up("9R14", with_flops_at(0.04)) + made_up("9R45", with_flops_at(0.12))
    errors = left_out_errors(cases, lambda case: case.run.cpu)
    assert errors[0]["ttft"] > 100
    assert errors[9]["ttft"] < -50


def test_the_fit_says_which_tables_it_lacks(tmp_path):
    line = [sys.executable, "-m", "dryserve.calibration.fit", "--only", "cpu", "--check"]
    done = subprocess.run([*line, "--tables", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 1
    assert "has no cpu/runs.csv or gpu/small_gpu_runs.csv" in done.stderr
