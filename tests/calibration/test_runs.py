"""The measured runs, their scenarios, and `validate`."""

import csv

import pytest

from dryserve.calibration.runs import measured_runs
from dryserve.calibration.validation import summarised

from support import command, shared

RUNS = {run.name: run for run in measured_runs()}


def test_the_shipped_runs_are_the_published_ones():
    with shared("gpu/runs.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["run_id"] for row in rows] == list(RUNS)
    columns = {"ttft_mean_ms": "ttft_ms", "tpot_mean_ms": "tpot_ms", "e2e_mean_ms": "e2e_ms"}
    columns |= {"power_w": "watts", "tp": "tp", "ep": "ep", "output_mean": "output_mean"}
    columns |= {name: name for name in ("input_mean", "concurrency", "mean_batch")}
    for row in rows:
        run = RUNS[row["run_id"]]
        assert (run.split, run.model, run.device) == (row["split"], row["model"], row["gpu"])
        assert all(run.has(flag) for flag in row["flags"].split(";") if flag)
        assert (run.engine, run.version) == (row["engine"], row["engine_version"])
        for limit in ("max_num_seqs", "max_num_batched_tokens"):
            assert not row[limit] or getattr(run, limit) == int(row[limit])
        if row["rate_rps"] and row["stage"] != "all":
            assert float(run.stages.partition("x")[0]) == float(row["rate_rps"])
        for column, field in columns.items():
            assert getattr(run, field) == (float(row[column]) if row[column] else None)


def test_a_uniform_spread_becomes_its_range():
    run = RUNS["ix-deepseek-r1-0528-b200-sglang-tp8ep1-1024x1024-c4"]
    workload = run.scenario()["workload"]
    assert (workload["concurrency"], workload["requests"]) == (4, 40)
    assert workload["input_tokens"] == pytest.approx({"min": 819, "max": 1024}, abs=1)


def test_missing_metrics_follow_from_those_given():
    run = RUNS["aic-llama-3.1-8b-instruct-fp8-h200-vllm-tp1ep1-2000x100-c64"]
    assert run.measured()["e2e"] == pytest.approx(run.ttft_ms + 99 * run.tpot_ms)
    steady = RUNS["mle-deepseek-r1-0528-gpqa-b200-tp8-b16"]
    assert steady.measured() == {"tpot": pytest.approx(15_998 / 689.614), "power": 4911.311}
    assert steady.scenario(4)["workload"]["input_tokens"] == {"min": 1000, "max": 1000}


def test_errors_lose_their_sign_and_p90_interpolates():
    seen = summarised([-1, 2, -3, 4, -15])
    assert (seen.runs, seen.median_pct, seen.p90_pct) == (5, 3, 10.6)
    assert summarised([-7]).p90_pct == 7


def test_validate_prints_one_sources_tables():
    done = command("validate", "--source", "gpustack", COLUMNS="80")
    assert done.returncode == 0, done.stderr
    assert all(word in done.stdout for word in ("Open runs", "A100-SXM-80GB", "trtllm", "moe+mla"))
    assert "Fitted runs" not in done.stdout


def test_validate_names_an_unknown_source():
    done = command("validate", "--source", "bliss")
    assert (done.returncode, done.stdout) == (2, "")
    assert "blis" in done.stderr.replace("bliss", "")
