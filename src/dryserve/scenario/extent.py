"""Refuses data that is too deep or too large once every alias and shared part is written out."""

from collections.abc import Callable, Iterable
from typing import Any

from dryserve.errors import InputError
from dryserve.limits import MAX_DEPTH, MAX_VALUES


def too_deep(place: str) -> InputError:
    return InputError(
        f"{place} is nested too deeply, or contains itself: the limit is {MAX_DEPTH} levels."
    )


def too_many_values(place: str) -> InputError:
    return InputError(
        f"{place} has too many values, with every alias and repeat written out: the limit is "
        f"{MAX_VALUES:,}."
    )


def _inside(value: object) -> Iterable[object]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def check_extent(
    root: object,
    place: str,
    inside: Callable[[Any], Iterable[object]] = _inside,
    max_values: int = MAX_VALUES,
) -> None:
    waiting, values = [(root, 0)], 1
    while waiting:
        value, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise too_deep(place)
        for item in inside(value):
            waiting.append((item, depth + 1))
            values += 1
            if values > max_values:
                raise too_many_values(place)
