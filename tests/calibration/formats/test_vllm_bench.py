import math

import pytest
from calibration.formats.files import (
    FOUR_CLIENTS,
    LENGTHS,
    MODEL,
    latencies,
    lines,
    said,
    vllm,
    vllm_arrays,
    without,
)


def test_a_summary(folder):
    run = folder.one(vllm())
    assert (run.workload, run.lacks, run.keys) == (FOUR_CLIENTS, (), {"model": MODEL})
    assert (latencies(run), run.duration_s, run.fault) == ((100, 10, None), 27.5, None)
    assert said(run, "only the mean of input_tokens and output_tokens")


def test_the_peak_is_not_the_concurrency(folder):
    run = folder.one(vllm(max_concurrent_requests=12))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)


@pytest.mark.parametrize("burstiness", [0.5, math.inf])
def test_the_offered_rate_is_replayed_not_the_achieved(folder, burstiness):
    run = folder.one(vllm(request_rate=16, burstiness=burstiness, max_concurrency=None))
    assert run.workload == {"rate": 16, "burstiness": burstiness, "requests": 100, **LENGTHS}


def test_no_rate_and_no_cap_is_one_burst(folder):
    burst = vllm(duration=1.2, max_concurrency=None)
    run = folder.one(burst)
    assert (run.workload["concurrency"], run.workload["requests"], run.fault) == (100, 100, None)
    assert "paced them" in folder.one(burst | {"max_concurrent_requests": 7}).fault


def test_of_a_rate_and_a_cap_the_one_that_bound_is_kept(folder):
    capped = folder.one(vllm(request_rate=10))
    assert capped.workload == FOUR_CLIENTS
    assert said(capped, "wants 11.0 requests in flight, so the cap of 4 bound")
    free = folder.one(vllm(request_rate=2, duration=51))
    assert free.workload == {"rate": 2, "requests": 100, **LENGTHS}
    assert said(free, "wants 2.2 requests in flight, so the cap of 4 is left out")


def test_a_load_that_is_not_recorded_is_asked_for(folder):
    run = folder.one(without(vllm(), "request_rate", "max_concurrency"))
    assert (run.lacks, run.fault) == (("concurrency",), None)


def test_arrays_are_in_seconds_and_their_gaps_are_of_chunks(folder):
    run = folder.one(without(vllm(), "mean_ttft_ms", "mean_tpot_ms") | vllm_arrays())
    assert latencies(run) == pytest.approx((100, 10, 1100))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ([*range(451, 551)], {"min": 451, "max": 550}),
        ([400] * 80 + [900] * 20, {"mean": 500, "sd": 200}),
        ([499] + [500] * 99, 500),
    ],
)
def test_arrays_give_the_spread(folder, lengths, expected):
    run = folder.one(vllm(**vllm_arrays() | {"input_lens": lengths}))
    assert (run.workload["input_tokens"], run.fault) == (expected, None)


@pytest.mark.parametrize("error", ["Bad Request", ""])
def test_a_file_of_2024_counts_its_failures_and_leaves_them_out(folder, error):
    failure = {"input_lens": 9000, "output_lens": 0, "ttfts": 0.0, "itls": [], "errors": error}
    arrays = {key: [*values, failure[key]] for key, values in vllm_arrays().items()}
    old = without(vllm(request_rate=3.75), "failed", "burstiness", "max_concurrency")
    run = folder.one(old | arrays | {"num_prompts": 101})
    assert (run.completed, run.failed, run.fault) == (100, 1, None)
    assert run.workload == {"rate": 3.75, "requests": 101, **LENGTHS}
    assert latencies(run) == pytest.approx((100, 10, 1100))


@pytest.mark.parametrize(("empty", "is_fitted"), [(2, True), (38, False)])
def test_empty_answers_do_not_lower_the_mean_ttft(folder, empty, is_fitted):
    arrays, answered = vllm_arrays(), 100 - empty
    for key, nothing in (("output_lens", 0), ("ttfts", 0.0), ("itls", [])):
        arrays[key] = arrays[key][:answered] + [nothing] * empty
    totals = {"total_output_tokens": 101 * answered, "output_throughput": 101 * answered / 27.5}
    run = folder.one(vllm(mean_ttft_ms=answered, **totals, **arrays))
    assert run.ttft_ms == pytest.approx(100)
    assert said(run, f"{empty} of its 100 completed requests gave no token")
    assert (run.fault is None) == is_fitted


def test_a_run_in_which_all_failed(folder):
    run = folder.one(vllm(completed=0, failed=100, mean_ttft_ms=0.0, mean_tpot_ms=0.0))
    assert run.fault == "No request completed: all 100 failed."


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (vllm_arrays() | {"ttfts": [0.1] * 10}, "differ in length"),
        (vllm_arrays() | {"ttfts": [100.0] * 100}, "TTFT is 100.0 in the summary, but 100,000.0"),
        ({"spec_decode_acceptance_rate": 70.0}, "speculative decoding"),
        ({"ramp_up_strategy": "cubic"}, "ramp of an unknown shape"),
        ({"ramp_up_strategy": "linear", "ramp_up_start_rps": 1, "ramp_up_end_rps": 9}, "its cap"),
    ],
)
def test_faults(folder, changes, words):
    assert words in folder.one(vllm(**changes)).fault


@pytest.mark.parametrize(("kind", "middle"), [("linear", 5), ("exponential", 3)])
def test_a_ramp_becomes_stages(folder, kind, middle):
    ramp = {"ramp_up_strategy": kind, "ramp_up_start_rps": 1, "ramp_up_end_rps": 9}
    run = folder.one(vllm(completed=11, max_concurrency=None, **ramp))
    stages = run.workload["stages"]
    assert [stage["rate"] for stage in stages[::5]] == pytest.approx([1, middle, 9])
    assert sum(stage["rate"] * stage["duration_s"] for stage in stages) == pytest.approx(11)
    assert ("requests" in run.workload, run.fault) == (False, None)


def test_appended_runs_are_named_by_line(folder):
    first, second = folder.all(lines([vllm(), vllm(max_concurrency=8, duration=13.75)]))
    assert (first.workload["concurrency"], second.workload["concurrency"]) == (4, 8)
    assert second.name.endswith("result.json, line 2")
