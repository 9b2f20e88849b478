import json

import pytest
from msgspec.structs import replace

import dryserve
from dryserve.planning import judge
from dryserve.planning.loads import heavier
from dryserve.planning.run_length import with_at_least, with_just
from dryserve.planning.trial import run_trial
from dryserve.scenario.load import load, written

from planning.cases import SLO, holds, rerun
from support import command, drawn, scenario

SHORT = {"input_tokens": 512, "output_tokens": 16}


def capacity(workload, slo=SLO, **keys):
    return dryserve.capacity(scenario(workload, slo=slo, **keys), processes=1)


def service_s():
    """Of one request alone."""
    return rerun(scenario(SHORT | {"rate": 1, "requests": 1}, max_num_seqs=1)).e2e_ms.mean / 1000


@pytest.mark.slow
def test_with_no_slo_it_is_just_under_what_one_slot_can_serve():
    found = capacity(SHORT, None, max_num_seqs=1)
    assert 0.93 < found.rate * service_s() < 1.06  # The front end's part overlaps.
    assert (found.limit, found.bottleneck) == ("overload", "batch-limit")
    assert holds(found.scenario, workload__requests=60_000, seed=1)


def test_a_mean_wait_binds_where_queueing_theory_says():
    # M/D/1 waits rho / (2 (1 - rho)) services on average, so half of one at half load.
    alone_s = service_s()
    found = capacity(SHORT, {"e2e_mean_ms": 1500 * alone_s}, max_num_seqs=1)
    assert found.rate * alone_s == pytest.approx(0.5, rel=0.08)
    assert found.limit == "e2e_mean_ms"
    assert found.result == dryserve.simulate(found.scenario)
    assert [point.why_not is None for point in found.curve] == [
        point.rate <= found.rate for point in found.curve
    ]


def test_the_rate_that_is_given_does_not_move_the_answer():
    rates = [capacity(SHORT | {"rate": rate}).rate for rate in (0.001, 5000)]
    assert rates[0] == pytest.approx(rates[1], rel=0.03)


def test_a_trace_gets_a_scale_factor(tmp_path):
    requests, _ = drawn({"rate": 2, "requests": 1500, "burstiness": 0.5})
    lines = [f"{request.arrival_us / 1e6},512,16" for request in requests]
    (tmp_path / "t.csv").write_text("\n".join(["arrival_s,input_tokens,output_tokens", *lines]))
    found = capacity({"trace": str(tmp_path / "t.csv")})
    assert found.scenario["workload"]["rate_scale"] == found.scale > 1
    assert found.rate == pytest.approx(found.scale * 1499 / (requests[-1].arrival_us / 1e6))
    assert found.result == dryserve.simulate(found.scenario)
    assert not holds(found.scenario, workload__rate_scale=1.1 * found.scale)


def test_a_trace_too_short_to_overload_says_so(tmp_path):
    (tmp_path / "t.csv").write_text("arrival_s,input_tokens,output_tokens\n0,9,9\n1,9,9\n2,9,9\n")
    found = capacity({"trace": str(tmp_path / "t.csv")})
    assert found.limit is None
    assert "too short" in found.why


def test_a_trace_of_lengths_alone_needs_no_rate(tmp_path):
    (tmp_path / "t.csv").write_text("input_tokens,output_tokens\n" + "512,16\n" * 3000)
    found = capacity({"trace": str(tmp_path / "t.csv")})
    assert found.rate == pytest.approx(capacity(SHORT).rate, rel=0.08)


def test_a_closed_loop_gets_a_number_of_clients():
    found = capacity(SHORT | {"concurrency": 2}, {"e2e_p50_ms": 400})
    assert found.scenario["workload"]["concurrency"] == found.concurrency
    assert not holds(found.scenario, workload__concurrency=round(1.06 * found.concurrency) + 1)
    # Little's law.
    assert found.rate == pytest.approx(
        1000 * found.concurrency / found.result.e2e_ms.mean, rel=0.02
    )
    with pytest.raises(dryserve.InputError, match="slo is missing"):
        capacity({"concurrency": 2}, None)


@pytest.mark.slow
def test_streams_keep_their_mix_and_the_strictest_binds():
    strict = SHORT | {"name": "chat", "rate": 1, "slo": {"ttft_p90_ms": 60}}
    found = capacity([strict, SHORT | {"name": "batch", "rate": 3}], {"e2e_p90_ms": 60_000})
    chat, batch = (stream["rate"] for stream in found.scenario["workload"])
    assert (chat, batch) == pytest.approx((found.rate / 4, 3 * found.rate / 4))
    assert "P90 TTFT of chat" in found.why


def test_when_no_load_holds_it_says_what_is_reached_and_exits_with_1(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(scenario(SHORT, slo={"ttft_p50_ms": 1})))
    done = command("capacity", tmp_path / "s.json", "--json", "--processes", 1)
    found = json.loads(done.stdout)
    assert (done.returncode, found["rate"], found["result"]) == (1, 0, None)
    assert found["limit"] == "ttft_p50_ms"
    assert found["targets"][0]["reached_ms"] > 1000 * 2 * 7.5e9 * 512 / 989.5e12


def workload_of(change, workload, *args):
    return written(change(load(scenario(workload, slo=SLO)), *args))["workload"]


def test_steady_traffic_is_lengthened_and_shaped_traffic_is_not():
    assert workload_of(with_at_least, {"rate": 5, "duration_s": 10}, 900) == {
        "rate": 5,
        "requests": 900,
    }
    assert workload_of(with_at_least, {"rate": 5, "duration_s": 600}, 900)["requests"] == 3000
    assert workload_of(with_just, {"rate": 5, "duration_s": 600}, 900)["requests"] == 900
    assert workload_of(with_at_least, [{"rate": 1, "requests": 5}, {"rate": 2}], 900) == [
        {"rate": 1, "duration_s": 300},
        {"rate": 2, "duration_s": 300},
    ]
    staged = {"stages": [{"rate": 2, "duration_s": 5}]}
    assert workload_of(with_at_least, staged, 900) == staged
    assert workload_of(heavier, staged, 1.5) == {"stages": [{"rate": 3, "duration_s": 5}]}


@pytest.mark.parametrize("has_gap", [False, True])
def test_lighter_loads_that_fail_are_owned_up_to(monkeypatch, has_gap):
    """One request at a time serves 1 / service_s, and the curve starts at 0.3 of that."""
    lightest = 0.35 / service_s()

    def gapped(base, stops_early, job):
        trial = run_trial(base, stops_early, job)
        fails = has_gap and job[0]["workload"]["rate"] < lightest
        return replace(trial, limit="overload", why_not="it is overloaded") if fails else trial

    monkeypatch.setattr(judge, "run_trial", gapped)
    monkeypatch.setattr("dryserve.planning.capacity._PRECISE_TOKENS", 32_000)
    assert ("Some lighter loads fail" in capacity(SHORT, None, max_num_seqs=1).why) == has_gap


@pytest.mark.parametrize("times", [1, 2])
def test_dear_runs_are_not_repeated_or_lengthened_twice(monkeypatch, times):
    """2,000 requests of 16 tokens are 32,000, and a backlog needs four times as many to show."""
    runs = []

    def noted(base, stops_early, job):
        keys, draw = job
        requests = keys["workload"]["requests"] * draw.length
        runs.append((requests, keys["workload"]["rate"], draw.seed_offset, stops_early))
        return run_trial(base, stops_early, job)

    monkeypatch.setattr(judge, "run_trial", noted)
    monkeypatch.setattr("dryserve.planning.capacity._PRECISE_TOKENS", times * 32_000)
    capacity(SHORT, None, max_num_seqs=1)
    assert max(runs)[0] == 4 * 2000
    assert times > 1 or len(set(runs)) == len(runs)
