import csv
import gzip
import json
import re
import signal
import subprocess
import sys
from functools import partial
from itertools import pairwise

import pytest

import dryserve
from dryserve.cli import progress

from support import LLAMA_8B, ROOT, command, scenario, shared

BASE = ("simulate", "--model", LLAMA_8B, "--device", "H100-SXM")
SMALL = (*BASE, "--rate", 5, "--requests", 20)


def test_the_azure_conversation_trace_end_to_end():
    done = command(*BASE, "--trace", shared("formats/traces/azure_2023_conv.csv"))
    assert done.returncode == 0
    for words in ("19,366 completed", "22,361,870 input", "4,088,665 output"):
        assert words in done.stdout


def test_json_is_alone_on_stdout_and_equals_the_api():
    done = command(
        *SMALL,
        "--json",
        "--tp",
        2,
        "--input-tokens",
        "{min: 5, max: 99}",
        "--set",
        "deployment.engine.block_size=16",
    )
    workload = {"rate": 5, "requests": 20, "input_tokens": {"min": 5, "max": 99}}
    assert (
        json.loads(done.stdout)
        == dryserve.simulate(scenario(workload, tp=2, block_size=16)).to_dict()
    )


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ((), "Keeps up"),
        (("--set", "workload.rate=2000", "--requests", 500), "Overloaded"),
        (("--ttft-p99-ms", 5000), "SLO met: P99 TTFT is"),
        (("--tpot-p99-ms", 1), "SLO missed: P99 TPOT is"),
        (("--input-tokens", 200_000), "Nothing was served"),
    ],
)
def test_the_verdict_comes_first(flags, start):
    done = command(*SMALL, *flags)
    assert done.returncode == 0
    assert done.stdout.startswith(start)


@pytest.mark.parametrize(
    ("workload", "slo", "words"),
    [
        (
            "{stages: [{rate: 100, duration_s: 5}, {rate: 1, duration_s: 300}]}",
            "{}",
            "Falls behind",
        ),
        ("{rate: 9, requests: 9}", "{e2e_p50_ms: 1e5}", "too short to be sure"),
        (
            "[{rate: 2}, {name: rag, rate: 0.01, requests: 5, input_tokens: 30000}]",
            "{ttft_p90_ms: 500}",
            "But it is missed for rag",
        ),
    ],
)
def test_the_verdict_voices_its_doubts(workload, slo, words):
    done = command(*BASE, "--set", f"workload={workload}", "--set", f"slo={slo}", COLUMNS="300")
    assert words in done.stdout.splitlines()[0]


def test_the_timelines_counters(tmp_path):
    """Three prompts of 1,024 tokens, and 40 usable blocks of 64: two fit, then one."""
    engine = "deployment.engine={num_gpu_blocks_override: 41, max_model_len: 2048}"
    load = ("--concurrency", 3, "--requests", 3, "--output-tokens", 300)
    command(*BASE, *load, "--set", engine, "--timeline", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]

    def values(name):
        return [event["args"]["value"] for event in events if event["name"] == name]

    assert (values("KV usage %")[0], max(values("KV usage %"))) == (40, 100)
    assert (max(values("batch")), max(values("waiting"))) == (2, 2)
    assert sum(event["args"].get("preempted", 0) for event in events) == 1


def test_a_streams_name_is_shown_as_it_is():
    streams = (
        "workload=[{name: '[bold]a[/]', rate: 1, requests: 2}, {name: b, rate: 1, requests: 2}]"
    )
    assert "[bold]a[/]" in command(*BASE, "--set", streams).stdout


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("simulate",), "model is missing"),
        ((*BASE, "--rate", "-3"), "workload.rate is -3"),
        ((*BASE, "--rat", 3), "does not take --rat. Did you mean --rate"),
        ((*BASE, "--trace", "a", "--trace", "b"), "--trace is given twice"),
        ((*SMALL, "--timeline", "no/such/t.json"), "there is no folder"),
        ((*BASE, "--trace", "absent.csv"), "Cannot read absent.csv"),
        (("list", "cats"), "invalid choice"),
    ],
)
def test_bad_input_is_one_message_and_status_2(args, words):
    done = command(*args)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert words in done.stderr


def test_an_output_never_replaces_an_input(tmp_path):
    text = "arrival_s,input_tokens,output_tokens\n0,5,5\n"
    (tmp_path / "t.csv").write_text(text)
    done = command(*BASE, "--trace", "t.csv", "--requests-csv", tmp_path / "t.csv", cwd=tmp_path)
    assert (done.returncode, (tmp_path / "t.csv").read_text()) == (2, text)


def test_the_csv_and_the_timeline_agree_with_the_result(tmp_path):
    done = command(
        *SMALL, "--json", "--requests-csv", "r.csv", "--timeline", "t.json.gz", cwd=tmp_path
    )
    result = json.loads(done.stdout)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.csv", "t.json.gz"]
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert sum(float(row["ttft_ms"]) for row in rows) / 20 == pytest.approx(
        result["ttft_ms"]["mean"]
    )

    events = json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))["traceEvents"]
    steps = [event for event in events if event["ph"] == "X"]
    assert sum(step["args"]["tokens"] for step in steps) == 20 * (1024 + 127)
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(steps))
    assert steps[-1]["ts"] + steps[-1]["dur"] == round(result["duration_s"] * 1e6)
    assert {step["name"] for step in steps} == {"prefill", "decode", "mixed"}


def test_listings():
    assert re.search(r"H100-SXM +80 +3,350 +990 +2.69 +runpod", command("list", "devices").stdout)
    assert LLAMA_8B in [
        row["name"] for row in json.loads(command("list", "models", "--json").stdout)
    ]


def test_the_version_names_the_build_and_an_interpreted_run_says_so():
    assert re.fullmatch(r"dryserve \S+ \((compiled|interpreted)\)\n", command("--version").stdout)
    source = {"PYTHONPATH": str(ROOT / "src")}
    assert command("--version", **source).stdout.endswith("(interpreted)\n")
    assert "running interpreted" in command(*SMALL, **source).stderr


def test_a_long_run_shows_progress_and_stops_on_ctrl_c():
    args = [sys.executable, "-m", "dryserve", *BASE, "--rate", "1", "--requests", "3000000"]
    # A shell starts its background jobs with SIGINT ignored, and children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(args, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            first_line = process.stderr.readline()
            process.send_signal(signal.SIGINT)
            _, rest = process.communicate(timeout=60)
        finally:
            process.kill()
    assert re.fullmatch(r"[\d,]+ requests simulated \(\d+%\)\n", first_line)
    assert (process.returncode, rest) == (130, "")


def test_on_a_terminal_progress_is_one_line_that_is_wiped(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress.time, "monotonic", iter([0, 0.5, 2]).__next__)
    line = progress.ProgressLine()
    line("rows", 1, 4)
    line("rows", 2, 4)
    monkeypatch.undo()
    line.clear()
    assert capsys.readouterr().err == "\r2 rows (50%)\r            \r"


def test_a_json_run_from_flags_imports_nothing_heavy():
    imported = command(*SMALL, "--json", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "msgspec" in imported
    assert not re.search(r"\| +(rich|yaml|numpy|huggingface_hub)\b", imported)


def test_a_name_that_the_locale_cannot_show_is_escaped(tmp_path):
    stream = {"rate": 5, "requests": 5, "input_tokens": 100, "output_tokens": 10}
    streams = [{"name": name, **stream} for name in ("café", "tea")]
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(scenario() | {"workload": streams}))
    shown = command("simulate", path, PYTHONIOENCODING="ascii")
    assert (shown.returncode, "caf\\xe9" in shown.stdout) == (0, True)
    printed = command("simulate", path, "--json", PYTHONIOENCODING="ascii").stdout
    assert set(json.loads(printed)["streams"]) == {"café", "tea"}
