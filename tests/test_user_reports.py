"""Faults that users of other serving simulators reported."""

import json
import math

import pytest

import dryserve
from dryserve.catalog.models import find_model

from catalog.made_up import CONFIG
from planning.cases import holds, rerun
from support import LLAMA_70B, command, detailed, refusal, scenario, simulate


def test_overload_is_said_first_and_no_hidden_timeout_trims_the_tail(tmp_path):
    """https://github.com/inference-sim/inference-sim/issues/1127"""
    workload = {"rate": 20, "requests": 1500, "input_tokens": 512, "output_tokens": 128}
    case = scenario(workload, model=LLAMA_70B, tp=4, max_num_seqs=4, slo={"ttft_p99_ms": 1000})
    (tmp_path / "s.json").write_text(json.dumps(case))
    result = json.loads(command("simulate", tmp_path / "s.json", "--json").stdout)
    assert result["requests"]["completed"] == 1500
    assert (result["overloaded"], result["bottleneck"]) == (True, "batch-limit")
    assert result["slo"]["met"] is False
    # The request at P99 arrives after about 74 s, and waits for all those before it.
    rate = result["throughput"]["requests_per_s"]
    assert result["ttft_ms"]["p99"] / 1000 == pytest.approx(1485 / rate - 74, rel=0.02)
    assert result["ttft_ms"]["p99"] > 300_000

    text = command("simulate", tmp_path / "s.json").stdout
    assert text.startswith("Overloaded")
    assert f"achieves {rate:.2f} req/s" in text.splitlines()[0]
    assert "Completed requests, ms" in text


@pytest.mark.parametrize("version", ["0.11.0", "0.35.0"])
@pytest.mark.parametrize("budget", [512, 2048, 16384])
def test_prefill_is_never_cheaper_than_its_flops(version, budget):
    """https://github.com/inference-sim/inference-sim/issues/489"""
    workload = {"rate": 1, "requests": 1, "input_tokens": 8192, "output_tokens": 1}
    result = simulate(
        workload, model=LLAMA_70B, tp=4, version=version, max_num_batched_tokens=budget
    )
    assert result.ttft_ms.mean >= 1000 * 2 * 68.45e9 * 8192 / (4 * 989.5e12)


QWEN_32B = "Qwen/Qwen3-32B"
CHAT = {"input_tokens": 1024, "output_tokens": 256}
TAILS = {"ttft_p99_ms": 300, "tpot_p99_ms": 50}


@pytest.mark.parametrize(("limit_ms", "survives"), [(1500, True), (700, False)])
def test_a_plan_says_whether_it_survives_slower_steps(limit_ms, survives):
    """https://github.com/inference-sim/inference-sim/pull/480"""
    workload = {"rate": 0.02, "burstiness": math.inf, "input_tokens": 8192, "output_tokens": 1}
    search = {"devices": ["H100-SXM"], "tp": [4], "pp": [1], "max_num_batched_tokens": [8192]}
    asked = {"model": LLAMA_70B, "workload": workload, "slo": {"ttft_p99_ms": limit_ms}}
    plan = dryserve.plan(asked | {"search": search}, processes=1)
    ttft_ms = plan.best.result.ttft_ms.p99
    assert ttft_ms >= 1000 * 2 * 68.45e9 * 8192 / (4 * 989.5e12)
    # Nothing queues, and a few percent of the time is the front end's.
    assert 1.18 < rerun(plan.best.scenario, deployment__slowdown=1.2).ttft_ms.p99 / ttft_ms < 1.2
    assert plan.slower_steps.survives == survives == (1.2 * ttft_ms < limit_ms)
    assert plan.slower_steps.replicas == (1 if survives else None)
    assert "at least 1" in refusal(slowdown=0.9)


@pytest.mark.parametrize("routing", [None, "round-robin"])
@pytest.mark.slow
def test_one_command_gives_the_highest_rate_and_what_binds(routing, tmp_path):
    """https://github.com/inference-sim/inference-sim/issues/1297"""
    asked = scenario(
        CHAT, model=QWEN_32B, tp=2, replicas=2, slo=TAILS, gateway={"routing": routing}
    )
    (tmp_path / "s.json").write_text(json.dumps(asked))
    found = json.loads(command("capacity", tmp_path / "s.json", "--json").stdout)
    assert not {1, 2, 3} & set(found["seeds"])
    for seed in (1, 2, 3):
        under, over = (
            rerun(found["scenario"], seed=seed, workload__rate=share * found["rate"])
            for share in (0.95, 1.1)
        )
        assert (under.slo.met, over.slo.met) == (True, False)
        metric = getattr(over, found["limit"].replace("_p99", ""))
        assert metric.p99 > TAILS[found["limit"]]
    assert any("round-robin" in note for note in found["notes"]) == (routing is None)


def test_a_plan_holds_the_tails_and_shows_the_next_smaller_one_failing():
    """https://github.com/ai-dynamo/aiconfigurator/pull/1380"""
    asked = {"model": QWEN_32B, "workload": CHAT | {"rate": 20}, "slo": TAILS}
    plan = dryserve.plan(asked | {"search": {"devices": ["H100-SXM"]}})
    best, smaller = plan.best, plan.one_replica_fewer
    assert not {1, 2, 3} & set(best.seeds)
    for seed in (1, 2, 3):
        result = rerun(best.scenario, seed=seed)
        assert (result.ttft_ms.p99 <= 300, result.tpot_ms.p99 <= 50) == (True, True)
        assert not holds(best.scenario, seed=seed, deployment__replicas=best.replicas - 1)
    assert (smaller.replicas, smaller.result.slo.met) == (best.replicas - 1, False)
    assert "P99 TPOT" in smaller.why_not
    assert best.gpus > 4  # Which planning on means picks.
    per_million = 2.69 * best.gpus / (20 * 256 * 3600) * 1e6
    assert best.usd_per_million_output_tokens == pytest.approx(per_million, rel=0.08)
    assert (best.price.provider, best.price.date) == ("runpod", "2026-08-23")


def test_windowed_layers_are_not_charged_for_the_whole_context():
    """https://github.com/ai-dynamo/aiconfigurator/pull/1537"""
    workload = {"rate": 1, "requests": 1, "input_tokens": 65_526, "output_tokens": 11}
    run = detailed(workload, model="openai/gpt-oss-120b", kv_cache_dtype="fp8", block_size=16)
    blocks = run.steps[-1].kv_usage * run.result.engine.usable_blocks
    # A block is 16 tokens of 18 layers, each with 8 heads of 64 for keys and for values.
    assert round(blocks * 16 * 18 * 2 * 8 * 64 / 2**30, 2) == 1.13


def test_recurrent_layers_are_not_charged_as_attention():
    """https://github.com/inference-sim/inference-sim/issues/1552"""

    def blocks_held(tokens):
        workload = {"rate": 1, "requests": 1, "input_tokens": tokens, "output_tokens": 3}
        run = detailed(workload, model=name, tp=2, enable_prefix_caching=False)
        return round(run.steps[-1].kv_usage * run.result.engine.usable_blocks)

    name = "nvidia/Nemotron-H-56B-Base-8K"
    block_size = simulate(model=name, tp=2).engine.block_size
    # 10 of its 118 layers attend, and make one group. The 54 Mamba layers make six.
    assert (blocks_held(10), blocks_held(block_size + 10)) == (1 + 6, 2 + 6)
    assert find_model(name)[0].kv_bytes_per_token() == 10 * 2 * 8 * 128 * 2


def test_an_explicit_head_dim_is_used_and_an_unknown_layer_is_refused(tmp_path):
    """https://github.com/inference-sim/inference-sim/issues/1552"""
    assert find_model("Qwen/Qwen3-32B")[0].kv_bytes_per_token() == 262_144
    config = CONFIG | {"layer_types": ["full_attention", "new_attention"]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "new_attention" in refusal(model=str(tmp_path / "config.json"))


@pytest.mark.parametrize("version", ["0.11.0", "0.35.0"])
def test_a_starved_cache_does_not_livelock_or_flood_the_warnings(version):
    """https://github.com/inference-sim/inference-sim/issues/529"""
    workload = [
        {"rate": 5, "requests": 500, "input_tokens": 934, "output_tokens": 1448},
        {"rate": 1, "requests": 1, "input_tokens": 5000, "output_tokens": 10},
        {"rate": 1, "requests": 1, "input_tokens": 4000, "output_tokens": 1000},
    ]
    result = simulate(
        workload,
        model="meta-llama/Llama-2-7b-hf",
        version=version,
        block_size=16,
        num_gpu_blocks_override=300,
    )
    assert result.to_dict()["requests"] == {
        "arrived": 502,
        "completed": 501,
        "rejected": 1,
        "unfinished": 0,
    }
    assert result.tokens.output == 500 * 1448 + (4096 - 4000)
    assert result.kv.preemptions > 100
    assert result.bottleneck == "kv-capacity"
    for words in ("preemptions", "rejected: their prompts", "cut short"):
        assert sum(words in warning for warning in result.warnings) == 1
    assert len(result.warnings) <= 4


LONG_PREFIXES = {
    "rate": 4,
    "requests": 2000,
    "input_tokens": {"min": 16_400, "max": 17_000},
    "output_tokens": {"mean": 60, "sd": 30},
    "prefix": {"tokens": 16_384, "groups": 7},
}
LONG_ANSWERS = {"rate": 10, "requests": 50, "output_tokens": {"min": 500, "max": 524}}
EVERYTHING = [
    {
        "name": 'clients, "closed"',
        "concurrency": 6,
        "requests": 80,
        "distinct_prompts": 9,
        "priority": 2,
    },
    {
        "name": "bursts",
        "stages": [{"rate": 0, "duration_s": 1}, {"rate": 30, "duration_s": 5}],
        "burstiness": 0.05,
        "input_tokens": {"mean": 900, "sd": 900},
        "prefix": {"tokens": 200, "groups": 3},
    },
]
TIGHT = {"max_model_len": 2048, "num_gpu_blocks_override": 100, "scheduling_policy": "priority"}


@pytest.mark.parametrize(
    ("workload", "engine"), [(LONG_PREFIXES, {}), (LONG_ANSWERS, {}), (EVERYTHING, TIGHT)]
)
def test_an_exported_run_replays_to_identical_results(workload, engine, tmp_path):
    """https://github.com/inference-sim/inference-sim/issues/1032"""

    def export(load, name):
        (tmp_path / "s.json").write_text(
            json.dumps(scenario(load, slo={"ttft_p90_ms": 400}, **engine))
        )
        done = command("simulate", "s.json", "--json", "--requests-csv", name, cwd=tmp_path)
        return json.loads(done.stdout), (tmp_path / name).read_text()

    result, per_request = export(workload, "first.csv")
    assert export({"trace": "first.csv"}, "second.csv") == (result, per_request)
    assert result["requests"]["unfinished"] == 0
    if workload is LONG_PREFIXES:
        assert result["kv"]["prefix_hit_rate"] == (2000 - 7) * 16_384 / result["tokens"]["input"]


def test_an_absurd_row_is_refused_with_its_line_number(tmp_path):
    """https://github.com/inference-sim/inference-sim/issues/1438"""
    trace = tmp_path / "t.csv"
    trace.write_text("arrival_s,input_tokens,output_tokens\n0,10,10\n1,99999999999,10\n")
    assert "line 3: input_tokens is '99999999999'" in refusal({"trace": str(trace)})
