"""The charts' arithmetic, against values worked by hand."""

import math

import pytest
from msgspec.structs import replace

from dryserve.planning.answers import Capacity, Load, Row, Score, Sweep, Tuning
from dryserve.report.html.cost_chart import cost_chart
from dryserve.report.html.distributions import curve, distribution_charts
from dryserve.report.html.frontier import Option, frontier, latencies
from dryserve.report.html.load_curve import load_charts
from dryserve.report.html.over_time import by_arrival
from dryserve.report.html.sweep_charts import metric_sections, scale
from dryserve.report.html.time_split import splits
from dryserve.report.html.tuning_sections import best_so_far
from dryserve.results.latency import Measures
from dryserve.results.slo import Target
from dryserve.workload.request import Request

from support import detailed, simulate


@pytest.fixture(scope="module")
def result():
    return simulate()


def served(gateway=0, waiting=0, prefill=1, decode=1, at=0):
    """Times are in ms."""
    request = Request(10, 2)
    request.served_tokens = 2
    request.arrival_us = at * 1000
    request.routed_us = request.arrival_us + gateway * 1000
    request.scheduled_us = request.routed_us + waiting * 1000
    request.first_token_us = request.scheduled_us + prefill * 1000
    request.end_us = request.first_token_us + decode * 1000
    return request


def ttft(reached_ms, limit_ms=100.0):
    return Target("ttft", "p99", limit_ms, reached_ms)


def points(chart, name):
    [trace] = [trace for trace in chart.figure["data"] if trace["name"] == name]
    return list(zip(trace["x"], trace["y"], strict=True))


def test_the_frontier_keeps_what_nothing_beats_on_both():
    pairs = [(30, 5), (10, 9), (20, 9), (30, 6), (40, 7), (50, 2), (math.inf, 1)]
    assert frontier(pairs) == [(10, 9), (30, 5), (50, 2)]


def test_several_targets_are_drawn_as_the_worst_share_of_a_limit(result):
    def option(ttft_ms, tpot_ms):
        return Option("", 1, result, [ttft(ttft_ms, 200), Target("tpot", "p99", 50, tpot_ms)], None)

    _, values, limit = latencies([option(100, 40), option(300, 10)])
    assert (values, limit) == ([80, 150], 100)


def test_overload_and_lucky_seeds_stay_off_the_frontier(result):
    options = [
        Option("best", 4, result, [ttft(80)], None),
        Option("fast", 8, result, [ttft(40)], None),
        Option("slow", 3, result, [ttft(150)], "too slow"),
        Option("lucky", 2, result, [ttft(90)], "too slow on another seed"),
        Option("swamped", 1.5, replace(result, overloaded=True), [ttft(250)], "overloaded"),
        Option("lossy", 1, result, [ttft(math.inf)], "lost requests"),
    ]
    chart = cost_chart("", "", options, options[0])
    assert points(chart, "Frontier") == [(40, 8), (80, 4), (150, 3)]
    assert points(chart, "Fails") == [(150, 3), (90, 2), (250, 1.5)]
    assert points(chart, "Cheapest") == [(80, 4)]
    assert points(chart, "Off the scale") == [(300, 1)]  # A fifth beyond the rest.


def test_time_is_split_for_the_middle_fifth_and_the_slowest_hundredth():
    requests = [served(2, waiting, 10, 1000 - 2 * waiting) for waiting in range(200)]
    refused = Request(10, 2)
    refused.reject("too-long", 5)
    typical, slowest = splits([*requests, refused], with_decode=False)
    assert typical == {"gateway": 2, "waiting": 99.5, "prefill": 10}  # The waits from 80 to 119.
    assert slowest == {"gateway": 2, "waiting": 198.5, "prefill": 10}
    # Those that waited least took longest in all.
    _, slowest = splits(requests, with_decode=True)
    assert slowest == {"gateway": 2, "waiting": 0.5, "prefill": 10, "decode": 999}


def test_a_real_requests_phases_add_up_to_its_latency():
    run = detailed()
    for split in splits(run.requests, with_decode=True):
        assert min(split.values()) >= 0
        assert sum(split.values()) == pytest.approx(run.result.e2e_ms.mean)


def test_a_distribution_has_the_percentiles_and_a_bounded_size():
    few = curve(Measures([served(prefill=ms) for ms in range(1, 102)], []), "ttft")
    many = curve(Measures([served(prefill=ms) for ms in range(1, 10_002)], []), "ttft")
    assert (few[0], few[50], few[99], many[99]) == (1, 51, 100, 9901)
    assert len(many) == len(few)


def test_a_limit_is_marked_at_its_percentile():
    charts = distribution_charts(detailed(slo={"itl_p90_ms": 25}))
    [chart] = [chart for chart in charts if chart.title.startswith("Gap")]
    corner = chart.figure["data"][-1]
    assert (corner["x"], corner["y"]) == ([1], [25])  # P90 is one nine.


def test_requests_are_grouped_into_equal_intervals():
    requests = [served(at=at) for at in [1000] * 60 + [2999] * 10 + [3000] * 4 + [4000]]
    interval_s, groups = by_arrival(requests)
    assert (interval_s, [len(group) for group in groups]) == (1, [60, 10, 5])


def test_overload_does_not_flatten_the_load_curve():
    loads = [
        Load(scale=rate / 5, rate=rate, targets=[ttft(ms)], latency_ms={}, why_not=why_not)
        for rate, ms, why_not in [(20, math.inf, "lost"), (5, 40, None), (12, 130, "slow")]
    ]
    unused = dict.fromkeys(("concurrency", "limit", "why", "bottleneck", "scenario", "result"))
    capacity = Capacity(rate=10, scale=2, curve=loads, targets=[], seeds=[], notes=[], **unused)
    [chart] = load_charts(capacity, is_planned=True)
    assert points(chart, "P99 TTFT") == [(5, 40), (12, 130), (20, 300)]
    assert points(chart, "Off the scale") == [(20, 300)]
    assert [shape["x0"] for shape in chart.figure["layout"]["shapes"]][1:] == [10, 5]


@pytest.mark.parametrize(
    ("values", "places"),
    [
        (["20", 5, 0.5], [20, 5, 0.5]),
        ([256, None, 64], [0, 1, 2]),
        ([1, math.inf], [0, 1]),
        ([{"min": 1}, "fcfs", {"min": 1}], [0, 1, 0]),
    ],
)
def test_a_key_lies_along_its_numbers_or_else_in_order(values, places):
    rows = [Row(values={"key": value}, result=None) for value in values]
    assert list(map(scale("key", rows).place, rows)) == places


def test_a_sweep_with_too_many_lines_takes_the_median_over_the_other_keys(result):
    rows = [
        Row(values={"a": a, "b": b}, result=result, targets=[ttft(a * b * b)])
        for a in range(1, 8)
        for b in range(1, 8)
    ]
    against_a, against_b = metric_sections(Sweep(keys=["a", "b"], rows=rows, points=49))
    assert against_a.charts[0].figure["data"][-1]["y"] == [16, 32, 48, 64, 80, 96, 112]
    assert against_b.charts[0].figure["data"][-1]["y"] == [4, 16, 36, 64, 100, 144, 196]


@pytest.mark.parametrize(
    ("maximise", "bests"), [(False, [None, 5, 5, 5, 3]), (True, [None, 5, 7, 7, 7])]
)
def test_a_trial_that_fails_is_never_the_best_so_far(maximise, bests):
    outcomes = [(1, "misses"), (5, None), (7, None), (9, "misses"), (3, None)]
    trials = [Score(values={}, mean=mean, by_seed=[], why_not=why) for mean, why in outcomes]
    tuning = Tuning(
        metric="m", maximise=maximise, ranges={}, trials=trials, tuning_seeds=[], held_out_seeds=[]
    )
    assert best_so_far(tuning) == bests
