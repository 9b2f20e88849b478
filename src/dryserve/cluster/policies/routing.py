"""Routers: from a request and the ready endpoints, one of them."""

from abc import abstractmethod
from random import Random

from mypy_extensions import i64

from dryserve.cluster.policies.filters import Filter
from dryserve.cluster.policies.scorers import Scorer, ScrapedScorer
from dryserve.cluster.policies.view import Endpoint, Query


class Router:
    @abstractmethod
    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        """There is at least one endpoint. None if a filter leaves none."""


class RoundRobin(Router):
    def __init__(self) -> None:
        self.last: dict[str, int] = {}  # By the rota.

    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        """By index and not by position, since endpoints come and go."""
        last: i64 = self.last.get(query.rota, -1)
        chosen = endpoints[0]
        for endpoint in endpoints:
            if endpoint.index > last:
                chosen = endpoint
                break
        self.last[query.rota] = chosen.index
        return chosen


class Uniform(Router):
    def __init__(self, random: Random) -> None:
        self.random = random

    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        return any_of(endpoints, self.random)


class LeastLoaded(Router):
    def __init__(self, random: Random) -> None:
        self.random = random

    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        for endpoint in endpoints:
            endpoint.score = -float(endpoint.in_flight)
        return highest(endpoints, self.random)


class Profile(Router):
    """One of llm-d's scheduling profiles: filter, add up the weighted scores, and pick."""

    def __init__(
        self, filters: list[Filter], scorers: list[Scorer], picker: str, random: Random
    ) -> None:
        self.filters = filters
        self.scraped_scorers = [s for s in scorers if isinstance(s, ScrapedScorer)]
        self.other_scorers = [s for s in scorers if not isinstance(s, ScrapedScorer)]
        # What the scraped scores were last worked out for.
        self.scored: list[Endpoint] = []
        self.scraped_us: i64 = 0
        self.picks_highest: bool = picker == "max-score-picker"
        self.picks_by_weight: bool = picker == "weighted-random-picker"
        self.random = random

    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        for narrowing in self.filters:
            endpoints = narrowing.keep(query, endpoints, now_us)
            if not endpoints:
                return None
        self._start_scores(query, endpoints)
        for scorer in self.other_scorers:
            scorer.add_scores(query, endpoints)
        if self.picks_highest:
            return highest(endpoints, self.random)
        if self.picks_by_weight:
            weights = [max(0.0, endpoint.score) for endpoint in endpoints]
            if any(weights):
                return self.random.choices(endpoints, weights)[0]
        return any_of(endpoints, self.random)

    def _start_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        """A list of endpoints is replaced and never changed, and all are scraped together."""
        if endpoints is self.scored and endpoints[0].scraped_us == self.scraped_us:
            for endpoint in endpoints:
                endpoint.score = endpoint.scraped_score
            return
        self.scored, self.scraped_us = endpoints, endpoints[0].scraped_us
        for endpoint in endpoints:
            endpoint.score = 0.0
        for scorer in self.scraped_scorers:
            scorer.add_scores(query, endpoints)
        for endpoint in endpoints:
            endpoint.scraped_score = endpoint.score


def highest(endpoints: list[Endpoint], random: Random) -> Endpoint:
    """Ties are broken at random."""
    best = endpoints[0]
    top = best.score
    ties: i64 = 0
    for endpoint in endpoints:
        if endpoint.score > top:
            best, top, ties = endpoint, endpoint.score, 1
        elif endpoint.score == top:
            ties += 1
    if ties == 1:
        return best
    return any_of([endpoint for endpoint in endpoints if endpoint.score == top], random)


def any_of(endpoints: list[Endpoint], random: Random) -> Endpoint:
    return endpoints[int(random.random() * len(endpoints))]
