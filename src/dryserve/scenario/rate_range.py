"""The keys of `search.rates`."""

from typing import Annotated

from msgspec import Meta

from dryserve.scenario.values import Positive, Section

MOST_RATES = 100


class RateRange(Section, frozen=True, kw_only=True):
    min: Positive
    """The lowest rate."""
    max: Positive
    """The highest."""
    points: Annotated[int, Meta(ge=2, le=MOST_RATES)] | None = None
    """How many, evenly spaced on a log scale. Default: both ends, and 1, 2 and 5 of each decade
    between; five for a narrow range."""
