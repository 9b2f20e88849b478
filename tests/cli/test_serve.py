"""`dryserve serve`: what it refuses, and how its two processes start and end."""

import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from live.serve.servers import PATIENCE_S, events, serving, until

from dryserve import InputError
from dryserve.live.serve.deployment import pool_to_serve

from support import LLAMA_8B, ROOT, command

H100 = {"device": "H100-SXM"}
FLAGS = ("serve", "--model", LLAMA_8B, "--device", "H100-SXM")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"deployment": H100 | {"replicas": 2}}, "deployment.replicas is 2"),
        ({"deployment": [H100, H100]}, "2 pools"),
        (
            {"deployment": H100 | {"autoscaling": {"max_replicas": 2, "kv_usage": 0.5}}},
            "deployment.autoscaling is about a fleet",
        ),
        ({"deployment": H100 | {"losses": [{"at_s": 5}]}}, "deployment.losses"),
        ({"deployment": H100 | {"buy": "spot"}}, "deployment.buy: spot"),
        ({"deployment": H100, "model": "BAAI/bge-large-en"}, "is an encoder"),
        ({}, "deployment is missing"),
    ],
)
def test_what_is_not_one_generating_replica_is_refused(keys, words):
    with pytest.raises(InputError, match=words):
        pool_to_serve({"model": LLAMA_8B} | keys)


def test_keys_with_no_effect_are_named():
    assert pool_to_serve({"model": LLAMA_8B, "deployment": H100})[2] == []
    keys = {"model": LLAMA_8B, "workload": {"trace": "absent.csv"}, "slo": {"ttft_p99_ms": 100}}
    (warning,) = pool_to_serve(keys | {"deployment": H100 | {"usd_per_hour": 2}})[2]
    assert warning.endswith(": workload, slo, deployment.usd_per_hour.")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--port", 65_536), "--port: '65536' is not a whole number from 0 to 65535"),
        (("--slots", 0), "--slots"),
        (("--served-model-name", ""), "--served-model-name"),
        (("--port", 0, "--tokenizer", "./absent"), "--tokenizer"),
    ],
)
def test_a_bad_flag_is_one_message(flags, words):
    done = command(*FLAGS, *flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert words in done.stderr


def test_a_port_that_is_taken_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = command(*FLAGS, "--port", port)
    assert done.returncode == 2
    assert f"Cannot listen on 127.0.0.1, port {port}: Address already in use" in done.stderr


def test_other_commands_do_not_load_the_server():
    script = "import sys, dryserve.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "dryserve.cli.serve" in loaded
    assert [name for name in loaded if name.startswith(("aiohttp", "dryserve.live.serve"))] == []


def is_gone(pid):
    """An orphan stays a zombie where nothing reaps it, but holds no memory."""
    found = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return found.stdout.strip()[:1] in ("", "Z")


def named_memory(pid):
    """What it has mapped or open that could outlive it, as far as the system tells."""
    maps = Path(f"/proc/{pid}/maps")
    return re.findall(r"/dev/shm/\S+|/SYSV\S+", maps.read_text()) if maps.exists() else []


@pytest.mark.parametrize(
    ("target", "sent", "status", "last_words"),
    [
        ("both", signal.SIGINT, 0, "The server is shutting down."),
        ("front end", signal.SIGTERM, 0, "The server is shutting down."),
        ("engine", signal.SIGKILL, 1, "The engine died."),
        ("front end", signal.SIGKILL, -signal.SIGKILL, None),
        ("both", signal.SIGKILL, -signal.SIGKILL, None),
    ],
)
def test_the_processes_end_together_and_leave_nothing(target, sent, status, last_words):
    with serving() as server, server.streaming(prompt="a", max_tokens=100_000) as response:
        chunks = events(response)
        next(chunks)
        front_end, engine = server.process.pid, server.engine_pid
        assert named_memory(front_end) == named_memory(engine) == []
        os.kill({"both": -front_end, "front end": front_end, "engine": engine}[target], sent)
        if last_words:
            *_, last = chunks
            assert (last["error"]["message"], last["error"]["type"]) == (last_words, "server_error")
        assert server.process.wait(PATIENCE_S) == status
        assert until(lambda: is_gone(engine))
        assert ("Error: The engine's process ended with signal 9." in server.log()) == (status == 1)


def test_a_scenario_file_is_served_on_loopback():
    with serving(ROOT / "examples" / "chat.yaml", "--replicas", 1, "--tp", 1) as server:
        assert server.line == (
            f"Serving {LLAMA_8B} on a simulated 1 x H100-SXM at http://127.0.0.1:{server.port}\n"
        )
        assert "No effect on `serve`" in server.log()
        assert server.complete(model=LLAMA_8B, max_tokens=1)["usage"]["total_tokens"] == 3
