"""The fit's parts. `make fit ARGS=--check` runs the whole of it."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from dryserve.calibration import kernel_fit
from dryserve.calibration.fit import agree
from dryserve.calibration.priors import PRIORS
from dryserve.calibration.recording import Replay, record
from dryserve.calibration.replay import replay_one
from dryserve.calibration.run_fit import as_constants, first_guess, fit_runs
from dryserve.calibration.runs import measured_runs
from dryserve.catalog.devices import find_gpu
from dryserve.hardware.gpu.constants import constants

KERNELS = constants().kernels
GUESS = as_constants(first_guess(), KERNELS)
# One that slows prefills and one that slows small decodes.
CHANGES = {"shared.gemm_flops": 0.8, "shared.kernels_per_block": 4.5}
OTHER = as_constants(first_guess() | CHANGES, KERNELS)
# Short runs that range from decode-bound to prefill-bound.
RUNS = [
    run
    for run in measured_runs()
    if run.experiment == "aic-qwen3-32b-h100-vllm" and run.concurrency <= 16
    if run.output_mean == 128
]


def test_there_are_a_few_dozen_constants_and_none_names_a_model_or_a_source():
    assert len(PRIORS) <= 36
    owners = {name.rpartition(".")[0].rpartition(".")[2] for name in PRIORS}
    assert owners == {"shared", "vllm", "sglang", "trtllm", "cdna", "hopper", "blackwell"}


def test_repricing_a_recording_foretells_simulating_afresh():
    for run in RUNS:
        recording, afresh = record(run, GUESS), replay_one(run, OTHER).predicted
        timer, host = recording.server.timer(OTHER), recording.server.host(OTHER)
        assert afresh["tpot"] > 1.03 * recording.tpot_ms
        for metric in ("tpot", "e2e", "power"):
            foretold = Replay(recording).predict(metric, timer, host)
            assert foretold == pytest.approx(afresh[metric], rel=0.015)


def test_the_fit_recovers_the_constants_that_made_its_data():
    made = []
    for run in RUNS:
        true = replay_one(run, OTHER).predicted
        made.append(replace(run, ttft_ms=true["ttft"], tpot_ms=true["tpot"]))
    recorded = [record(replace(run, experiment=run.name), GUESS) for run in made]
    values = fit_runs(recorded, first_guess(), KERNELS)
    assert values["shared.gemm_flops"] == pytest.approx(0.8, rel=0.03)
    # With one model, a time for each layer cannot be told from the host's time for each step.
    assert 3.5 < values["shared.kernels_per_block"] < 4.5
    assert values["untimed.cdna.flops"] == 1  # No run says anything of it.
    for run in made:
        assert abs(replay_one(run, as_constants(values, KERNELS)).errors_pct()["tpot"]) < 1.5


def test_the_fit_refuses_open_runs():
    with pytest.raises(AssertionError):
        fit_runs([record(replace(RUNS[0], split="open"), GUESS)], first_guess(), KERNELS)


def test_the_kernel_fit_recovers_a_made_up_gpu():
    tokens = np.tile(2.0 ** np.arange(14), 2)
    side = np.repeat([4096.0, 8192.0], 14)
    compute_us, memory_us = 2 * side**2 * tokens / (989.5e6 * 0.6), 2 * side**2 / (3350e3 * 0.9)
    timed = {"outputs": side, "inputs": side, "size": tokens}
    timed["us"] = 5 + (compute_us**2.5 + memory_us**2.5) ** 0.4
    found = kernel_fit._gemm(find_gpu("H100-SXM"), "16-bit", timed)
    assert found == pytest.approx({"fixed_us": 5, "flops": 0.6, "bandwidth": 0.9}, rel=0.01)


def test_the_shipped_kernel_figures_come_from_the_shipped_timings():
    shipped, fitted = (msgspec.json.encode(k).decode() for k in (KERNELS, kernel_fit.fit_kernels()))
    assert agree(shipped, fitted, 0.02)


def test_the_check_tells_rounding_from_a_change():
    assert agree("a = 1.00\nb = 200", "a = 1.01\nb = 199", 0.02)
    assert not agree("a = 1.00", "a = 1.05", 0.02)
    assert not agree("a = 1.00", "b = 1.00", 0.02)
