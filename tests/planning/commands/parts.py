"""What the tests of the commands share."""

import os
import shlex
import subprocess

from dryserve.planning.commands.bench import bench_command
from dryserve.planning.commands.serve import serve_command
from dryserve.scenario.load import load

from planning.commands.real_flags import BENCH_11, BENCH_35
from support import scenario

AWKWARD = "-a b'c\"d $(touch hit) `touch hit`;\n*"


def flag_names(command):
    return {word.partition("=")[0] for word in shlex.split(command.text) if word.startswith("--")}


def serve(**keys):
    return serve_command(load(scenario(**keys)))


def bench(workload, **keys):
    command = bench_command(load(scenario(workload, **keys)))
    assert flag_names(command) <= (BENCH_11 if keys.get("version") == "0.11.0" else BENCH_35)
    return command


def value(words, flag):
    return words[words.index(flag) + 1] if flag in words else None


def says(command, text):
    return any(text in note for note in command.notes)


def calls_in_sh(command, folder, program="vllm"):
    """The arguments of each call that a real shell makes."""
    (folder / "bin").mkdir(exist_ok=True)
    stub = folder / "bin" / program
    stub.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\" > call-$$\n")
    stub.chmod(0o755)
    env = {"PATH": f"{stub.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", command.text], cwd=folder, env=env, check=True)
    assert not (folder / "hit").exists()
    return [path.read_text().split("\0")[:-1] for path in folder.glob("call-*")]


def prefix(groups):
    return {"prefix": {"tokens": 1000, "groups": groups}}
