"""A user's own mypy sees real types."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dryserve

from support import needs

SCRIPT = """
import dryserve

scenario = {"model": "Qwen3-8B", "workload": {"rate": 1}, "deployment": {"device": "L4"}}
reveal_type(dryserve.simulate(scenario).ttft_ms.p99)
reveal_type(dryserve.capacity("chat.yaml").rate)
reveal_type(dryserve.plan(scenario).candidates[0].command)
reveal_type(dryserve.sweep(scenario, {"workload.rate": [1, 2]}).rows[0].error)
dryserve.simulat(scenario)
"""


def test_the_package_says_that_it_is_typed():
    assert (Path(dryserve.__file__).parent / "py.typed").exists()


@pytest.mark.slow
def test_mypy_strict_follows_each_answer_and_sees_a_misspelt_name(tmp_path):
    needs("mypy")
    (tmp_path / "mine.py").write_text(SCRIPT)
    printed = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "mine.py"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    ).stdout.replace("builtins.", "")
    revealed = re.findall(r'Revealed type is "(.*)"', printed)
    assert revealed == ["float | None", "float", "str", "str | None"]
    assert re.findall(r"error: (.*?);", printed) == ['Module has no attribute "simulat"']
    assert "Found 1 error" in printed
