"""What the benchmarks share. Times are CPU seconds."""

import os
import subprocess
import sys
import time
from pathlib import Path

import dryserve
from dryserve.scenario.schema import ScenarioSource

HERE = Path(__file__).parent


def in_process(scenario: ScenarioSource) -> float:
    start = time.process_time()
    result = dryserve.simulate(scenario)
    seconds = time.process_time() - start
    assert result.requests.completed == result.requests.arrived
    return seconds


def whole_command(path: Path, *flags: str) -> tuple[float, float]:
    """CPU seconds and peak MiB. Call it early: a child's peak is never below its parent's."""
    command = [Path(sys.executable).with_name("dryserve"), "simulate", path, *flags]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    per_mib = 2**20 if sys.platform == "darwin" else 2**10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_mib


def report(line: str, target: str, met: bool) -> bool:
    print(f"{line:<46}target {target}: {'met' if met else 'MISSED'}")
    return met
