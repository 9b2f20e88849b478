"""The keys of `search.rates`."""

from typing import Annotated

from msgspec import Meta

from dryserve.scenario.values import Positive, Section

MOST_RATES = 100


class RateRange(Section, frozen=True, kw_only=True):
    min: Positive
    max: Positive
    points: Annotated[int, Meta(ge=2, le=MOST_RATES)] | None = None
