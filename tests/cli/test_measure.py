"""`dryserve measure` as a user runs it."""

import asyncio
import csv
import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from live.measure.mock_server import ANSWER, error, serving

import dryserve
from dryserve.cli.main import main

from support import LLAMA_8B

LOAD = ["--concurrency", 1, "--input-tokens", 40, "--output-tokens", ANSWER]
SERVER = ["--model", LLAMA_8B, "--device", "H100-SXM"]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    def call(*args):
        monkeypatch.setattr(sys, "argv", ["dryserve", "measure", *map(str, args)])
        try:
            main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return call


def test_json_is_alone_on_stdout_and_the_files_replay(run, tmp_path):
    files = ["-o", "m.json", "--requests-csv", "r.csv"]
    with serving() as mock:
        status, out, _ = run("--url", mock.url, *LOAD, "--requests", 3, *SERVER, "--json", *files)
    result = json.loads(out)
    assert (status, result) == (0, json.loads((tmp_path / "m.json").read_text()))
    keys = result["measured"]["scenario"]
    for replay in (keys, keys | {"workload": {"trace": "r.csv"}}):
        assert dryserve.simulate(replay).to_dict()["tokens"] == {"input": 120, "output": 15}
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert sum(float(row["e2e_ms"]) for row in rows) == pytest.approx(3 * result["e2e_ms"]["mean"])


def test_compare_sets_the_simulation_beside_it(run, tmp_path):
    with serving() as mock:
        _, out, _ = run("--url", mock.url, *LOAD, "--requests", 3, *SERVER, "--compare", "-o", "m")
    result = json.loads((tmp_path / "m").read_text())
    assert result["simulated"] == dryserve.simulate(result["measured"]["scenario"]).to_dict()
    error = result["simulated"]["e2e_ms"]["mean"] / result["e2e_ms"]["mean"] - 1
    row = next(line for line in out.splitlines() if line.startswith("E2E mean"))
    assert row.endswith(f"{error:+,.1%}")
    assert "120 input, 15 output" in out


def test_vary_measures_each_load_with_a_cold_cache(run, tmp_path):
    vary = ["--vary", "workload.requests=2,3", "--set", "workload.prefix.tokens=30"]
    with serving() as mock:
        status, out, _ = run("--url", mock.url, *LOAD, *vary, *SERVER, "--compare", "-o", "m")
    runs = json.loads((tmp_path / "m").read_text())["runs"]
    assert [run["measured"]["name"] for run in runs] == ["requests=2", "requests=3"]
    assert mock.of_load(mock.hits) == [0, 30, 0, 30, 30]
    assert (status, out.count("requests=3") >= 2) == (0, True)


def test_nothing_served_is_status_1(run):
    async def fail(request, number):
        return error(500, "[red]broken")

    with serving(fault=fail) as mock:
        status, out, _ = run("--url", mock.url, *LOAD, "--requests", 1)
    assert status == 1
    assert out.startswith("Nothing was served")
    assert "The first: [red]broken." in out


def test_failures_are_in_the_headline(run):
    async def fail(request, number):
        return error(400, "too long") if number else None

    with serving(fault=fail) as mock:
        status, out, _ = run("--url", mock.url, *LOAD, "--requests", 4)
    assert (status, out.splitlines()[0].endswith("3 of 4 requests failed.")) == (0, True)


def test_a_server_that_dies_in_a_short_load_is_status_1_and_ends_the_sweep(run, tmp_path):
    async def die(request, number):
        if number:
            await mock.site.stop()
            for connection in mock.runner.server.connections:
                connection.force_close()
            await asyncio.sleep(60)

    with serving(fault=die) as mock:
        status, out, _ = run("--url", mock.url, *LOAD, "--vary", "workload.requests=2,3", "-o", "m")
    (only,) = json.loads((tmp_path / "m").read_text())["runs"]
    assert (status, only["requests"]["completed"]) == (1, 1)
    assert "The server went away." in out


@pytest.mark.parametrize(
    "signals", [["SIGINT"], ["SIGTERM"], ["SIGHUP"], ["SIGINT", "SIGTERM", "SIGHUP", "SIGINT"]]
)
def test_signals_keep_what_was_measured(tmp_path, signals):
    reached = threading.Event()

    async def hang_on_fifth(request, number):
        if number == 4:
            reached.set()
            await asyncio.sleep(600)

    path = tmp_path / "m.json"
    with serving(fault=hang_on_fifth) as mock:
        args = [
            "measure",
            "--url",
            mock.url,
            *LOAD,
            "--vary",
            "workload.requests=2,9,8",
            "-o",
            path,
        ]
        with subprocess.Popen(
            [sys.executable, "-m", "dryserve", *map(str, args)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # The tests may be a background job, or under nohup, and so ignore some.
            preexec_fn=lambda: [signal.signal(signal.Signals[s], signal.SIG_DFL) for s in signals],
        ) as process:
            was_reached = reached.wait(60)
            for name in signals:
                process.send_signal(signal.Signals[name])
            out, err = process.communicate()
    assert (was_reached, process.returncode) == (True, 130), err
    assert out.startswith("Interrupted after 2 loads")
    assert "Traceback" not in err
    whole, cut = json.loads(path.read_text())["runs"]
    assert [run["measured"]["interrupted"] for run in (whole, cut)] == [False, True]
    assert (cut["requests"]["completed"], cut["failures"]) == (2, {"interrupted": 1})


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--input-tokens", 9], "workload has no load"),
        (["--rate", 0], "workload.rate"),
        (["--rate", 1, "--concurrency", 1], "conflict"),
        (["--rate", 1, "--output-tokens", 0], "output_tokens is 0"),
        (["--trace", "none.csv"], "Cannot read"),
        (["--compare"], "needs --model and --device"),
        (["--compare", "--model", LLAMA_8B, "--device", "H1000"], "H1000"),
        (["--budget-s", "nan"], "--budget-s"),
        (["--budget-s", 5, "--rate", 1], "--budget-s sizes the default sweep"),
        (["--requests-csv", "r.csv"], "for one load"),
        (["--extra-body", "[]"], "JSON object"),
        (["--extra-body", '{"stream": false}'], "may not set stream"),
        (["--extra-body", '{"max_completion_tokens": 1}'], "may not set max_completion_tokens"),
        (["--extra-body", r'{"user": "\ud83d"}'], "JSON object"),
        (["--extra-body", '{"temperature": NaN}'], "JSON object"),
        (["--served-model", "a\udcff"], "not printable"),
        (["--rate", 1, "--vary", "deployment.tp=1,2"], "only the workload"),
        (["--vary", "workload.rate=1,-1"], "workload.rate"),
        (["-o", "no/folder.json"], "there is no folder"),
        (["--api-key=sk-secret"], "OPENAI_API_KEY"),
        (["http://me:sk-secret@host"], "only after --url"),
    ],
)
def test_bad_input_is_one_message_before_anything_is_sent(run, args, message):
    with serving() as mock:
        status, out, err = run("--url", mock.url, *args)
    assert (status, out, err.count("\n"), mock.headers) == (2, "", 1, [])
    assert message in err
    assert "sk-secret" not in err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message_and_the_file_is_kept(tmp_path):
    path = tmp_path / "m.json"
    with serving() as mock, Path("/dev/full").open("w") as full:
        args = ["-m", "dryserve", "measure", "--url", mock.url, *LOAD, "--requests", 2, "-o", path]
        done = subprocess.run(
            [sys.executable, *map(str, args)], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 2
    assert done.stderr == b"Error: Cannot write the output: No space left on device.\n"
    assert json.loads(path.read_text())["requests"]["completed"] == 2


def test_there_is_no_default_url(run):
    status, _, err = run("--rate", 1)
    assert status == 2
    assert "needs --url" in err
