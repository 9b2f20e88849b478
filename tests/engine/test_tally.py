"""The table of gaps between tokens."""

from dryserve.engine.tally import Gaps


def test_short_and_long_gaps_are_counted_in_order_and_can_be_taken_back():
    gaps = Gaps()
    for gap_us in (10**10, 65_536, 7, 65_535, 7, 65_536, 0):
        gaps.start(gap_us)
    assert list(gaps.counts().items()) == [(0, 1), (7, 2), (65_535, 1), (65_536, 2), (10**10, 1)]
    gaps.take_back([100, 107, 107 + 10**10])
    assert gaps.counts() == {0: 1, 7: 1, 65_535: 1, 65_536: 2}
