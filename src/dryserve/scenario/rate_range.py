"""The keys of `search.rates`."""

from dryserve.scenario.values import Positive, Section


class RateRange(Section, frozen=True, kw_only=True):
    min: Positive
    max: Positive
