"""A range of rates against a plan at each, and against `simulate`."""

import json
from itertools import pairwise

import pytest

import dryserve

from planning.cases import holds, question, rerun

LENGTHS = {"input_tokens": 1024, "output_tokens": 4}
SLO = {"ttft_p90_ms": 800}
SEARCH = {"devices": ["L4", "L40S", "H100-SXM"], "tp": [1], "pp": [1], "routing": ["round-robin"]}
SEARCH |= {"max_num_batched_tokens": [2048], "max_num_seqs": [64]}
RATES = [0.1, 4, 14]


def ranged(workload=LENGTHS, slo=SLO, processes=1, keys=(), **search):
    asked = question(workload, slo, SEARCH | {"rates": RATES} | search, **dict(keys))
    return dryserve.plan(asked, processes=processes)


@pytest.fixture(scope="module")
def plan():
    return ranged()


def points(plan):
    return [point for curve in plan.break_even.curves for point in curve.points]


@pytest.mark.parametrize("rate", RATES)
def test_each_device_costs_what_a_plan_at_that_rate_finds(plan, rate):
    alone = dryserve.plan(question(LENGTHS | {"rate": rate}, SLO, SEARCH), processes=1)
    assert alone.break_even is None
    (cheapest,) = (point for point in plan.break_even.cheapest if point.rate == rate)
    assert cheapest.label == alone.best.label
    found = {point.device: point.usd_per_hour for point in points(plan) if point.rate == rate}
    for candidate in alone.candidates:
        assert found[candidate.device] == candidate.usd_per_hour


def test_every_point_holds_on_seeds_that_it_never_saw(plan):
    assert len(points(plan)) == 9
    for point in points(plan):
        assert point.scenario["workload"]["rate"] == point.rate
        assert 7 not in point.seeds
        assert holds(point.scenario, seed=7)


def test_the_cost_of_tokens_is_the_bill_over_the_tokens(plan):
    for point in points(plan):
        millions = point.rate * 4 * 3600 / 1e6
        assert point.usd_per_million_tokens == pytest.approx(point.usd_per_hour / millions)


def test_the_old_winner_holds_just_below_a_change_and_fails_beyond_it(plan):
    (change,) = plan.break_even.changes
    assert (change.from_device, change.to_device) == ("L4", "L40S")
    assert change.rate <= change.last_rate * (1 + plan.break_even.grain)
    (last,) = (point for point in plan.break_even.cheapest if point.rate == change.last_rate)
    assert holds(last.scenario, seed=7, workload__rate=0.9 * change.last_rate)
    assert not holds(last.scenario, seed=7, workload__rate=1.1 * change.rate)


def test_the_bill_never_falls_as_the_load_rises(plan):
    for own in (plan.break_even.cheapest, *(curve.points for curve in plan.break_even.curves)):
        assert all(a.rate < b.rate and a.usd_per_hour <= b.usd_per_hour for a, b in pairwise(own))


def test_a_winner_has_its_use_at_its_own_rate(plan):
    first = next(p for p in plan.break_even.cheapest if p.held_at_rate > 1.3 * p.rate)
    result = rerun(first.scenario)
    assert first.utilisation.busy == pytest.approx(result.utilisation.busy, rel=0.15)
    assert first.idle_share == pytest.approx(result.cost.idle_share, abs=0.02)


def test_with_no_rate_of_its_own_the_plan_is_for_the_highest(plan):
    assert plan.best.scenario["workload"]["rate"] == plan.break_even.planned_rate == 14
    assert json.loads(json.dumps(plan.to_dict()))["break_even"]["rates"] == RATES


def test_a_rate_of_its_own_is_planned_and_joins_the_range():
    own = ranged(LENGTHS | {"rate": 2}, devices=["L4"], rates=[1, 3])
    assert own.best.scenario["workload"]["rate"] == 2
    assert own.break_even.rates == [1, 2, 3]


def test_the_answer_does_not_depend_on_the_processes(plan):
    assert ranged(processes=2).break_even == plan.break_even


def test_where_nothing_holds_any_more():
    limited = ranged(devices=["L4"], max_replicas=1)
    (curve,), (change,) = limited.break_even.curves, limited.break_even.changes
    assert limited.best is None
    assert change.to_device is None
    assert [gap.rate for gap in curve.gaps] == [4, 14]
    assert "up to 1 replica" in curve.gaps[0].why


def test_a_device_that_is_too_slow_says_so_at_every_rate():
    answer = ranged(slo={"ttft_p90_ms": 100}, devices=["L4", "H100-SXM"], rates=[1, 2]).break_even
    assert [gap.why.startswith("Too slow") for gap in answer.curves[0].gaps] == [True, True]
    assert answer.changes == []


def test_electricity_can_make_an_owned_device_lose_while_it_still_holds():
    owned = {"purchase_usd": 1000, "usd_per_kwh": 4}
    pool = {"device": "H100-SXM", "owned": owned}
    answer = ranged(keys={"deployment": pool}, devices=["H100-SXM", "L40S"], rates=[0.1, 7])
    (change,) = answer.break_even.changes
    assert (change.from_device, change.to_device) == ("H100-SXM", "L40S")
    (last,) = (point for point in answer.break_even.cheapest if point.rate == change.last_rate)
    assert rerun(last.scenario).cost.usd_per_hour == pytest.approx(0.79, rel=0.06)
    assert answer.best.device == answer.break_even.cheapest[-1].device == "L40S"


def test_an_encoder_moves_from_a_cpu_to_a_gpu_and_pays_for_its_input():
    search = {"devices": ["Graviton4", "L4"], "rates": [1, 300]}
    asked = question({"input_tokens": 128}, {"e2e_p90_ms": 500}, search, model="BAAI/bge-large-en")
    answer = dryserve.plan(asked, processes=1).break_even
    first, last = answer.cheapest[0], answer.cheapest[-1]
    assert (first.device, first.gpus, last.device) == ("Graviton4", 0, "L4")
    assert [curve.kind for curve in answer.curves] == ["cpu", "gpu"]
    assert answer.tokens == "input"
    assert first.usd_per_million_tokens == pytest.approx(first.usd_per_hour / (128 * 3600e-6))
