"""Embedding models and rerankers, from a scenario to a result."""

import io

import pytest

from dryserve.report.requests_csv import write_requests_csv
from dryserve.scenario.load import load
from dryserve.simulation import Simulation
from dryserve.workload.streams import open_sources

from support import detailed, refusal, scenario, simulate

SMALL = {"model": "all-MiniLM-L6-v2", "device": "L4"}
LARGE = {"model": "bge-large-en", "device": "L4"}
LOAD = {"rate": 100, "requests": 200}


def has(notes, words):
    return any(words in note for note in notes)


def test_the_answer_is_not_tokens():
    result = simulate(LOAD, usd_per_hour=3.6, **SMALL)
    assert (result.tokens.input, result.tokens.output) == (200 * 256, 0)
    assert result.ttft_ms == result.e2e_ms
    assert (result.tpot_ms.mean, result.itl_ms.mean) == (None, None)
    assert (result.kv.capacity_tokens, result.kv.prefix_hit_rate, result.kv.preemptions) == (
        0,
        0,
        0,
    )
    assert result.cost.usd_per_million_output_tokens is None
    assert result.cost.usd_per_million_input_tokens == pytest.approx(
        result.duration_s / 1000 / (200 * 256) * 1e6
    )
    assert 0 < result.energy.mean_watts < 72  # An L4's limit.
    assert result.energy.joules_per_output_token is None
    assert (result.warnings, set(result.series.kv_usage)) == ([], {0})


def test_an_input_of_the_context_is_served_and_a_longer_one_is_not():
    workload = {"rate": 10, "requests": 100, "input_tokens": {"min": 512, "max": 513}}
    run = detailed(workload, **SMALL)
    assert {(r.input_tokens, r.completed) for r in run.requests} == {(512, True), (513, False)}
    assert has(run.result.warnings, "inputs are longer than max_model_len (512)")


def test_a_lone_input_waits_the_whole_limit():
    assert simulate(max_batch_wait_ms=25, **SMALL).e2e_ms.mean == pytest.approx(
        simulate(**SMALL).e2e_ms.mean + 25
    )


def test_inputs_that_are_held_are_no_backlog():
    workload = {"rate": 500, "requests": 1000, "input_tokens": 16}
    result = simulate(workload, max_batch_wait_ms=200, max_num_batched_tokens=8192, **SMALL)
    assert (result.overloaded, result.warnings) == (False, [])


def test_overload_is_seen_and_put_down_to_what_binds():
    workload = {"rate": 2000, "requests": 1000, "input_tokens": 16}
    front_end, batch = (
        simulate(workload, **SMALL),
        simulate(LOAD | {"rate": 300}, max_num_seqs=1, **LARGE),
    )
    assert (front_end.overloaded, front_end.bottleneck) == (True, "host-cpu")
    assert front_end.throughput.requests_per_s == pytest.approx(1e6 / (600 + 2.3 * 16), rel=0.02)
    assert batch.overloaded


@pytest.mark.parametrize("gateway", [{"routing": "round-robin"}, {"routing": "least-loaded"}, {}])
def test_behind_a_gateway_each_replica_batches_as_it_would_alone(gateway):
    """A batch that fills brings its replica's next step forward, also while replicas lag."""
    workload = {"rate": 600, "requests": 600, "burstiness": 0.3}
    workload |= {"input_tokens": {"min": 10, "max": 512}}
    run = detailed(
        workload, replicas=3, max_num_seqs=5, max_batch_wait_ms=30, gateway=gateway, **SMALL
    )
    assert {3, 5} <= {step.shape.sequences for step in run.steps}
    ends_us = [request.end_us for request in run.requests]
    for index in range(3):
        lone = run.pools[0].new_replica()
        for request in (r for r in run.requests if r.replica == index):
            while lone.wake_us <= request.arrival_us:
                lone.step()
            request.end_us = 0
            lone.submit(request)
        while len(lone.finished) < sum(r.replica == index for r in run.requests):
            lone.step()
    assert [request.end_us for request in run.requests] == ends_us


def test_lagging_changes_nothing_even_with_time_outs_and_losses():
    workload = {"rate": 300, "requests": 600, "burstiness": 0.3, "timeout_s": 0.045}
    keys = {"replicas": 3, "max_num_seqs": 4, "max_batch_wait_ms": 40, "losses": [{"at_s": 1}]}
    gateway = {"routing": "round-robin", "retries": 1}
    checked = load(scenario(workload, gateway=gateway, **keys, **SMALL))

    def result(lags):
        simulation = Simulation(checked, lambda: open_sources(checked, lambda *_: None))
        simulation.cluster.lags = lags
        while simulation.advance(1000):
            pass
        return simulation.finish().result

    assert result(True) == result(False)
    assert 0 < result(True).failures["timeout"] < 300


@pytest.mark.parametrize(
    "gateway",
    [
        {"prefix_index": "precise"},
        {"flow_control": True},
        {"admission": "token-bucket"},
        {"admission": "slo-aware"},
    ],
)
def test_the_gateways_policies_serve_it(gateway):
    scaling = {"max_replicas": 3, "min_replicas": 2, "queue_length": 4}
    result = simulate(LOAD, gateway=gateway, autoscaling=scaling, slo={"ttft_p99_ms": 99}, **SMALL)
    assert (result.requests.completed, result.slo.met) == (200, True)


@pytest.mark.parametrize(
    ("workload", "keys", "words"),
    [
        ({"output_tokens": 2}, {}, "workload.output_tokens has no effect"),
        ({"prefix": {"tokens": 100}}, {}, "workload.prefix has no effect"),
        ({"distinct_prompts": 5}, {}, "workload.distinct_prompts have no effect"),
        ({"preset": "chat", "input_tokens": 256}, {}, "answers of workload.preset have no effect"),
        ({}, {"slo": {"tpot_p99_ms": 1}}, "slo.tpot_p99_ms has no effect"),
        ({"slo": {"itl_p50_ms": 1}}, {}, "workload.slo.itl_p50_ms has no effect"),
        ({}, {"enable_prefix_caching": True}, "engine.enable_prefix_caching has no effect"),
        ({}, {"num_gpu_blocks_override": 2}, "engine.num_gpu_blocks_override has no effect"),
        ({}, {"async_scheduling": True}, "engine.async_scheduling has no effect"),
    ],
)
def test_a_decoders_key_is_warned_of_and_changes_nothing(workload, keys, words):
    result, plain = simulate(LOAD | workload, **keys, **SMALL), simulate(LOAD, **SMALL)
    (warning,) = result.warnings
    assert words in warning
    assert (result.e2e_ms, result.tokens, result.slo) == (plain.e2e_ms, plain.tokens, plain.slo)


def test_one_output_token_passes_without_a_word():
    assert simulate(LOAD | {"output_tokens": 1}, **SMALL) == simulate(LOAD, **SMALL)


@pytest.mark.parametrize(
    ("workload", "keys", "words"),
    [
        ({"session": {"turns": 2}}, {}, "workload.session does not apply"),
        ({}, {"pp": 2}, "deployment.pp is 2"),
        ({}, {"tp": 5}, "12 attention heads do not divide by 5"),
        ({}, {"max_model_len": 513}, "is 512 tokens"),
        ({}, {"max_num_batched_tokens": 511}, "takes each input whole"),
        ({}, {"max_num_batched_tokens": 16_000_000}, "does not fit on 1 x L4"),
    ],
)
def test_refusals(workload, keys, words):
    assert words in refusal(LOAD | workload, **keys, **SMALL)


@pytest.mark.parametrize(
    ("text", "is_warned_of"),
    [
        ("arrival_s,input_tokens\n0,10\n1,20\n", False),
        ("arrival_s;input_tokens;output_tokens\n0;10;0\n1;20;\n", False),
        ("arrival_s,input_tokens,output_tokens\n0,10,1\n1,20,300\n", True),
        ('{"arrival_s": 0, "input_length": 10}\n{"arrival_s": 1, "input_length": 20}\n', False),
    ],
)
def test_a_trace_needs_no_output_lengths(tmp_path, text, is_warned_of):
    (path := tmp_path / "trace.txt").write_text(text)
    result = simulate({"trace": str(path)}, **SMALL)
    assert (result.tokens.input, result.tokens.output) == (30, 0)
    assert has(result.warnings, "output_tokens has no effect") == is_warned_of
    if not is_warned_of:
        assert "output" in refusal({"trace": str(path)})


def test_a_lone_column_may_have_notes_but_no_spreadsheet_errors(tmp_path):
    workload = {"trace": str(path := tmp_path / "lengths.csv"), "rate": 1}
    path.write_text("```\ninput_tokens\n10\n# After lunch\n20\n```\n")
    assert simulate(workload, **SMALL).tokens.input == 30
    path.write_text("input_tokens\n10\n#VALUE!\n20\n")
    assert "line 3" in refusal(workload, **SMALL)


def test_the_requests_file_replays_the_run(tmp_path):
    keys = {"max_batch_wait_ms": 7, **SMALL}
    run = detailed(LOAD | {"input_tokens": {"mean": 200, "sd": 200}}, **keys)
    write_requests_csv(run.requests, file := io.StringIO())
    (path := tmp_path / "requests.csv").write_text(file.getvalue())
    replayed = simulate({"trace": str(path)}, **keys)
    assert (replayed.requests, replayed.e2e_ms) == (run.result.requests, run.result.e2e_ms)


def test_the_gateway_protects_a_target_on_e2e_as_it_does_one_on_ttft():
    workload = [
        {"name": "search", "rate": 20, "requests": 40},
        {"name": "index", "rate": 500, "requests": 1000, "priority": -1},
    ]
    by_e2e, by_ttft = (
        simulate(workload, slo={key: 100}, gateway={"admission": "slo-aware"}, **LARGE)
        for key in ("e2e_p99_ms", "ttft_p99_ms")
    )
    assert by_e2e.requests == by_ttft.requests
    assert by_e2e.requests.rejected > 500  # An L4 serves about 200 a second.
    assert by_e2e.streams["search"].slo.met
