"""The search alone, on made-up options whose true sizes are known."""

import pytest
from hypothesis import given, strategies as st

from dryserve.planning.option import Option, Sized
from dryserve.planning.search import Search
from dryserve.planning.trial import Draw, Trial

MOST = 45


class Oracle:
    """An option passes the screen from `lucky` replicas up, and truly holds from `needs`."""

    thorough, tokens = True, 0

    def __init__(self):
        self.screened = []

    def trial(self, keys, threshold):
        holds = keys["deployment.replicas"] >= keys[threshold]
        return Trial(draw=Draw(), limit="" if holds else "overload", strain=0.5)

    def screen(self, deployments):
        self.screened += deployments
        return [self.trial(keys, "lucky") for keys in deployments]

    def confirm(self, keys):
        return [self.trial(keys, "needs")]


def option(price, needs, luck=0, fewest=1, **fields):
    hardware = {"price": price, "needs": needs, "lucky": needs - luck}
    return Option(
        device="abacus", hardware=hardware, usd_per_hour=price, fewest=min(fewest, needs), **fields
    )


OPTIONS = st.builds(
    option,
    price=st.sampled_from([0, 0.44, 1, 2.69, 5.38, 21.52]),
    needs=st.integers(1, MOST + 10),
    luck=st.integers(0, 3),
    fewest=st.integers(1, 20),
    place=st.integers(0, 17),
    narrowed=st.integers(0, 2),
)


@given(st.lists(OPTIONS, max_size=12))
def test_it_finds_what_trying_everything_would(options):
    sizes = [Sized(one, one.hardware["needs"]) for one in options]
    cheapest = min((sized.rank for sized in sizes if sized.replicas <= MOST), default=None)
    found = Search(options, MOST, Oracle()).cheapest()
    assert (found.sized.rank if found else None) == cheapest
    assert not found or found.sized.replicas == found.sized.option.hardware["needs"]


def test_a_lucky_screen_does_not_win():
    lucky, sound = option(1, needs=9, luck=5), option(2, needs=4)
    assert Search([lucky, sound], MOST, Oracle()).cheapest().sized == (sound, 4)


def test_what_its_bound_prices_out_is_never_run():
    oracle = Oracle()
    Search([option(1, needs=4), option(1.5, needs=30, fewest=6)], MOST, oracle).cheapest()
    assert {keys["price"] for keys in oracle.screened} == {1}


def test_a_large_fleet_is_sized_within_two_percent_in_a_few_runs():
    oracle = Oracle()
    found = Search([option(1, needs=700, fewest=300)], 1000, oracle).cheapest()
    assert 700 <= found.sized.replicas <= 714
    assert len(oracle.screened) < 15


@pytest.mark.parametrize(("budget", "replicas"), [(6, 3), (5.9, None)])
def test_a_budget_includes_its_own_amount(budget, replicas):
    found = Search([option(2, needs=3, fewest=3)], MOST, Oracle()).cheapest(budget)
    assert (found.sized.replicas if found else None) == replicas
