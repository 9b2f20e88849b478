"""Stretches of rates with one winner, and their figures from one end to the other."""

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from dryserve.planning.answers import BreakEven, Point
from dryserve.report.findings import hardware_of, short_label
from dryserve.report.shares import short_percent
from dryserve.results.figures import dollars
from dryserve.results.schema import Utilisation


class Band(NamedTuple):
    device: str
    points: list[Point]

    @property
    def rates(self) -> str:
        return self._span(lambda point: rate_text(point.rate))

    @property
    def deployments(self) -> str:
        """Of a band with one kind of replica."""
        first, last = self.points[0], self.points[-1]
        if first.replicas == last.replicas:
            return short_label(first.label)
        return f"{first.replicas:,} to {last.replicas:,} replicas of {hardware_of(first.label)}"

    @property
    def usd_per_hour(self) -> str:
        return self._span(lambda point: dollars(point.usd_per_hour))

    @property
    def usd_per_million_tokens(self) -> str:
        return self._span(lambda point: dollars(point.usd_per_million_tokens))

    @property
    def capacity_used(self) -> str:
        return self._span(lambda p: short_percent((p.utilisation or Utilisation()).capacity))

    @property
    def idle_share(self) -> str:
        return self._span(lambda point: short_percent(point.idle_share))

    def _span(self, text_of: Callable[[Point], str]) -> str:
        return span(text_of(self.points[0]), text_of(self.points[-1]))


def bands_of(answer: BreakEven) -> list[Band]:
    """One for each turn of a device."""
    return [Band(device, list(own)) for device, own in groupby(answer.cheapest, lambda p: p.device)]


def hardware_bands_of(answer: BreakEven) -> list[Band]:
    """One for each turn of a kind of replica, so that each row of a table names what to buy."""
    groups = groupby(answer.cheapest, lambda point: (point.device, hardware_of(point.label)))
    return [Band(device, list(own)) for (device, _), own in groups]


def rate_text(rate: float) -> str:
    return f"{rate:,g}"


def span(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"
