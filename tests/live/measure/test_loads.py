"""Every kind of workload reaches the server as `simulate` would draw it."""

import asyncio
import time

import pytest
from live.measure.mock_server import ANSWER, MODEL, error, serving

import dryserve
from dryserve.live.measure.doubts import lag_warnings
from dryserve.live.measure.record import Record
from dryserve.results.latency import Measures
from dryserve.results.pressure import overloaded_as_clients_see
from dryserve.workload.request import Request

from support import LLAMA_8B, drawn, simulate

LENGTHS = {"input_tokens": {"min": 20, "max": 90}, "output_tokens": ANSWER}


def test_a_result_has_the_keys_of_a_simulation():
    with serving() as mock:
        result = mock.measure({"concurrency": 2, "requests": 6})
    simulated = simulate().to_dict()
    assert list(result) == [*simulated, "measured"]
    for key in ("kv", "cost", "energy", "utilisation", "slo", "trust", "ttft_ms", "throughput"):
        assert result[key].keys() >= simulated[key].keys(), key
    assert result["streams"]["default"].keys() == simulated["streams"]["default"].keys()
    assert result["requests"] == {"arrived": 6, "completed": 6, "rejected": 0, "unfinished": 0}
    assert result["tokens"] == {"input": 6 * 40, "output": 6 * ANSWER}
    assert result["throughput"]["requests_per_s"] == pytest.approx(6 / result["duration_s"])
    assert (result["bottleneck"], result["engine"], result["cost"]["usd_per_hour"]) == (None,) * 3
    assert result["trust"]["level"] == "measured"
    assert result["measured"]["served_model"] == MODEL
    workload = {"concurrency": 2, "requests": 6, "input_tokens": 40, "output_tokens": ANSWER}
    assert result["measured"]["scenario"] == {"seed": 0, "workload": workload}


def test_latencies_are_no_shorter_than_the_servers_waits():
    with serving(first_s=0.08, gap_s=0.02) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2}, prompts="chat")
    ttft, tpot, itl, e2e = (result[f"{m}_ms"]["mean"] for m in ("ttft", "tpot", "itl", "e2e"))
    assert ttft >= 80  # The chunk with only a role came at once.
    assert e2e >= 80 + 4 * 20
    assert tpot == pytest.approx((e2e - ttft) / 4)
    assert itl == pytest.approx(tpot)


def test_chunks_of_several_tokens_count_in_tpot_but_not_in_itl():
    with serving(tokens_a_chunk=2, gap_s=0.02) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2})
    assert result["tokens"]["output"] == 2 * 5
    # Three chunks have two gaps, and five tokens four.
    assert result["itl_ms"]["mean"] == pytest.approx(2 * result["tpot_ms"]["mean"])
    assert any("1.7 tokens" in note for note in result["assumptions"])


def test_a_closed_loop_keeps_its_clients_busy_and_no_more():
    together = asyncio.Barrier(120)  # More than an HTTP client's usual limit of 100.

    async def wait_for_all(request, number):
        await together.wait()

    with serving(fault=wait_for_all) as mock:
        result = mock.measure({"concurrency": 120, "requests": 240, "timeout_s": 20})
    assert (mock.most_open, result["requests"]["completed"]) == (120, 240)
    assert result["overloaded"] is False


@pytest.mark.parametrize(
    "load",
    [
        {"rate": 100, "requests": 20, "burstiness": 0.5},
        {"rate": 50, "duration_s": 0.3, "burstiness": float("inf")},
        {"stages": [{"rate": 100, "duration_s": 0.1}, {"rate": 30, "duration_s": 0.2}]},
    ],
)
def test_an_open_loop_sends_the_simulated_requests_and_none_early(load):
    with serving() as mock:
        result = mock.measure(load | LENGTHS, {"seed": 7})
    expected, _ = drawn(load | LENGTHS, seed=7)
    assert sorted(map(len, mock.of_load(mock.prompts))) == sorted(r.input_tokens for r in expected)
    # The first request's own lag shortens the span, so that much is allowed for.
    assert result["duration_s"] > (expected[-1].arrival_us - expected[0].arrival_us) / 2e6
    keys = result["measured"]["scenario"] | {"model": LLAMA_8B, "deployment": {"device": "L40S"}}
    assert dryserve.simulate(keys).to_dict()["tokens"] == result["tokens"]


def test_an_open_loop_does_not_wait_for_answers():
    together = asyncio.Barrier(30)

    async def wait_for_all(request, number):
        await together.wait()

    with serving(fault=wait_for_all) as mock:
        result = mock.measure({"rate": 300, "requests": 30, "timeout_s": 20})
    assert result["requests"]["completed"] == 30
    assert result["overloaded"] is True


def test_clients_see_overload_only_if_service_is_slower_than_arrivals():
    def queue(service_us):
        requests = [Request(1, 1) for _ in range(100)]
        for index, request in enumerate(requests):
            request.arrival_us = 1000 * index
            request.first_token_us = max(1000 * index + service_us, (index + 1) * service_us)
            request.end_us = request.first_token_us
        return requests

    assert not overloaded_as_clients_see(queue(900))
    assert overloaded_as_clients_see(queue(2000))


def test_a_trace_is_replayed_and_recorded_by_its_whole_path(tmp_path, monkeypatch):
    rows = [f"{0.05 * n},{30 + n},{ANSWER}" for n in range(4)]
    (tmp_path / "t.csv").write_text("\n".join(["arrival_s,input_tokens,output_tokens", *rows]))
    monkeypatch.chdir(tmp_path)
    with serving() as mock:
        result = mock.measure({"trace": "t.csv"})
    assert sorted(map(len, mock.of_load(mock.prompts))) == [30, 31, 32, 33]
    assert result["measured"]["scenario"]["workload"] == {"trace": str(tmp_path / "t.csv")}


def test_tenants_have_their_own_figures_and_targets():
    tenants = [
        {"name": "a", "concurrency": 1, "requests": 2, "priority": 3, "slo": {"e2e_p99_ms": 1e6}},
        {"name": "b", "rate": 100, "requests": 3, "slo": {"ttft_p50_ms": 1}},
    ]
    with serving(first_s=0.005) as mock:
        result = mock.measure(tenants)
    seen = {n: (s["requests"]["completed"], s["slo"]["met"]) for n, s in result["streams"].items()}
    assert seen == {"a": (2, True), "b": (3, False)}
    assert not any("priority" in body for body in mock.bodies)
    assert any("Priorities are not sent" in warning for warning in result["warnings"])

    deployment = {"engine": {"scheduling_policy": "priority"}}
    with serving() as mock:
        result = mock.measure(tenants, {"deployment": deployment})
    assert sorted(body["priority"] for body in mock.of_load(mock.bodies)) == [-3, -3, 0, 0, 0]
    assert result["measured"]["scenario"]["deployment"] == deployment


def test_a_client_that_is_turned_away_waits_a_second():
    times_s = []

    async def shed_first(request, number):
        times_s.append(time.monotonic())
        return None if number else error(429)

    with serving(fault=shed_first) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2})
    assert result["rejections"] == {"http-429": 1}
    assert times_s[1] - times_s[0] >= 1


def test_a_stalled_client_says_so(monkeypatch):
    complete = Record.complete

    def slowly(self, request, *rest):
        if request.output_tokens == ANSWER and request.id == 0:
            time.sleep(0.8)
        complete(self, request, *rest)

    monkeypatch.setattr(Record, "complete", slowly)
    with serving() as mock:
        result = mock.measure({"rate": 20, "requests": 12, "burstiness": float("inf")})
    assert result["measured"]["client_fell_behind"] is True
    lags = [warning for warning in result["warnings"] if "fell behind" in warning]
    assert ["sent requests" in lags[0], "read tokens" in lags[1]] == [True, True]


@pytest.mark.parametrize(
    ("lags", "is_behind"),
    [
        ({"open_lags_us": [0] * 90 + [90_000] * 10}, False),
        ({"open_lags_us": [0] * 90 + [110_000] * 10}, True),
        ({"closed_lags_us": [0] * 90 + [900_000] * 10}, False),
        ({"closed_lags_us": [110_000] * 100}, True),
        ({"read_lag_us": 9_000}, False),
        ({"read_lag_us": 11_000}, True),
    ],
)
def test_a_lag_matters_from_a_twentieth_of_the_latency(lags, is_behind):
    request = Request(1, 2)
    request.first_token_us, request.end_us, request.served_tokens = 200_000, 2_000_000, 2
    assert len(lag_warnings(Record([request], **lags), Measures([request], []))) == is_behind
