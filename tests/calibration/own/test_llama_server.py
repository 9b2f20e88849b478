"""From `measure` on a real server to a calibrated answer. Its accuracy is in benchmarks/."""

import json
import subprocess

import pytest
from llama_server import MODEL, gguf_file, llama_server

from support import command, needs, needs_program

DEVICE = ("--device", "Xeon-8488C")  # One of its cores is no slower than this machine's.


def answer(*words):
    done = command(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_measure_then_calibrate_then_simulate(tmp_path):
    needs_program("llama-server")
    needs("gguf")
    scenario, runs, saved = (tmp_path / name for name in ("s.json", "runs.json", "mine.json"))
    lengths = ("--input-tokens", 32, "--output-tokens", 12, "--requests", 6)
    with llama_server(slots=2, context_per_slot=256) as server:
        scenario.write_text(json.dumps(server.keys))
        loads = ("--concurrency", 1, "--vary", "workload.input_tokens=16,48,96")
        measured = answer(
            "measure", scenario, *DEVICE, "--url", server.url, *lengths, *loads, "-o", runs
        )
    assert [run["requests"]["completed"] for run in measured["runs"]] == [6, 6, 6]

    report = answer("calibrate", runs, "-o", saved)
    assert (report["rejected"], report["left_out"]["e2e"]["runs"]) == ({}, 3)
    assert report["calibration"]["server"]["model"] == MODEL
    for run, fitted in zip(measured["runs"], report["runs"], strict=True):
        flags = ("--concurrency", 1, "--input-tokens", run["tokens"]["input"] // 6)
        result = answer("simulate", scenario, *DEVICE, *lengths, *flags, "--calibration", saved)
        error_pct = 100 * (result["e2e_ms"]["mean"] / run["e2e_ms"]["mean"] - 1)
        assert error_pct == pytest.approx(fitted["fitted_pct"]["e2e"], abs=0.06)


def test_llama_benchs_own_output_is_fitted(tmp_path):
    program = needs_program("llama-bench")
    needs("gguf")
    flags = ["-p", "16,64", "-n", "8", "-t", "1", "-r", "1", "-o", "json"]
    rows = subprocess.run([program, "-m", gguf_file(), *flags], capture_output=True, check=True)
    (tmp_path / "bench.json").write_bytes(rows.stdout)
    report = answer("calibrate", tmp_path / "bench.json", "--model", MODEL, *DEVICE)
    assert [list(run["measured_ms"]) for run in report["runs"]] == [["ttft"], ["ttft"], ["tpot"]]
    server = report["calibration"]["server"]
    assert (server["engine"], server["weight_dtype"], server["cpu_cores"]) == (
        "llama.cpp",
        "q8_0",
        1,
    )
