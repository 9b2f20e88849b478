"""The findings of docs/cpu-or-gpu.md follow from its examples."""

import re
import subprocess
import sys

import pytest

import dryserve
from dryserve.scenario.load import read

from support import ROOT

PAGE = (ROOT / "docs" / "cpu-or-gpu.md").read_text()
PLANS = ROOT / "examples" / "plans"


def cells(start):
    return re.search(rf"^\| {start} .*", PAGE, re.M)[0].strip("| ").split(" | ")


@pytest.mark.slow
def test_chat_leaves_cpus_for_a_gpu_where_the_page_says():
    """Of the devices that the whole example tries, the two that meet there."""
    keys = {"devices": ["Xeon-6975P-C", "L4"], "pp": [1], "rates": [0.01, 0.1, 0.2]}
    scenario = read(PLANS / "cpu_or_gpu.yaml", [(f"search.{k}", v) for k, v in keys.items()])
    found = dryserve.plan(scenario).break_even
    (change,) = found.changes
    stated = float(re.search(r"only below ([\d.]+) req/s", PAGE)[1])
    assert (change.from_device, change.to_device) == ("Xeon-6975P-C", "L4")
    assert change.rate == pytest.approx(stated, rel=0.1)
    for point in (found.cheapest[0], found.cheapest[-1]):
        _, _, usd_per_hour, usd_per_million, *_ = cells(f"{point.rate:g}")
        assert point.usd_per_hour == pytest.approx(float(usd_per_hour), abs=0.005)
        assert point.usd_per_million_tokens == pytest.approx(float(usd_per_million), rel=0.01)


def test_the_embedding_table_is_what_the_example_prints():
    script = ROOT / "examples" / "compare_embeddings.py"
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert printed.stdout.count("\n") == 8
    assert printed.stdout in PAGE


@pytest.mark.parametrize(
    ("row", "pool"),
    [
        (
            "2 systems",
            {"device": "CENT", "replicas": 2, "pim": {"devices": 40, "mapping": "device_group"}},
        ),
        (
            "6 A100s",
            {
                "device": "A100-SXM-80GB",
                "tp": 2,
                "pp": 3,
                "owned": {"purchase_usd": 42_128 * 6 / 4},
                "engine": {"max_num_batched_tokens": 512},
            },
        ),
        ("2 H200s", {"device": "H200", "tp": 2}),
    ],
)
def test_the_reasoning_deployments_hold_at_their_cost(row, pool):
    keys = {"deployment": pool, "workload.requests": 2000, "gateway.routing": "least-loaded"}
    result = dryserve.simulate(read(PLANS / "reasoning.yaml", keys.items()))
    _, _, usd_per_hour, usd_per_million, *_, joules = cells(row)
    assert result.slo.met
    assert not result.overloaded
    assert result.cost.usd_per_hour == pytest.approx(float(usd_per_hour), rel=0.02)
    assert result.cost.usd_per_million_output_tokens == pytest.approx(float(usd_per_million), 0.1)
    assert result.energy.joules_per_output_token == pytest.approx(float(joules), rel=0.1)
