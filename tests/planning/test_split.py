"""Plans that weigh a prefill pool and a decode pool, and plans of the other mechanisms."""

from functools import cache
from itertools import product

import pytest

import dryserve
from dryserve.cluster.pool import Pool
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.bounds import fewest_replicas, idle_targets
from dryserve.planning.sample import Sample
from dryserve.planning.trial import Draw, run_trial
from dryserve.scenario.load import load
from dryserve.scenario.schema import Slo

from planning.cases import ONE_GPU, holds, planned
from support import ROOT, command, scenario, split

LONG = {"rate": 30, "input_tokens": 3000, "output_tokens": 100}
GAPS = {"ttft_p90_ms": 400, "itl_p95_ms": 14}
FIXED = ONE_GPU | {
    "max_num_batched_tokens": [4096],
    "routing": ["least-loaded"],
    "max_replicas": 12,
}


@cache
def split_plan():
    return planned(LONG, GAPS, FIXED)


def cheapest_pair(workload, slo):
    engine = {"engine": {"max_num_batched_tokens": 4096}}
    for prefills, decodes in sorted(product(range(1, 9), repeat=2), key=sum):
        pools = (engine | {"replicas": n} for n in (prefills, decodes))
        gateway = {"routing": "least-loaded"}
        asked = split(workload | {"requests": 2000}, *pools, slo=slo, gateway=gateway)
        if all(holds(asked, seed=seed) for seed in range(1, 7)):
            return prefills + decodes
    return None


@pytest.mark.parametrize(
    ("workload", "slo"),
    [
        (LONG, GAPS),
        ({"rate": 40, "input_tokens": 500, "output_tokens": 400}, {"tpot_p90_ms": 9}),
        (LONG, {"e2e_mean_ms": 1100}),  # Either side can make up for the other.
        ({"concurrency": 48, "input_tokens": 3000, "output_tokens": 50}, {"e2e_p50_ms": 1200}),
    ],
)
@pytest.mark.slow
def test_the_ratio_is_that_of_the_cheapest_of_all_pairs(workload, slo):
    best = planned(workload, slo, FIXED | {"roles": ["split"]}).best
    assert [side.role for side in best.sides] == ["prefill", "decode"]
    assert best.gpus == best.replicas == cheapest_pair(workload, slo) > 2


def test_unasked_it_splits_where_that_is_cheaper_and_prints_both_commands():
    plan = split_plan()
    best, mixed = plan.best, plan.splitting.mixed
    assert best is plan.splitting.split is plan.candidates[0]
    assert mixed is None or mixed.usd_per_hour > best.usd_per_hour
    assert best.sides[0].replicas > best.sides[1].replicas
    assert best.usd_per_hour == pytest.approx(best.result.cost.usd_per_hour)
    assert dryserve.simulate(best.scenario) == best.result
    assert all(holds(best.scenario, seed=seed) for seed in range(1, 4))
    assert best.command.count("vllm serve") == 2
    assert ("kv_producer" in best.sides[0].command, "kv_consumer" in best.sides[1].command) == (
        True,
        True,
    )
    assert best.result.trust.level == "extrapolated"


def test_a_split_plan_has_its_margins():
    plan = split_plan()
    assert plan.one_replica_fewer.replicas == plan.best.replicas - 1
    assert not holds(plan.one_replica_fewer.scenario)
    assert plan.capacity.rate >= LONG["rate"]
    assert plan.host_cores.needed >= 3
    slower = {f"deployment__{n}__slowdown": 1.2 for n in (0, 1)}
    assert plan.slower_steps.survives == holds(plan.best.scenario, **slower)
    assert plan.slower_steps.replicas >= plan.best.replicas


def test_where_it_does_not_pay_one_pool_stays():
    plan = planned()
    assert not plan.best.sides
    assert (plan.splitting.split, plan.splitting.mixed) == (None, plan.best)
    assert "for less" in plan.splitting.why_not
    both = planned(search=ONE_GPU | {"roles": ["mixed", "split"]})
    assert both.best.label == plan.best.label
    assert both.splitting.split.usd_per_hour >= plan.best.usd_per_hour
    assert planned(LONG, GAPS, FIXED | {"roles": ["mixed"]}).splitting is None


def test_a_gpu_prefills_for_cent_where_neither_would_do_alone():
    workload = {"rate": 2, "input_tokens": 1024, "output_tokens": 32}
    slo, search = {"ttft_p90_ms": 300, "tpot_p90_ms": 4}, ONE_GPU | {"devices": ["L40S", "CENT"]}
    plan = planned(workload, slo, search, model="meta-llama/Llama-2-7b-hf")
    assert [side.device for side in plan.best.sides] == ["L40S", "CENT"]
    assert (plan.splitting.mixed, plan.ruled_out) == (None, {})
    assert (plan.best.command.count("vllm serve"), plan.best.bench_command) == (1, "")


def test_what_bars_a_split_is_told():
    plan = planned(gateway={"admission": "slo-aware"})
    assert plan.best is not None
    assert "slo-aware is not modelled" in plan.splitting.why_not
    asked = planned(search=ONE_GPU | {"roles": ["split"]}, gateway={"admission": "slo-aware"})
    assert (asked.best, asked.out_of_reach) == (None, [plan.splitting.why_not])
    with pytest.raises(dryserve.InputError, match=r"search.roles has split, but search.rates"):
        planned(search=ONE_GPU | {"roles": ["split"], "rates": [1, 2]})


@pytest.mark.slow
def test_a_split_scenario_can_be_planned_if_its_pools_agree():
    given = split(LONG, slo=GAPS) | {"search": FIXED}
    assert dryserve.plan(given, processes=1).best.label == split_plan().best.label
    given["deployment"][0]["slowdown"] = 2
    with pytest.raises(dryserve.InputError, match=r"deployment.0.slowdown and deployment.1"):
        dryserve.plan(given, processes=1)


@pytest.mark.slow
def test_the_capacity_of_a_split_is_that_of_its_weaker_side():
    def rate(prefills, decodes):
        asked = split(
            LONG, {"replicas": prefills}, {"replicas": decodes}, slo={"ttft_p90_ms": 2000}
        )
        return dryserve.capacity(asked, processes=1).rate

    one_each = rate(1, 1)
    assert rate(1, 2) == pytest.approx(one_each, rel=0.05)
    assert rate(2, 1) == pytest.approx(2 * one_each, rel=0.1)


@pytest.mark.slow
def test_the_terminal_and_the_page_show_both_pools(tmp_path):
    page = tmp_path / "plan.html"
    example = ROOT / "examples" / "plans" / "long_prompts.yaml"
    done = command("plan", example, "--tp", 1, "--pp", 1, "--html", page)
    for text in (done.stdout, page.read_text()):
        assert "Start each prefill replica" in text
        assert "Start each decode replica" in text
    assert "Handover" in page.read_text()


def test_a_model_that_no_node_holds_gets_two():
    keys = {"model": "meta-llama/Llama-3.1-405B-Instruct"}
    workload, search = {"rate": 0.5, "output_tokens": 16}, {"devices": ["H100-SXM"]}
    best = planned(workload, {"ttft_p90_ms": 5000}, search, **keys).best
    assert (best.gpus, best.result.pools["default"].nodes_per_replica) == (16, 2)
    assert "--nnodes 2" in best.command
    assert planned(workload, {}, search | {"max_nodes": 1}, **keys).best is None


@pytest.mark.slow
def test_ranks_are_tried_for_a_latent_cache():
    workload = {"rate": 12, "input_tokens": 1024, "output_tokens": 256}
    search = {"devices": ["H200"], "pp": [1], "roles": ["mixed"]}
    best = planned(workload, {}, search, model="deepseek-ai/DeepSeek-V3").best
    assert best.label == "1 replica of 8 x H200 (ep 8, dp 8)"
    assert "--data-parallel-size 8" in best.command


@pytest.mark.parametrize("rate", [0.5, 40])
@pytest.mark.parametrize(
    ("workload", "keys"),
    [
        ({}, {"speculative": {"tokens": 4, "acceptance": 0.9}}),
        (
            {"output_tokens": 3},
            {"speculative": {"tokens": 4, "acceptance": 0.5, "method": "ngram"}},
        ),
        ({"lora": {"adapters": 4}}, {"max_loras": 4}),
        (
            {"distinct_prompts": 30},
            {"kv_offload": {"host": {"gib": 9}}, "kv_cache_memory_bytes": 2**31},
        ),
        ({}, {"model": "Qwen/Qwen3-30B-A3B", "dp": 4, "ep": 4}),
    ],
)
def test_no_shortcut_rejects_a_run_that_only_just_holds(workload, keys, rate):
    workload = {"rate": rate, "requests": 400, "input_tokens": 700, "output_tokens": 60} | workload
    loose = scenario(
        workload, slo=dict.fromkeys(Slo.__struct_fields__, 1e7), max_model_len=2048, **keys
    )
    whole = run_trial(loose, False, ({}, Draw()))
    tight = whole.scenario | {"slo": {t.key: t.reached_ms * 1.001 + 1e-6 for t in whole.targets}}
    assert run_trial(tight, True, ({}, Draw())).holds
    pool, sample = Pool(load(tight), 0, constants()), Sample(load(tight), 2048)
    assert [target for target in idle_targets(pool, sample) if not target.met] == []
    assert fewest_replicas(pool, sample) == 1


def test_the_bounds_of_each_side_admit_the_plan():
    checked = load(split_plan().best.scenario)
    sample = Sample(checked, 4096)
    for index, side in enumerate(split_plan().best.sides):
        fewest = fewest_replicas(Pool(checked, index, constants()), sample.of_side(side.role))
        assert side.replicas / 3 <= fewest <= side.replicas
