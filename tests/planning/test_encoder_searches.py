"""Encoders on any device, and in searches and reports."""

import pytest

import dryserve

from support import command, refusal, scenario, simulate

SMALL = {"model": "all-MiniLM-L6-v2", "device": "L4"}
LOAD = {"rate": 100, "requests": 200}


def test_only_an_encoder_answers_with_no_tokens():
    assert simulate(LOAD | {"output_tokens": 0}, **SMALL) == simulate(LOAD, **SMALL)
    assert "output_tokens is 0; it must be a whole number, at least 1" in refusal(
        LOAD | {"output_tokens": 0}
    )


def test_each_kind_of_model_refuses_the_others_keys():
    assert "max_batch_wait_ms is for embedding models" in refusal(max_batch_wait_ms=0)
    scaling = {"max_replicas": 2, "kv_usage": 0.5}
    assert "kv_usage would always read 0" in refusal(autoscaling=scaling, **SMALL)


def test_the_format_of_a_cache_that_it_lacks_changes_nothing():
    result = simulate(LOAD, kv_cache_dtype="fp8", **SMALL)
    assert result.e2e_ms == simulate(LOAD, **SMALL).e2e_ms
    assert "kv_cache_dtype has no effect" in result.warnings[0]


def test_a_cpu_is_not_taken_to_hold_a_cache():
    notes = simulate(LOAD, **SMALL | {"device": "Graviton4"}).assumptions
    (memory,) = [note for note in notes if note.startswith("Memory is taken")]
    assert "KV" not in memory


def test_a_result_says_what_it_assumed_and_that_nothing_was_measured():
    result = simulate(LOAD, **SMALL)
    assert "No runs of embedding models" in result.trust.reason
    assert "Each input has 256 tokens. Set workload.input_tokens." in result.assumptions
    assert "The checkpoint is in fp32, and is served in 16 bits." in result.assumptions
    own = simulate(LOAD | {"input_tokens": 9}, weight_dtype="int8", **SMALL)
    assert not any("fp32" in note or "Each input" in note for note in own.assumptions)


def test_capacity_is_near_what_the_front_end_can_take(tmp_path):
    """With a trace of inputs that fill the context, and a target that cannot apply."""
    (path := tmp_path / "lengths.csv").write_text("input_tokens\n512\n")
    slo = {"e2e_p50_ms": 50, "itl_mean_ms": 1}
    found = dryserve.capacity(scenario({"trace": str(path)}, slo=slo, **SMALL), processes=1)
    assert 0.75 < found.rate * (600 + 2.3 * 512) / 1e6 < 1
    assert [target.metric for target in found.targets] == ["e2e"]


def test_a_plan_buys_the_replicas_that_the_flops_need():
    """Two L4s would need 5/6 of their datasheet's rate."""
    rate = 2 * 121e12 * 5 / 6 / (2 * 302e6 * 512)
    asked = {
        "model": "bge-large-en",
        "workload": {"rate": rate, "input_tokens": 512},
        "slo": {"e2e_p90_ms": 150},
        "search": {"devices": ["L4"], "routing": ["round-robin"]},
    }
    best = dryserve.plan(asked, processes=1).best
    replicas = best.scenario["deployment"]["replicas"]
    assert replicas > 2
    assert dryserve.simulate(best.scenario).slo.met
    best.scenario["deployment"]["replicas"] = replicas - 1
    assert not dryserve.simulate(best.scenario).slo.met


@pytest.mark.parametrize("flag", ["--html", "--timeline", "--requests-csv"])
def test_the_report_speaks_of_inputs(flag, tmp_path):
    keys = ("--model", "e5-small-v2", "--device", "L4", "--rate", 100, "--requests", 100)
    done = command("simulate", *keys, flag, tmp_path / "out", COLUMNS="200")
    assert (tmp_path / "out").stat().st_size
    assert "per million input tokens" in done.stdout
    assert not any(word in done.stdout for word in ("output", "KV cache", "TPOT", "TTFT"))
