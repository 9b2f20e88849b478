"""The same work on a real Ray cluster, started here on the loopback address."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from itertools import takewhile
from pathlib import Path

import pytest

from planning.cases import question
from support import ROOT, command, needs, scenario

_LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def cluster():
    needs("ray")
    # Ray's socket paths must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the clouds' metadata services where it runs.
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        port, env = free_port(), os.environ | _LOCAL | {"HOME": home, "PYTHONUNBUFFERED": "1"}
        ray = Path(sys.executable).with_name("ray")
        subprocess.run([ray, "get-auth-token", "--generate"], env=env, capture_output=True)
        words = [ray, "start", "--head", "--block"]
        words += [f"--port={port}", "--node-ip-address=127.0.0.1", f"--temp-dir={home}/ray"]
        words += ["--num-cpus=2", "--include-dashboard=false", f"--object-store-memory={2**28}"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(words, env=env, cwd=home, **pipes) as head:
            try:
                said = list(takewhile(lambda line: "runtime started" not in line, head.stdout))
                assert head.poll() is None, "".join(said)
                yield ("--ray", f"127.0.0.1:{port}"), _LOCAL | {"HOME": home}
            finally:
                head.terminate()
                head.communicate()


def both_ways(cluster, *words, cwd):
    flags, env = cluster
    local = command(*words, "--json", cwd=cwd)
    on_ray = command(*words, "--json", *flags, cwd=cwd, **env)
    assert on_ray.returncode == local.returncode == 0, on_ray.stderr
    assert on_ray.stdout == local.stdout
    return json.loads(on_ray.stdout)


def test_a_sweep_gives_the_local_results(cluster):
    flags = ["--model", "Qwen3-8B", "--device", "L40S", "--replicas", 2, "--trace", "requests.csv"]
    vary = [
        "--vary",
        "deployment.tp=1..3",
        "--vary",
        "gateway.routing=llm-d,shortest_prefill:ShortestPrefill",
    ]
    rows = both_ways(cluster, "sweep", *flags, *vary, cwd=ROOT / "examples")["rows"]
    assert [row["error"] is None for row in rows] == [True] * 4 + [False] * 2


def test_a_plan_gives_the_local_answer(cluster, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(question()))
    assert both_ways(cluster, "plan", "s.json", cwd=tmp_path)["best"]


def test_the_runs_are_on_the_cluster(cluster, tmp_path):
    (tmp_path / "where.py").write_text(
        "import sys\ndef route(query, endpoints):\n    raise ValueError(sys.argv[0])\n"
    )
    (tmp_path / "s.json").write_text(
        json.dumps(scenario(replicas=2, gateway={"routing": "where:route"}))
    )
    flags, env = cluster
    done = command("sweep", "s.json", "--vary", "seed=1", *flags, cwd=tmp_path, **env)
    assert "default_worker.py" in done.stdout


def test_without_the_clusters_token_there_is_one_message(cluster, tmp_path):
    flags, env = cluster
    words = ["sweep", "examples/chat.yaml", "--vary", "seed=1", *flags]
    done = command(*words, cwd=ROOT, **env | {"HOME": str(tmp_path)})
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert "--ray: cannot join" in done.stderr


@pytest.mark.parametrize(
    ("address", "words"),
    [("127.0.0.1:{}", "nothing answers at"), ("127.0.0.1", "must be HOST:PORT")],
)
def test_a_bad_address_gets_one_message_at_once(address, words):
    needs("ray")
    flags = ["--vary", "seed=1", "--ray", address.format(free_port())]
    done = command("sweep", "examples/chat.yaml", *flags, cwd=ROOT, **_LOCAL)
    assert done.returncode == 2
    assert words in done.stderr
