import math

import pytest
from calibration.formats.files import (
    FOUR_CLIENTS,
    LENGTHS,
    MODEL,
    guidellm,
    guidellm_2025,
    guidellm_benchmark,
    latencies,
    said,
)


def version_1(*args, data="prompt_tokens=500,output_tokens=101", **keys):
    benchmarks = [guidellm_benchmark(*args, **keys)]
    return {"metadata": {"version": 1}, "args": {"data": [data]}, "benchmarks": benchmarks}


def version_2(*args, **keys):
    return guidellm(guidellm_benchmark(*args, **keys))


every_layout = pytest.mark.parametrize("layout", [guidellm_2025, version_1, version_2])


@every_layout
def test_latency_is_in_seconds_and_tpot_is_its_inter_token_latency(folder, layout):
    run = folder.one(layout(errored=1, incomplete=3))
    assert latencies(run) == pytest.approx((100, 10, 1100))
    assert (run.completed, run.failed, run.unfinished) == (100, 1, 3)
    assert run.workload == FOUR_CLIENTS | {"requests": 101}
    assert (run.keys, run.fault) == ({"model": MODEL}, None)


@every_layout
@pytest.mark.parametrize(
    ("strategy", "peak", "arrivals"),
    [
        ({"type_": "synchronous"}, 1, {"concurrency": 1}),
        ({"type_": "throughput", "max_concurrency": None}, 4, {"concurrency": 4}),
        ({"type_": "throughput", "max_concurrency": 512}, 4, {"concurrency": 4}),
        ({"type_": "constant", "rate": 3.6}, 4, {"rate": 3.6, "burstiness": math.inf}),
        ({"type_": "poisson", "rate": 3.6, "max_concurrency": 512}, 4, {"rate": 3.6}),
        ({"type_": "poisson", "rate": 9, "max_concurrency": 4}, 4, {"concurrency": 4}),
    ],
)
def test_strategies(folder, layout, strategy, peak, arrivals):
    run = folder.one(layout(strategy, in_flight=peak, peak=peak))
    assert (run.workload, run.fault) == (arrivals | {"requests": 100, **LENGTHS}, None)


@every_layout
def test_a_late_client_either_met_its_cap_or_fell_behind(folder, layout):
    strategy = {"type_": "constant", "rate": 9}
    assert folder.one(layout(strategy, delay_s=8)).workload == FOUR_CLIENTS
    assert "left 8 s late" in folder.one(layout(strategy, delay_s=8, peak=30)).fault


def test_a_sweep_has_a_run_for_each_benchmark(folder):
    alone = guidellm_benchmark({"type_": "synchronous"}, in_flight=1)
    runs = folder.all(guidellm(alone, guidellm_benchmark()))
    assert [run.workload["concurrency"] for run in runs] == [1, 4]
    assert runs[1].name.endswith(", benchmark 2")


@pytest.mark.parametrize(
    "report",
    [
        guidellm(prefix_buckets=[{"prefix_tokens": 200, "prefix_count": 5}]),
        guidellm(
            prefix_buckets=[
                {"bucket_weight": 75, "prefix_tokens": 160, "prefix_count": 2},
                {"bucket_weight": 25, "prefix_tokens": 320, "prefix_count": 3},
            ]
        ),
        version_1(data="prompt_tokens=300, prefix_tokens=200, prefix_count=5"),
        version_1(data='{"prompt_tokens": 300, "prefix_tokens": 200, "prefix_count": 5}'),
    ],
)
def test_shared_prefixes(folder, report):
    assert folder.one(report).workload == FOUR_CLIENTS | {"prefix": {"tokens": 200, "groups": 5}}


def test_in_2025_prompts_came_from_a_pool(folder):
    run = folder.one(guidellm_2025(data="prompt_tokens=500,samples=20"))
    assert run.workload == FOUR_CLIENTS | {"distinct_prompts": 20}
    assert folder.one(guidellm_2025(successful=1001)).workload["distinct_prompts"] == 1000


def test_a_data_set_says_nothing_of_prefixes(folder):
    assert said(folder.one(version_1(data="org/questions")), "whether prompts shared a prefix")


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (guidellm(turns=3), "several turns"),
        (guidellm(kind="synthetic_image"), "images"),
        (guidellm(prefix_tokens=600), "no room after their shared prefix of 600"),
        (version_2({"type_": "trace"}), "the strategy 'trace'"),
        (version_2(incomplete=412), "412 of its 512 requests unfinished"),
    ],
)
def test_faults(folder, report, words):
    assert words in folder.one(report).fault


def test_a_run_that_was_not_streamed(folder):
    report = guidellm()
    report["benchmarks"][0]["config"]["backend"]["stream"] = False
    assert "not streamed" in folder.one(report).fault


def test_refusals(folder):
    assert "version 3" in folder.refusal(guidellm() | {"metadata": {"version": 3}})
    assert "no benchmarks" in folder.refusal({"benchmarks": []})
    broken = guidellm_benchmark(successful="many")
    message = folder.refusal(guidellm(guidellm_benchmark(), broken))
    assert "benchmark 2" in message
    assert "`metrics.request_totals.successful`" in message
