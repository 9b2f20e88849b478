"""The planner against running everything in full, with no bound and no early stop."""

from itertools import product

import pytest
from hypothesis import assume, given, settings, strategies as st

import dryserve
from dryserve.catalog.prices import lowest_price
from dryserve.cluster.pool import Pool
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.bounds import fewest_replicas, idle_targets
from dryserve.planning.brief import brief_of
from dryserve.planning.sample import Sample
from dryserve.planning.trial import Draw, run_trial
from dryserve.scenario.load import load
from dryserve.scenario.schema import Slo
from dryserve.simulation import run

from planning.cases import holds, question
from support import LLAMA_8B, scenario

MOST = 4
SPACE = {
    "devices": ["L40S", "A100-SXM-80GB", "H100-SXM"],
    "tp": [1, 2],
    "pp": [1, 2],
    "max_num_batched_tokens": [512, 4096],
    "max_num_seqs": [256],
    "routing": ["least-loaded"],
    "max_replicas": MOST,
}
VARIED = {"input_tokens": {"mean": 700, "sd": 400}, "output_tokens": {"mean": 40, "sd": 20}}
CASES = {
    "tails": ({"rate": 50, **VARIED}, {"ttft_p90_ms": 150, "tpot_p90_ms": 25}),
    "means": ({"rate": 45, **VARIED}, {"e2e_mean_ms": 900}),
    "gaps": ({"rate": 15, "input_tokens": 3000, "output_tokens": 32}, {"itl_p95_ms": 45}),
    "clients": ({"concurrency": 48, **VARIED}, {"e2e_p50_ms": 800}),
    "prefixes": (
        {"rate": 60, **VARIED, "prefix": {"tokens": 512, "groups": 3}},
        {"ttft_p95_ms": 100, "tpot_mean_ms": 20},
    ),
}


def every_deployment():
    lists = [SPACE[key] for key in ("devices", "tp", "pp", "max_num_batched_tokens")]
    for device, tp, pp, budget, replicas in product(*lists, range(1, MOST + 1)):
        engine = {"max_num_batched_tokens": budget, "max_num_seqs": 256}
        pool = {"device": device, "tp": tp, "pp": pp, "replicas": replicas, "engine": engine}
        yield lowest_price(device).usd_per_gpu_hour * tp * pp * replicas, pool


@pytest.mark.parametrize("case", CASES)
def test_the_plan_costs_what_the_cheapest_of_all_does(case):
    workload, slo = CASES[case]
    plan = dryserve.plan(question(workload, slo, SPACE))
    asked = question(workload | {"requests": 2000}, slo, None, gateway={"routing": "least-loaded"})
    cheapest = next(
        usd
        for usd, pool in sorted(every_deployment(), key=lambda pair: pair[0])
        if all(holds(asked | {"deployment": pool}, seed=seed) for seed in range(1, 7))
    )
    assert plan.best.usd_per_hour == pytest.approx(cheapest)
    assert plan.best.gpus > 1  # Or the case would be too easy to tell anything.


@pytest.mark.parametrize("case", CASES)
def test_no_shortcut_rejects_a_run_that_holds(case):
    base = brief_of(question(*CASES[case], SPACE)).base
    sample, outcomes = Sample(load(base), 2**17), set()
    for _, pool in list(every_deployment())[::5]:
        keys = {"deployment": pool, "gateway.routing": "least-loaded"}
        quick, whole = (run_trial(base, stops, (keys, Draw())) for stops in (True, False))
        assert quick.holds == whole.holds
        outcomes.add("holds" if quick.holds else "fails" if quick.result else "stops")

        (started,) = run(load(base, [*keys.items(), ("workload.requests", 1)])).pools
        for least, reached in zip(idle_targets(started, sample), whole.targets, strict=True):
            assert 0 < least.reached_ms <= reached.reached_ms
        if whole.holds and case != "clients":
            assert fewest_replicas(started, sample) <= pool["replicas"]
    assert {"holds", "stops"} <= outcomes


@settings(max_examples=60)
@given(
    workload=st.fixed_dictionaries(
        {
            "rate": st.sampled_from([0.5, 20, 60]),
            "requests": st.just(400),
            "input_tokens": st.sampled_from([16, 512, {"mean": 1500, "sd": 2000}]),
            "output_tokens": st.sampled_from([2, 60, {"mean": 40, "sd": 60}, {"min": 1, "max": 3}]),
        },
        optional={"distinct_prompts": st.just(5), "burstiness": st.sampled_from([0.1, 1e13])},
    ),
    keys=st.fixed_dictionaries(
        {
            "model": st.sampled_from([LLAMA_8B, "openai/gpt-oss-20b", "Qwen/Qwen3-30B-A3B"]),
            "name": st.sampled_from(["vllm", "sglang", "trtllm"]),
            "tp": st.sampled_from([1, 2]),
            "pp": st.sampled_from([1, 2]),
            "replicas": st.sampled_from([1, 3]),
            "max_num_batched_tokens": st.sampled_from([512, 8192]),
        }
    ),
)
def test_no_shortcut_rejects_a_run_that_only_just_holds(workload, keys):
    names = Slo.__struct_fields__
    loose = scenario(workload, slo=dict.fromkeys(names, 1e7), **keys)
    whole = run_trial(loose, False, ({}, Draw()))
    assume(whole.holds)
    tight = whole.scenario | {"slo": {t.key: t.reached_ms * 1.001 + 1e-6 for t in whole.targets}}
    assert run_trial(tight, True, ({}, Draw())).holds
    pool = Pool(load(tight), 0, constants())
    sample = Sample(load(tight), pool.server.settings.max_model_len)
    assert [target for target in idle_targets(pool, sample) if not target.met] == []
    assert fewest_replicas(pool, sample) <= keys["replicas"]


def test_a_p99_run_stops_soon_after_its_allowance_of_misses():
    # No prompt of 4,096 tokens is answered in 20 ms, so the 52nd miss of 5,000 settles it.
    base = brief_of(question({"rate": 1, "input_tokens": 4096}, {"ttft_p99_ms": 20})).base
    trial = run_trial(base, True, ({}, Draw()))
    assert trial.limit == "ttft_p99_ms"
    assert 52 <= trial.share_run * 5001 < 80
