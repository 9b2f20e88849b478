"""Fits a user's class or function into each place that takes a policy, and checks its answers."""

import math
from collections.abc import Callable, Iterable
from typing import Any, SupportsFloat

from mypy_extensions import i64

from dryserve.cluster.policies.admission import Admission
from dryserve.cluster.policies.ordering import Ordering
from dryserve.cluster.policies.routing import Router
from dryserve.cluster.policies.scorers import Scorer
from dryserve.cluster.policies.view import Endpoint, Query, Watcher
from dryserve.errors import InputError, quoted
from dryserve.scenario.choices import Choice
from dryserve.scenario.plug_ins import what_it_raised


class UserCode(Watcher):
    """A class is made once for each run, with the settings. A function gets them at each call."""

    def __init__(self, choice: Choice) -> None:
        assert choice.code is not None
        self.label = f"{choice.place}: {choice.name}"
        self.keywords: dict[str, Any] = choice.settings
        self.code: Any = choice.code
        if isinstance(choice.code, type):
            self.code, self.keywords = self.ask(), {}
            if not callable(self.code):
                raise InputError(f"{self.label} needs a __call__ method.")

    def ask(self, *arguments: object) -> object:
        return self.call(self.code, *arguments, **self.keywords)

    def number(self, answer: object, wanted: str) -> float:
        value = self.call(float, answer) if isinstance(answer, SupportsFloat) else None
        if not isinstance(value, float) or math.isnan(value):
            raise self.wrong(answer, wanted)
        return value

    def wrong(self, answer: object, wanted: str) -> InputError:
        return InputError(f"{self.label} returned {quoted(answer)}; it must return {wanted}.")

    def on_routed(self, query: Query, endpoint: Endpoint) -> None:
        self._tell("on_routed", query, endpoint)

    def on_first_token(self, query: Query, endpoint: Endpoint, now_us: i64) -> None:
        self._tell("on_first_token", query, endpoint, float(now_us - query.arrival_us) / 1000)

    def on_end(self, query: Query, endpoint: Endpoint, output_tokens: i64) -> None:
        self._tell("on_end", query, endpoint, output_tokens)

    def _tell(self, method: str, *arguments: object) -> None:
        if hook := getattr(self.code, method, None):
            self.call(hook, *arguments)

    def call(self, code: Callable[..., Any], /, *arguments: object, **keywords: object) -> Any:
        try:
            return code(*arguments, **keywords)
        except (Exception, SystemExit) as error:
            refusal = InputError(f"{self.label} {what_it_raised(error)}")
            refusal.__cause__ = error  # mypyc drops a `from`.
        raise refusal


class UserRouter(Router):
    def __init__(self, code: UserCode) -> None:
        self.code = code

    def route(self, query: Query, endpoints: list[Endpoint], now_us: i64) -> Endpoint | None:
        answer = self.code.ask(query, list(endpoints))
        if not isinstance(answer, Endpoint) or answer not in endpoints:
            raise self.code.wrong(answer, "one of the endpoints that it was given")
        return answer


class UserScorer(Scorer):
    def __init__(self, choice: Choice, code: UserCode) -> None:
        super().__init__(choice)
        self.code = code

    def add_scores(self, query: Query, endpoints: list[Endpoint]) -> None:
        answer = self.code.ask(query, list(endpoints))
        wanted = "a list with a number from 0 to 1 for each endpoint"
        listed = self.code.call(list, answer) if isinstance(answer, Iterable) else []
        scores = [self.code.number(item, wanted) for item in listed]
        if len(scores) != len(endpoints) or not all(0 <= score <= 1 for score in scores):
            raise self.code.wrong(answer, wanted)
        for endpoint, score in zip(endpoints, scores, strict=True):
            endpoint.score += self.weight * score


class UserAdmission(Admission):
    def __init__(self, code: UserCode) -> None:
        self.code = code

    def admits(self, query: Query, endpoints: list[Endpoint]) -> bool:
        answer = self.code.ask(query, list(endpoints))
        if self.code.number(answer, "True or False") not in (0.0, 1.0):
            raise self.code.wrong(answer, "True or False")
        return bool(answer)


class UserOrdering(Ordering):
    def __init__(self, code: UserCode) -> None:
        self.code = code

    def rank(self, query: Query, expiry_us: i64) -> float:
        return self.code.number(self.code.ask(query), "a number")
