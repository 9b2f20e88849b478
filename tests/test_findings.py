"""Each mechanism's page has the figures that its example gives."""

import pytest
import yaml

import dryserve
from dryserve.results.figures import figure
from dryserve.scenario.load import read

from support import ROOT


def result_of(example, changes):
    return dryserve.simulate(read(ROOT / "examples" / f"{example}.yaml", changes.items()))


def assert_row(page, *cells):
    assert f"| {' | '.join(cells)} |" in (ROOT / "docs" / f"{page}.md").read_text().splitlines()


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("Three that do both", {"deployment": {"device": "H100-SXM", "replicas": 3}}),
        ("Two prefill, one decodes", {}),
        ("The same, at 25 Gb/s", {"deployment.1.network.gbit_per_s": 25}),
    ],
)
def test_disaggregation(row, changes):
    result = result_of("disaggregated", changes)
    tails = (figure(result.ttft_ms.p99), figure(result.itl_ms.p99))
    assert_row("disaggregation", row, *tails, result.bottleneck)


@pytest.mark.slow
def test_the_plan_for_long_prompts():
    plan = dryserve.plan(ROOT / "examples" / "plans" / "long_prompts.yaml")
    assert ([side.replicas for side in plan.best.sides], plan.splitting.mixed.gpus) == ([5, 3], 9)


@pytest.mark.parametrize("clients", [1, 32, 256])
def test_speculation(clients):
    ways = ({"deployment.engine": None}, {}, {"deployment.engine.speculative.acceptance": 0})
    results = (result_of("speculative", way | {"workload.concurrency": clients}) for way in ways)
    assert_row("speculation", str(clients), *(figure(one.tpot_ms.mean) for one in results))


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("The GPU's alone", {"deployment.kv_offload": None}),
        ("With 64 GiB of host memory", {"deployment.kv_offload.disk": None}),
        ("With that and 1,000 GiB of disk", {}),
        (
            "The GPU's alone, in `turboquant_4bit_nc`",
            {
                "deployment.kv_offload": None,
                "deployment.engine.kv_cache_dtype": "turboquant_4bit_nc",
            },
        ),
    ],
)
def test_offload(row, changes):
    result = result_of("offload", changes)
    assert_row("offload", row, f"{result.kv.prefix_hit_rate:.1%}", figure(result.ttft_ms.p50))


@pytest.mark.parametrize(
    ("row", "changes"),
    [
        ("One slot", {"deployment.engine.max_loras": 1}),
        ("Eight slots, default scorers", {"gateway": None}),
        ("Eight slots, the affinity scorer", {}),
        ("The same, with all in host memory", {"deployment.engine.max_cpu_loras": 100}),
    ],
)
def test_lora(row, changes):
    result = result_of("lora", changes)
    latencies = (figure(result.ttft_ms.p99), figure(result.tpot_ms.mean))
    assert_row("lora", row, *latencies, f"{result.lora.loads_from_disk:,}")


@pytest.mark.parametrize(
    "shape",
    [
        "tp: 8",
        "dp: 8, ep: 8",
        "tp: 16",
        "tp: 8, pp: 2",
        "dp: 16, ep: 16",
        "dp: 16, ep: 16, network: {gbit_per_s: 100}",
    ],
)
def test_nodes(shape):
    result = result_of("two_nodes", {"deployment": yaml.safe_load(f"{{device: H200, {shape}}}")})
    assert_row(
        "nodes",
        f"`{shape}`",
        figure(result.throughput.output_tokens_per_s),
        f"{result.kv.capacity_tokens:,}",
        f"{result.cost.usd_per_million_output_tokens:.2f}",
    )
