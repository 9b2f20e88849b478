import math
from itertools import accumulate

import pytest
from calibration.formats.files import (
    FOUR_CLIENTS,
    LENGTHS,
    MODEL,
    aiperf,
    aiperf_2025,
    aiperf_request,
    aiperf_requests,
    latencies,
    lines,
    metric,
    said,
)

CLOSED = {"type": "concurrency", "concurrency": 4}


@pytest.mark.parametrize(
    "summary", [aiperf(), aiperf_2025({"concurrency": 4, "request_rate_mode": "concurrency_burst"})]
)
def test_a_summary(folder, summary):
    run = folder.one(summary)
    assert latencies(run) == (100, 10, 1100)  # Not `inter_chunk_latency`.
    assert (run.workload, run.keys, run.fault) == (FOUR_CLIENTS, {"model": MODEL}, None)
    assert (run.completed, run.failed, run.duration_s) == (100, 0, 27.5)


def test_each_metric_has_its_own_unit(folder):
    times = {"request_latency": metric(1.1, "sec"), "time_to_first_token": metric(1e8, "ns")}
    assert latencies(folder.one(aiperf(**times))) == pytest.approx((100, 10, 1100))
    message = folder.refusal(aiperf(request_latency=metric(1, "jiffies")))
    assert "request_latency has the unit 'jiffies'" in message


@pytest.mark.parametrize(
    ("summary", "arrivals"),
    [
        (aiperf({"type": "poisson", "rate": 3}), {"rate": 3}),
        (aiperf({"type": "gamma", "rate": 3, "smoothness": 2}), {"rate": 3, "burstiness": 2}),
        (aiperf({"type": "constant", "rate": 9, "concurrency": 4}), {"concurrency": 4}),
        (aiperf_2025({"request_rate": 3}), {"rate": 3}),
        (
            aiperf_2025({"request_rate": 3, "arrival_pattern": "constant"}),
            {"rate": 3, "burstiness": math.inf},
        ),
    ],
)
def test_arrivals(folder, summary, arrivals):
    run = folder.one(summary)
    assert (run.workload, run.fault) == (arrivals | {"requests": 100, **LENGTHS}, None)


def test_prefixes_and_the_pool_of_prompts(folder):
    prefixes = {"pool_size": 5, "length": 200}
    sharing = {"prefix": {"tokens": 200, "groups": 5}, "distinct_prompts": 20}
    for summary in (
        aiperf(dataset={"entries": 20, "prefix_prompts": prefixes}),
        aiperf_2025(CLOSED, conversation={"num": 20}, prompt={"prefix_prompt": prefixes}),
    ):
        assert folder.one(summary).workload == FOUR_CLIENTS | sharing
    system = aiperf(dataset={"prefix_prompts": {"shared_system_length": 50}})
    assert folder.one(system).workload["prefix"] == {"tokens": 50, "groups": 1}


def test_by_default_it_has_a_hundred_prompts(folder):
    summary = aiperf_2025(CLOSED) | {"request_count": metric(110.0, "requests")}
    assert folder.one(summary).workload["distinct_prompts"] == 100


def test_the_servers_counts_come_before_the_clients(folder):
    usage = {"usage_prompt_tokens": metric(530, ""), "usage_completion_tokens": metric(201, "")}
    run = folder.one(aiperf(**usage))
    assert (run.input_tokens, run.output_tokens, run.tpot_ms, run.fault) == (530, 201, 5, None)


@pytest.mark.parametrize(("names", "device"), [(["L4", "L4"], "L4"), (["L4", "T4"], None)])
def test_telemetry_names_the_device_if_there_is_one_kind(folder, names, device):
    gpus = {f"gpu_{n}": {"gpu_name": name} for n, name in enumerate(names)}
    run = folder.one(aiperf(telemetry_data={"endpoints": {"node": {"gpus": gpus}}}))
    assert run.keys.get("deployment.device") == device


def test_a_summary_with_no_config_lacks_its_load(folder):
    run = folder.one(aiperf(input_config=None))
    assert (run.lacks, run.fault) == (("concurrency",), None)


@pytest.mark.parametrize(
    ("summary", "words"),
    [
        (aiperf(time_to_first_token=None, inter_token_latency=None), "not streamed"),
        (aiperf(request_count=None, error_request_count=metric(9.0, "")), "all 9 failed"),
        (aiperf(is_complete=False), "incomplete"),
        (aiperf({"type": "fixed_schedule"}), "'fixed_schedule'"),
        (aiperf(CLOSED | {"concurrency_ramp": {"duration": 9}}), "a load that changed"),
        (aiperf_2025(CLOSED | {"request_cancellation_rate": 10}), "cancelled"),
        (aiperf(dataset={"turns": {"mean": 3}}), "several turns"),
        (aiperf_2025(CLOSED, image={"width": {"mean": 64}}), "images"),
        (aiperf(input_config={"phases": [CLOSED, CLOSED]}), "pools 2 measured phases"),
    ],
)
def test_faults(folder, summary, words):
    assert words in folder.one(summary).fault


def test_requests_leave_out_the_warm_up_and_show_a_closed_loop(folder):
    warm_up = aiperf_request(0, -60, benchmark_phase="warmup")
    run = folder.one(lines([warm_up, *aiperf_requests()]))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)
    assert (*latencies(run), run.duration_s) == pytest.approx((100, 10, 1100, 27.5))
    assert said(run, "inferred")


@pytest.mark.parametrize(("gaps_s", "burstiness"), [((0.2, 0.2), math.inf), ((0.1, 0.3), 4)])
def test_requests_show_a_rate(folder, gaps_s, burstiness):
    starts = accumulate(gaps_s * 50, initial=0)
    run = folder.one(lines(aiperf_request(n, start) for n, start in enumerate(starts)))
    assert (run.workload["rate"], run.workload["burstiness"]) == pytest.approx((5, burstiness))


def test_a_phase_that_is_not_known_is_not_taken_for_a_warm_up(folder):
    requests = [*aiperf_requests(4), aiperf_request(4, 1.1, benchmark_phase="cooldown")]
    assert "line 5: Invalid enum value 'cooldown'" in folder.refusal(lines(requests))


def test_a_failed_request_is_counted_and_not_timed(folder):
    requests = aiperf_requests()
    requests[7] |= {"metrics": {}, "error": {"code": 500}}
    run = folder.one(lines(requests))
    assert (run.completed, run.failed, run.ttft_ms, run.fault) == (99, 1, 100, None)


def test_requests_take_their_load_from_the_summary_beside_them(folder):
    folder.write(aiperf(dataset={"entries": 20}), "profile_export_aiperf.json")
    run = folder.one(lines(aiperf_requests()), "profile_export.jsonl")
    assert (run.workload["distinct_prompts"], run.keys, run.fault) == (20, {"model": MODEL}, None)
    partial = folder.one(lines(aiperf_requests(12)), "profile_export.jsonl")
    assert partial.fault == (
        "It has 12 requests, but the profile_export_aiperf.json beside it has 100."
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lines(aiperf_requests()[40:]), "60 of at least 100"),
        (lines(aiperf_requests())[:-30], "line 100 is damaged or cut short"),
        (lines(aiperf_requests() * 2), "more than one run"),
        (lines([aiperf_request(0, 0, benchmark_phase="warmup")]), "No request completed"),
    ],
    ids=["tail", "cut", "twice", "warm-up"],
)
def test_requests_that_are_not_one_whole_run(folder, text, words):
    assert words in folder.one(text).fault
