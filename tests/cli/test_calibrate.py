import json
import os
import shlex
import subprocess
import sys

import pytest
from benchmarked import LOADS, failed_file, vllm_file, vllm_files

from support import LLAMA_8B, command

H100 = ("--device", "H100-SXM")


def refused(*args):
    done = command("calibrate", *args)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_from_benchmarks_to_a_calibrated_answer(tmp_path):
    """https://github.com/microsoft/vidur/issues/60: three runs, and one in which all failed."""
    failed, saved = failed_file(tmp_path), tmp_path / "mine.json"
    done = command("calibrate", *vllm_files(tmp_path, slowdown=2), failed, *H100, "-o", saved)
    assert done.returncode == 0, done.stderr
    assert "Fitted to 3 runs" in done.stdout
    assert "when the run is left out" in done.stdout
    assert f"Rejected {failed}: " in done.stdout
    assert len(saved.read_text()) < 2000

    flags = ("--model", LLAMA_8B, *H100, "--concurrency", 4, "--requests", 20)
    answer = command("simulate", *flags, "--calibration", saved, "--json")
    truth = command("simulate", *flags, "--set", "deployment.slowdown=2", "--json")
    answer, truth = json.loads(answer.stdout), json.loads(truth.stdout)
    assert (answer["trust"]["level"], answer["engine"]["version"]) == ("calibrated", "0.35.0")
    assert answer["e2e_ms"]["mean"] == pytest.approx(truth["e2e_ms"]["mean"], rel=0.03)
    assert "Calibrated: Fitted to 3" in command("simulate", *flags, "--calibration", saved).stdout


def test_a_scenario_gives_the_server_and_may_name_the_file_that_is_being_made(tmp_path):
    keys = {
        "model": LLAMA_8B,
        "workload": [{"rate": 5, "prefix": {"tokens": 200}}, {"trace": "elsewhere.csv"}],
        "deployment": {"device": "H100-SXM", "tp": 2, "replicas": 4, "calibration": "mine.json"},
    }
    (tmp_path / "s.json").write_text(json.dumps(keys))
    args = (*vllm_files(tmp_path, tp=2), "--scenario", "s.json", "-o", "mine.json", "--json")
    for _ in range(2):
        report = json.loads(command("calibrate", *args, cwd=tmp_path).stdout)
        assert report["calibration"] == json.loads((tmp_path / "mine.json").read_text())
        assert report["before"]["e2e"]["p90_pct"] == 0
        assert "The scenario's deployment.replicas did not apply" in report["assumptions"][0]


def test_the_printed_flags_give_a_calibrated_answer(tmp_path):
    paths = vllm_files(tmp_path, tp=2, version="0.11.0")
    given = (*H100, "--tp", 2, "--set", "deployment.engine.version=0.11.0")
    done = command("calibrate", *paths, *given, "-o", tmp_path / "my file.json")
    flags = shlex.split(done.stdout.splitlines()[-1])
    answer = command("simulate", *flags, "--concurrency", 4, "--requests", 20, "--json")
    assert json.loads(answer.stdout)["trust"]["level"] == "calibrated"


def test_all_that_is_missing_is_named_at_once_with_its_flags(tmp_path):
    path = vllm_file(tmp_path, *LOADS[0], changes={"model_id": None})
    assert refused(path).splitlines()[1:] == [
        "  --model NAME: no file records it",
        "  --device NAME: no file records it",
    ]


def test_at_a_terminal_it_asks(tmp_path):
    pty = pytest.importorskip("pty")
    ours, theirs = pty.openpty()
    os.write(ours, b"H100-SXM\n")
    words = [sys.executable, "-m", "dryserve", "calibrate", vllm_file(tmp_path, *LOADS[0])]
    done = subprocess.run(words, stdin=theirs, capture_output=True, text=True, timeout=120)
    os.close(ours)
    os.close(theirs)
    assert "deployment.device (no file records it): " in done.stderr
    assert "on 1 x H100-SXM" in done.stdout


@pytest.mark.slow
def test_a_key_can_be_set_for_one_file(tmp_path):
    limited = vllm_file(tmp_path, *LOADS[2], max_num_seqs=8)
    args = (vllm_file(tmp_path, *LOADS[0]), limited, *H100, "--json")
    done = command("calibrate", *args, "--for", limited, "deployment.engine.max_num_seqs=8")
    assert [run["before_pct"]["e2e"] for run in json.loads(done.stdout)["runs"]] == [0, 0]
    assert "of one server" in refused(*args, "--for", limited, "deployment.tp=2")
    assert "not among the results" in refused(*args, "--for", "other.json", "seed=1")


def test_nothing_but_an_earlier_calibration_is_replaced(tmp_path):
    paths = vllm_files(tmp_path)
    before = paths[0].read_bytes()
    assert "also reads" in refused(*paths, *H100, "-o", paths[0])
    assert "is not a calibration" in refused(*paths[1:], *H100, "-o", paths[0])
    assert paths[0].read_bytes() == before


def test_with_no_sound_run_each_reason_is_given(tmp_path):
    failed = failed_file(tmp_path)
    assert f"No run can be fitted on.\n  {failed}: " in refused(failed)


def test_a_file_that_is_no_result_is_rejected_among_others_and_refused_alone(tmp_path):
    stray, path = tmp_path / "inputs.json", vllm_file(tmp_path, *LOADS[0])
    stray.write_text('{"data": []}')
    rejected = json.loads(command("calibrate", path, stray, *H100, "--json").stdout)["rejected"]
    assert rejected[str(stray)].startswith("The file is not a result of")
    assert f"{stray} is not a result of" in refused(stray)
    assert "Cannot read" in refused(path, tmp_path / "mistyped.json", *H100)


def test_listing_needs_no_server(tmp_path):
    done = command("calibrate", *vllm_files(tmp_path), failed_file(tmp_path), "--list", "--json")
    runs = json.loads(done.stdout)["runs"]
    assert [(run["completed"], bool(run["fault"])) for run in runs] == [
        (10, False),
        (45, False),
        (165, False),
        (0, True),
    ]


def test_simulate_loads_nothing_of_calibrate_measure_or_serve():
    script = (
        "import sys; from dryserve.cli.main import main; "
        f"sys.argv[1:] = ['simulate', '--model', '{LLAMA_8B}', *{H100}, '--rate', '1', '--json']; "
        "main(); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    loaded = done.stderr.split()
    assert "dryserve.simulation" in loaded
    heavy = ("scipy", "numpy", "aiohttp", "dryserve.live", "dryserve.calibration")
    assert [name for name in loaded if name.startswith(heavy)] == []
