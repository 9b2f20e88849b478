"""Local processes, as scripts, notebooks and Ctrl-C meet them."""

import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import dryserve

from support import LLAMA_8B, command, scenario

TRAFFIC = {"rate": 5, "requests": 20, "output_tokens": 4}
SCRIPT = f"""
import asyncio, os, dryserve
print("started")

def first(query, endpoints):
    print("from", os.getpid())
    return endpoints[0]

async def cell():  # A notebook's loop is already running.
    asked = dict(model={LLAMA_8B!r}, workload={TRAFFIC!r}, gateway=dict(routing=first))
    vary = {{"deployment.device": ["L40S"], "deployment.replicas": [2, 3]}}
    return dryserve.sweep(asked, vary, processes=2)

rows = asyncio.run(cell()).rows
print(os.getpid(), [row.result.replicas["default-0"].requests.completed for row in rows])
"""
STALLS = """
import pathlib, time

def route(query, endpoints):
    if len(endpoints) > 3:
        pathlib.Path(f"stalled-{len(endpoints)}").touch()
        time.sleep(600)
    return endpoints[0]
"""


@pytest.mark.parametrize("how", ["file", "stdin"])
def test_a_script_needs_no_main_guard(how, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    words = [sys.executable, "script.py" if how == "file" else "-"]
    done = subprocess.run(words, input=SCRIPT, capture_output=True, text=True, cwd=tmp_path)
    started, answer = done.stdout.splitlines()
    pid, counts = answer.split(" ", 1)
    assert (started, counts) == ("started", "[20, 20]")
    assert done.stderr.count("from") == 40
    assert f"from {pid}\n" not in done.stderr


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def group_is_gone(group):
    listing = subprocess.run(["ps", "-eo", "pgid=,stat="], capture_output=True, text=True).stdout
    return all(
        int(pgid) != group or "Z" in state for pgid, state in map(str.split, listing.splitlines())
    )


@pytest.fixture
def stalled_sweep(tmp_path):
    """Its first two points finish, and each worker then hangs in a later one."""
    started = []

    def start(processes):
        (tmp_path / "stalls.py").write_text(STALLS)
        asked = scenario(TRAFFIC, gateway={"routing": "stalls:route"})
        (tmp_path / "s.json").write_text(json.dumps(asked))
        flags = ["--vary", "deployment.replicas=2..7", "--csv", "o.csv", "--json"]
        words = [
            sys.executable,
            "-m",
            "dryserve",
            "sweep",
            "s.json",
            *flags,
            "--processes",
            str(processes),
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A suite that runs in the background ignores Ctrl-C, and so would its children.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(words, cwd=tmp_path, start_new_session=True, **pipes))
        signal.signal(signal.SIGINT, before)
        wait_until(lambda: len(list(tmp_path.glob("stalled-*"))) == processes)
        time.sleep(0.5)
        return started[0]

    yield start
    if not group_is_gone(started[0].pid):
        os.killpg(started[0].pid, signal.SIGKILL)
    started[0].communicate()


@pytest.mark.parametrize("processes", [1, 2])
def test_ctrl_c_keeps_the_finished_rows_and_leaves_no_process(processes, stalled_sweep, tmp_path):
    sweep = stalled_sweep(processes)
    os.killpg(sweep.pid, signal.SIGINT)  # As a terminal does.
    out, errors = sweep.communicate(timeout=120)
    assert sweep.returncode == 130
    assert [
        line for line in errors.splitlines() if " runs" not in line and "interpreted" not in line
    ] == []
    answer = json.loads(out)
    assert (answer["interrupted"], answer["points"]) == (True, 6)
    with (tmp_path / "o.csv").open(newline="") as file:
        assert [row["deployment.replicas"] for row in csv.DictReader(file)] == ["2", "3"]
    wait_until(lambda: group_is_gone(sweep.pid))


def test_workers_end_when_their_parent_is_killed(stalled_sweep):
    sweep = stalled_sweep(2)
    assert not group_is_gone(sweep.pid)
    sweep.kill()
    wait_until(lambda: group_is_gone(sweep.pid))


def test_an_interrupted_sweep_warns_a_python_caller():
    def route(query, endpoints):
        if len(endpoints) == 3:
            raise KeyboardInterrupt
        return endpoints[0]

    asked = scenario(TRAFFIC, gateway={"routing": route})
    with pytest.warns(UserWarning, match="only 1 of its 3 rows"):
        found = dryserve.sweep(asked, {"deployment.replicas": [2, 3, 4]}, processes=1)
    assert found.interrupted


def test_a_policy_that_cannot_be_sent_gets_one_message():
    lock = threading.Lock()
    asked = scenario(TRAFFIC, gateway={"routing": lambda query, endpoints: lock and endpoints[0]})
    with pytest.raises(dryserve.InputError, match="cannot be sent to another process"):
        dryserve.sweep(asked, {"seed": [1, 2]}, processes=2)


def test_a_worker_that_dies_costs_no_finished_row(tmp_path):
    dies = STALLS.replace("time.sleep(600)", "time.sleep(3); __import__('os')._exit(9)")
    (tmp_path / "dies.py").write_text(dies)
    (tmp_path / "s.json").write_text(
        json.dumps(scenario(TRAFFIC, gateway={"routing": "dies:route"}))
    )
    flags = ["--vary", "deployment.replicas=2,4", "--processes", 2, "--json"]
    done = command("sweep", "s.json", *flags, cwd=tmp_path)
    finished, lost = json.loads(done.stdout)["rows"]
    assert finished["result"]["requests"]["completed"] == 20
    assert lost["error"].startswith("A worker process died")
