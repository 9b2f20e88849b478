"""The search over rates against brute force, with a capacity for a judge and no simulation."""

import math
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from dryserve.planning import judge
from dryserve.planning.break_even.curves import TIMES_BEST, follow
from dryserve.planning.break_even.envelope import envelope
from dryserve.planning.break_even.evidence import Evidence
from dryserve.planning.break_even.points import changes_in
from dryserve.planning.break_even.prober import Field, Prober
from dryserve.planning.break_even.rates import GRAIN, between
from dryserve.planning.option import Option
from dryserve.planning.trial import Trial
from dryserve.planning.workers import Workers

GRID = [0.1, 0.5, 2, 10, 50]
MOST = 7  # Below the size at which a fleet's steps are no longer located.
TRAFFIC = SimpleNamespace(at=lambda rate: {"rate": rate})
# Each device's sizes of replica, as a price and the rate that one holds.
MARKETS = st.lists(
    st.lists(st.tuples(st.integers(10, 400), st.floats(0.05, 30)), min_size=1, max_size=3),
    min_size=1,
    max_size=4,
)
IN_ONE_PATCH = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)


@pytest.fixture(autouse=True)
def _by_capacity(monkeypatch):
    def run_trial(base, stops_early, job):
        keys, draw = job
        holds = base["rate"] <= keys["holds"] * keys["deployment.replicas"]
        return Trial(draw=draw, limit="" if holds else "overload", strain=0.5)

    monkeypatch.setattr(judge, "run_trial", run_trial)


def options_of(market):
    return [
        Option(device=str(n), hardware={"of": n, "usd": usd, "holds": rate}, usd_per_hour=usd)
        for n, sizes in enumerate(market)
        for usd, rate in sizes
    ]


def least_usd(options, rate):
    costs = (
        option.usd_per_hour * count
        for option in options
        for count in range(1, MOST + 1)
        if rate <= option.hardware["holds"] * count
    )
    return min(costs, default=math.inf)


def usd(held):
    return held.sized.usd_per_hour if held else math.inf


@IN_ONE_PATCH
@given(MARKETS)
def test_every_step_of_the_cheapest_is_found(market):
    options = options_of(market)
    winners = envelope(Field(TRAFFIC, 50, MOST, Workers(None)), options, GRID, Evidence())
    for rate in {rate for ends in pairwise(GRID) for rate in between(*ends)}:
        # So no step lies unseen between two settled rates.
        below, above = max(r for r in winners if r <= rate), min(r for r in winners if r >= rate)
        assert usd(winners[below]) == least_usd(options, rate) == usd(winners[above])
    assert all(c.rate <= c.last_rate * (1 + GRAIN) for c in changes_in(winners))


@IN_ONE_PATCH
@given(MARKETS)
def test_each_curve_is_the_devices_cheapest_until_it_is_too_dear(market):
    options, evidence = options_of(market), Evidence()
    field = Field(TRAFFIC, 50, MOST, Workers(None))
    winners = envelope(field, options, GRID, evidence)
    best_usd = {rate: usd(winners[rate]) for rate in GRID if winners[rate]}
    for device in map(str, range(len(market))):
        own = [option for option in options if option.device == device]
        follow(Prober(field, own, evidence), best_usd)
        for rate, best in best_usd.items():
            found, least = usd(evidence.settled(rate, device)), least_usd(own, rate)
            assert found == least or (found == math.inf and least > TIMES_BEST * best)


def test_a_winner_between_two_rates_of_the_grid_is_found():
    options = options_of([[(10, 3.0)], [(15, 4.0)]])
    winners = envelope(Field(TRAFFIC, 50, MOST, Workers(None)), options, [2, 5], Evidence())
    first, second = changes_in(winners)
    assert (first.from_device, first.to_device, second.to_device) == ("0", "1", "0")
    assert first.last_rate <= 3 < first.rate
    assert second.last_rate <= 4 < second.rate


@pytest.mark.parametrize(("is_named", "found"), [(False, math.inf), (True, 200)])
def test_a_dear_device_is_followed_only_if_it_was_named(is_named, found):
    options, evidence = options_of([[(100, 1.0)]]), Evidence()
    prober = Prober(Field(TRAFFIC, 50, MOST, Workers(None)), options, evidence)
    follow(prober, {1: 1.0, 2: 1.0}, is_named)
    assert [usd(evidence.settled(rate, "0")) for rate in (1, 2)] == [100, found]


def test_a_change_between_large_fleets_is_located():
    options = options_of([[(1, 1.0)], [(30, 100.0)]])
    winners = envelope(Field(TRAFFIC, 50, 1000, Workers(None)), options, [10, 90], Evidence())
    (change,) = changes_in(winners)
    assert (change.from_device, change.to_device) == ("0", "1")
    assert 29 / (1 + GRAIN) < change.last_rate <= 30
    assert change.rate <= change.last_rate * (1 + GRAIN)
