"""The fit's parts. `make fit ARGS=--check` runs the whole of it."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from dryserve.calibration import kernel_fit
from dryserve.calibration.evidence import gather_evidence
from dryserve.calibration.fit import agree, is_stale
from dryserve.calibration.left_out import replay_left_out
from dryserve.calibration.priors import PRIORS
from dryserve.calibration.recording import Replay, record
from dryserve.calibration.replay import replay_one
from dryserve.calibration.run_fit import as_constants, first_guess, fit_runs
from dryserve.calibration.runs import LEFT_OUT_FILE, measured_runs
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
    assert agree("a = 1.00\nb = 200.0", "a = 1.01\nb = 199.0", 0.02)
    assert not agree("a = 1.00", "a = 1.05", 0.02)
    assert not agree("a = 1.00", "b = 1.00", 0.02)
    assert not agree('"runs": 100', '"runs": 101', 0.3)
    assert not agree('"0.15.1", "1.1"', '"0.16.1", "1.1"', 0.3)


def test_the_check_holds_the_left_out_headline_to_a_fifth_of_a_point():
    old, near, far = (f'{{"all": {{"median_pct": {pct}}}}}' for pct in (7.4, 7.6, 7.7))
    assert (is_stale(LEFT_OUT_FILE, old, near), is_stale(LEFT_OUT_FILE, old, far)) == (False, True)


def test_a_left_out_models_runs_leave_no_trace_in_its_predictions():
    """Its measurements are made a fifth slower, which a fit that saw them would follow."""
    other = replace(RUNS[0], model="Qwen/Qwen3-8B", experiment="other")
    unfitted = replace(RUNS[0], split="open")

    def predicted(slowdown):
        runs = [replace(run, tpot_ms=slowdown * run.tpot_ms) for run in RUNS[:3]]
        recorded = [record(run, GUESS) for run in [*runs, other]]
        by_model = replay_left_out(recorded, [unfitted], GUESS, lambda *_: None)
        return {name: [o.predicted["tpot"] for o in own] for name, own in by_model.items()}

    before, after = predicted(1), predicted(1.2)
    assert before["Qwen3-32B"] == after["Qwen3-32B"]
    assert before["Qwen3-32B"][-1] == before["Qwen3-32B"][0]  # Its open run is left out with it.
    assert after["Qwen3-8B"][0] > before["Qwen3-8B"][0]


def test_evidence_needs_three_runs_and_gives_their_range_and_error():
    outcomes = []
    for run, error in zip(RUNS, (0.1, -0.2, 0.4), strict=False):
        outcome = replay_one(run)
        off = {metric: (1 + error) * value for metric, value in run.measured().items()}
        outcomes.append(replace(outcome, predicted=off))
    assert gather_evidence(outcomes[:2]) == []
    (evidence,) = gather_evidence(outcomes)
    assert (evidence.errors["e2e"].runs, evidence.errors["e2e"].median_pct) == (3, 20)
    assert evidence.heaviest.input_tokens == max(run.input_mean for run in RUNS[:3])
