"""Traffic on which a shortcut, or a short run, would give the wrong answer."""

import pytest

import dryserve
from dryserve.report.findings import capacity_headline, plan_findings, plan_headline

from planning.cases import ONE_GPU, holds, planned
from support import drawn, refusal, scenario

SHORT = {"input_tokens": 512, "output_tokens": 16}
SPIKE = {"spikes": [{"start_s": 20, "duration_s": 5, "factor": 4}]}


def capacity(workload, slo, **keys):
    return dryserve.capacity(scenario(workload, slo=slo, **keys), processes=1)


def test_a_queue_behind_cold_caches_is_no_overload():
    workload = {"rate": 100, "input_tokens": 20_100, "output_tokens": 2, "requests": 20_000}
    plan = planned(workload | {"prefix": {"tokens": 20_000, "groups": 10}}, {"ttft_p50_ms": 1000})
    assert len(plan.best.seeds) >= 4
    assert plan.headroom >= 0
    assert holds(plan.best.scenario, seed=1)


@pytest.mark.slow
def test_the_first_misses_of_many_prefixes_do_not_set_the_tail():
    workload = {"rate": 10, "input_tokens": 4200, "output_tokens": 2}
    workload |= {"prefix": {"tokens": 4096, "groups": 80}}
    best = planned(workload, {"ttft_p99_ms": 60}).best
    assert best.replicas == 1
    assert best.result.requests.arrived > 80 / 0.01


def test_a_spike_stays_in_the_run_as_the_load_rises():
    slo = {"ttft_p99_ms": 200}
    # 5 a second for 40 s, and 15 more during the spike.
    by_count = capacity(SHORT | SPIKE | {"rate": 5, "requests": 275}, slo)
    assert by_count.scenario["workload"]["duration_s"] == 40
    assert by_count.scale == capacity(SHORT | SPIKE | {"rate": 5, "duration_s": 40}, slo).scale


@pytest.mark.parametrize(
    ("workload", "keys", "words"),
    [
        (SPIKE | {"rate": 100}, {}, "workload.spikes.0 is at 20 s, and sending stops at 10 s"),
        ({"rate": 5, "cycle": {"swing": 0.5}}, {}, "cycle's peak is at 43,200 s"),
        ({"rate": 50}, {"losses": [{"at_s": 30}]}, "deployment.losses.0 is at 30 s"),
        ({"concurrency": 5}, {"losses": [{"at_s": 30}]}, "after a count of requests"),
    ],
)
def test_an_event_that_the_run_would_not_reach_is_refused(workload, keys, words):
    with pytest.raises(dryserve.InputError, match=words):
        planned(workload, deployment=keys)


def test_a_short_trace_of_lengths_is_repeated(tmp_path):
    (tmp_path / "t.csv").write_text("input_tokens,output_tokens\n" + "512,1500\n" * 100)
    slo = {"tpot_p90_ms": 13}
    workload = {"trace": str(tmp_path / "t.csv"), "rate": 5}
    assert holds(scenario(workload, slo=slo))
    assert not holds(scenario({"rate": 5, "input_tokens": 512, "output_tokens": 1500}, slo=slo))
    assert planned(workload, slo, ONE_GPU | {"routing": ["round-robin"]}).best.replicas == 2


def test_a_looped_trace_shares_prefixes_within_a_pass_only(tmp_path):
    trace = tmp_path / "t.csv"
    trace.write_text("input_tokens,output_tokens,prefix_segments\n90,1,7:64\n80,2,7:64\n")
    requests, warnings = drawn({"trace": str(trace), "rate": 1, "loop": True, "requests": 5})
    assert ([request.input_tokens for request in requests], warnings) == ([90, 80, 90, 80, 90], [])
    first, second, third, fourth, fifth = (request.segments for request in requests)
    assert (first, third) == (second, fourth)
    assert len({first, third, fifth}) == 3
    trace.write_text("arrival_s,input_tokens,output_tokens\n0,1,1\n")
    assert "loop is for lengths alone" in refusal({"trace": str(trace), "loop": True})


def test_a_closed_loops_capacity_does_not_follow_the_clients_given():
    found = [capacity(SHORT | {"concurrency": n}, {"ttft_p90_ms": 200}) for n in (1, 20_000)]
    assert found[0].concurrency == found[1].concurrency > 1


@pytest.mark.slow
def test_clients_whom_no_target_limits_have_no_capacity_and_no_headroom():
    tiny = {"concurrency": 8, "input_tokens": 8, "output_tokens": 2}
    found = capacity(tiny, {"tpot_p50_ms": 5000})
    assert capacity_headline(found).lead == "No limit was found."
    assert "no target covers waiting" in found.why
    assert planned(tiny, None).headroom is None


def test_requests_that_are_shed_are_in_the_headline():
    workload = SHORT | {"rate": 100, "priority": -1}
    plan = planned(workload, {"ttft_p50_ms": 1000}, gateway={"admission": "saturation"})
    counts = plan.best.result.requests
    assert counts.rejected > 0.1 * counts.arrived
    assert f"{counts.rejected / counts.arrived:.0%} of requests are not" in plan_headline(plan).rest


def test_the_context_is_blamed_for_prompts_beyond_it_and_shortens_answers():
    llama_2 = {"model": "meta-llama/Llama-2-7b-hf"}
    with pytest.raises(dryserve.InputError, match="do not fit a context of 4,096 tokens"):
        planned({"rate": 2, "input_tokens": 5000}, **llama_2)
    workload = {"rate": 2, "input_tokens": 4090, "output_tokens": 1000}
    plan = planned(workload, {"e2e_p90_ms": 2000}, **llama_2)
    assert "100% of answers are cut short" in plan_headline(plan).rest


def test_a_mean_ttft_is_not_bounded_by_that_of_the_mean_prompt():
    # Past its largest CUDA graph, a prompt costs a step's launches. Most prompts are below that.
    workload = {"rate": 5, "input_tokens": {"mean": 1500, "sd": 2500}, "output_tokens": 2}
    search = ONE_GPU | {"tp": [2], "routing": ["least-loaded"]}
    best = planned(workload, {"ttft_mean_ms": 42}, search, model="openai/gpt-oss-20b").best
    assert not holds(best.scenario, workload__input_tokens=1500)
    assert holds(best.scenario, seed=1)


def test_uneven_batches_of_experts_beat_an_even_one():
    workload = {"rate": 20, "input_tokens": 512, "output_tokens": 100}
    search = ONE_GPU | {"devices": ["A100-SXM-80GB"], "max_replicas": 2}
    assert planned(workload, {"tpot_mean_ms": 16.1}, search, model="openai/gpt-oss-20b").best


def test_slower_steps_build_on_a_slowdown_that_was_searched_and_ignore_the_cap():
    search = ONE_GPU | {"vary": {"deployment.slowdown": [1.5]}, "max_replicas": 1}
    plan = planned(SHORT | {"rate": 20}, {"tpot_p99_ms": 23.5}, search)
    assert not holds(plan.best.scenario, deployment__slowdown=1.8)
    assert (plan.slower_steps.survives, plan.slower_steps.replicas) == (False, 2)
    assert "2 replicas would survive" in plan_findings(plan)["Slower steps"]
