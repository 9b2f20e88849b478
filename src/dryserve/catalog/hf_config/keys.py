"""A config's values, each checked as it is read."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dryserve.errors import InputError, quoted
from dryserve.scenario.extent import check_extent, too_deep
from dryserve.scenario.schema import MAX_TOKENS
from dryserve.scenario.slips import about_file
from dryserve.textfile import check_letters, read_text


class Keys:
    """Where several keys are given, they spell the same thing, and the first with a value wins."""

    def __init__(self, path: Path, values: Mapping[str, Any], section: str = "") -> None:
        self.path = path
        self.values = values
        self.unread = {key for key, value in values.items() if value}
        self._section = section

    def first(self, *keys: str) -> str | None:
        self.unread.difference_update(keys)
        return next((key for key in keys if self.values.get(key) is not None), None)

    def size(
        self, *keys: str, default: int | None = None, least: int = 1, most: int = MAX_TOKENS
    ) -> int:
        key = self.first(*keys)
        if key is None:
            if default is None:
                raise self.missing(keys[0])
            return default
        value = self.values[key]
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise self.bad(key, f"a whole number from {least} to {most:,}")
        return int(value)

    def count(self, *keys: str) -> int:
        """Of something that a model may have none of."""
        return self.size(*keys, default=0, least=0)

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.values[key] if self.first(key) else default
        if not isinstance(value, bool):
            raise self.bad(key, "true or false")
        return value

    def text(self, *keys: str, default: str = "") -> str:
        key = self.first(*keys)
        if key is None:
            return default
        if not isinstance(value := self.values[key], str):
            raise self.bad(key, "text")
        return value

    def layer_numbers(self, key: str) -> set[int] | None:
        if not self.first(key):
            return None
        value = self.values[key]
        if not isinstance(value, list) or not all(type(n) is int and n >= 0 for n in value):
            raise self.bad(key, "a list of layer numbers")
        return set(value)

    def per_layer(self, key: str, layers: int) -> list[str]:
        """Empty if the key is absent or empty."""
        self.first(key)
        value = self.values.get(key) or []
        if not isinstance(value, list | str) or len(value) not in (0, layers):
            raise self.bad(key, f"a list with an entry for each of the {layers} layers")
        return [str(entry) for entry in value]

    def section(self, key: str) -> "Keys | None":
        if not self.first(key):
            return None
        if not isinstance(self.values[key], dict):
            raise self.bad(key, "a JSON object")
        return Keys(self.path, self.values[key], f"{self._section}{key}.")

    def over(self, defaults: Mapping[str, object]) -> "Keys":
        return Keys(self.path, {**defaults, **self.values}, self._section)

    def missing(self, key: str) -> InputError:
        return InputError(
            f"{self.path} has no {self._section}{key}. Is it a language model's config.json?"
        )

    def bad(self, key: str, expected: str) -> InputError:
        return InputError(
            f"{self.path}: {self._section}{key} is {quoted(self.values[key])}; it must be "
            f"{expected}."
        )


def read_keys(path: Path) -> Keys:
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty.")
    try:
        config = json.loads(text)  # Unlike stricter parsers, it takes Nemotron's bare Infinity.
    except json.JSONDecodeError as error:
        place = f"{path}, line {error.lineno}"
        raise InputError(f"{place}: not valid JSON: {error.msg}.{about_file(text)}") from None
    except RecursionError:
        raise too_deep(str(path)) from None
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}.") from None
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a model's config: it does not hold a JSON object.")
    check_extent(config, str(path), max_values=len(text))  # Some name every expert's matrices.
    check_letters(config, str(path))
    return Keys(path, config)
