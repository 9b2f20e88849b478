"""The rates that a range stands for, and the questions that are refused."""

from itertools import pairwise

import pytest
from hypothesis import given, strategies as st

import dryserve
from dryserve.cli.values import rates_of
from dryserve.planning.break_even.rates import GRAIN, between, grid_of
from dryserve.planning.break_even.traffic import Traffic, with_a_rate
from dryserve.planning.brief import brief_of
from dryserve.scenario.rate_range import RateRange

from planning.cases import ONE_GPU, question

LENGTHS = {"input_tokens": 256, "output_tokens": 4}


@pytest.mark.parametrize(
    ("rates", "grid"),
    [
        (RateRange(min=0.3, max=40), [0.3, 0.5, 1, 2, 5, 10, 20, 40]),
        (RateRange(min=1, max=1000, points=4), [1, 10, 100, 1000]),
        (RateRange(min=1, max=2), [1, 1.19, 1.41, 1.68, 2]),
        ([20, 1, 5], [1, 5, 20]),
    ],
)
def test_the_grid(rates, grid):
    assert grid_of(rates) == grid


@given(st.floats(0.001, 1000), st.floats(1.0001, 100))
def test_fine_rates_are_within_the_grain_of_each_other(low, times):
    rates = between(low, low * times)
    assert (rates[0], rates[-1]) == (low, low * times)
    assert all(a < b <= a * (1 + GRAIN) for a, b in pairwise(rates))


def test_the_flag_takes_a_range_or_a_list():
    assert rates_of("search.rates", "0.01..50") == {"min": 0.01, "max": 50}
    assert rates_of("search.rates", "1..3") == {"min": 1, "max": 3}
    assert rates_of("search.rates", "0.5,20") == [0.5, 20]
    for text in ("1..", "1..5,9", "0.1...5", ""):
        with pytest.raises(dryserve.InputError, match="Give a range or a list"):
            rates_of("search.rates", text)


@pytest.mark.parametrize(
    ("rates", "workload", "message"),
    [
        ({"min": 5, "max": 5}, {}, r"min \(5\) must be below max"),
        ({"min": 5}, {}, r"search.rates.max is missing"),
        ({"min": 0, "max": 5}, {}, r"search.rates.min is 0"),
        ({"min": 1e-6, "max": 5}, {}, r"the least is 0.0001"),
        ({"min": 1, "max": 1.02, "points": 9}, {}, r"9 points of three digits do not fit"),
        ([1, 2, 1], {}, r"lists 1 twice"),
        (["1-5", 9], {}, r"search.rates.0 is '1-5'; it must be a number"),
        ([3], {}, r"set workload.rate"),
        (3, {}, r"search.rates is 3"),
        ([1, 2], {"concurrency": 8}, r"search.rates and workload.concurrency conflict"),
        (
            [0.1, 2],
            {"stages": [{"rate": 4, "duration_s": 200}]},
            r"about 20 requests, too few to judge. Start from 0.5,",
        ),
        (  # 100 requests in 300 s are 0.3333 a second.
            [0.333, 2],
            {"stages": [{"rate": 4, "duration_s": 300}]},
            r"about 99 requests, too few to judge. Start from 0.334,",
        ),
    ],
)
def test_refusals(rates, workload, message):
    with pytest.raises(dryserve.InputError, match=message):
        dryserve.plan(question(LENGTHS | workload, search=ONE_GPU | {"rates": rates}), processes=1)


def traffic_of(workload):
    return Traffic(brief_of(with_a_rate(question(workload, search={"rates": [1, 8]}))).base)


def test_a_workload_with_no_load_is_planned_at_the_highest_rate():
    assert traffic_of(LENGTHS).given_rate == 8


def test_streams_keep_their_mix():
    streams = traffic_of([LENGTHS | {"rate": 3}, LENGTHS | {"rate": 1}]).at(8)["workload"]
    assert [stream["rate"] for stream in streams] == [6, 2]


def test_stages_are_scaled_to_that_mean_and_keep_their_times():
    stages = [{"rate": 1, "duration_s": 300}, {"rate": 5, "duration_s": 100}]
    assert traffic_of(LENGTHS | {"stages": stages}).at(8)["workload"]["stages"] == [
        {"rate": 4, "duration_s": 300},
        {"rate": 20, "duration_s": 100},
    ]


def test_a_spike_adds_to_the_requests_that_are_paid_for():
    spike = {"start_s": 0, "duration_s": 100, "factor": 3}
    traffic = traffic_of(LENGTHS | {"duration_s": 400, "spikes": [spike]})
    assert traffic.requests_per_s(2, None) == pytest.approx(2 * (3 * 100 + 300) / 400)


def test_a_trace_is_replayed_at_that_mean(tmp_path):
    path = tmp_path / "trace.csv"
    rows = "".join(f"{n / 2},100,4\n" for n in range(201))
    path.write_text(f"arrival_s,input_tokens,output_tokens\n{rows}")
    assert traffic_of({"trace": str(path)}).at(8)["workload"]["rate_scale"] == pytest.approx(4)
