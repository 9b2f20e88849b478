"""The parts of an EndpointPickerConfig, each of which knows its place and what was read of it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_EPP_DOCUMENTS
from dryserve.scenario.keys import checked_value
from dryserve.scenario.syntax import parse
from dryserve.textfile import read_text

_KIND = "EndpointPickerConfig"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(r"(\d{1,20}(?:\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h)")
_MULTIPLES = {"": 1} | {
    suffix: base ** (power + 1)
    for base, suffixes in ((1000, "k M G T P"), (1024, "Ki Mi Gi Ti Pi"))
    for power, suffix in enumerate(suffixes.split())
}
_QUANTITY = re.compile(r"(\d{1,20}(?:\.\d+)?(?:[eE]\+?\d{1,2})?)([kMGTP]|[KMGTP]i)?")


class Part:
    """A mapping. Reading a key uses it up, so that what is left can be named."""

    def __init__(self, value: object, place: str) -> None:
        self.place = place
        if not isinstance(value, dict) and value not in (None, ""):
            raise InputError(f"{place.rstrip('.')} is {quoted(value)}; it must be a section.")
        items = value.items() if isinstance(value, dict) else ()
        self.unread = {str(key): item for key, item in items if item not in (None, "")}

    def take(self, key: str, annotation: Any, default: Any = None) -> Any:
        if key not in self.unread:
            return default
        return checked_value(self.unread.pop(key), annotation, self.place + key)

    def need(self, key: str, annotation: Any) -> Any:
        if key not in self.unread:
            raise InputError(f"{self.place}{key} is missing.")
        return self.take(key, annotation)

    def part(self, key: str) -> Part:
        return Part(self.unread.pop(key, None), f"{self.place}{key}.")

    def parts(self, key: str) -> list[Part]:
        items = self.take(key, list[Any], [])
        return [Part(item, f"{self.place}{key}.{index}.") for index, item in enumerate(items)]

    def seconds(self, key: str, annotation: Any) -> Any:
        """A Go duration."""
        if (value := self.unread.pop(key, None)) is None:
            return None
        text = str(value)
        if text != "0" and _DURATION_PART.sub("", text):
            raise InputError(f"{self.place}{key} is {quoted(value)}; it must be like 60s or 1m30s.")
        total = sum(float(count) * _SECONDS[unit] for count, unit in _DURATION_PART.findall(text))
        return checked_value(total, annotation, f"{self.place}{key} (in seconds)")

    def quantity(self, key: str, annotation: Any) -> Any:
        """A Kubernetes quantity. As in llm-d, 0 is unset."""
        value = self.unread.pop(key, 0)
        if not (match := _QUANTITY.fullmatch(str(value))):
            raise InputError(f"{self.place}{key} is {quoted(value)}; it must be like 500 or 1Gi.")
        amount = round(float(match[1]) * _MULTIPLES[match[2] or ""])
        return checked_value(amount, annotation, self.place + key) if amount else None


def open_config(path: Path) -> Part:
    """It may stand alone, or be text within a ConfigMap or Helm values."""
    found, documents = [], [(str(path), *each) for each in _documents(read_text(path))]
    for place, text, lines_above in documents:  # It grows as texts are found within them.
        if len(documents) > MAX_EPP_DOCUMENTS:
            raise InputError(
                f"{path} has too many documents that mention {_KIND}: the limit is "
                f"{MAX_EPP_DOCUMENTS}."
            )
        for value in _candidates(parse(text, place, lines_above), set()):
            if isinstance(value, str):
                inner = f"{path} (the {_KIND} within it)"
                documents += [(inner, *each) for each in _documents(value)]
            else:
                found.append(value)
    if len(found) != 1:
        raise InputError(f"{path} must hold one `kind: {_KIND}`, and has {len(found)}.")
    return Part(found[0], f"{path}: ")


def _candidates(value: object, seen: set[int]) -> Iterator[object]:
    """Configs, and texts that may hold one. An alias is not a second one."""
    if id(value) in seen:
        return
    seen.add(id(value))
    if isinstance(value, dict) and value.get("kind") == _KIND:
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _candidates(child, seen)
    elif isinstance(value, str) and "\n" in value:
        yield value


def _documents(text: str) -> Iterator[tuple[str, int]]:
    """Those that mention the kind, each with the number of lines above it."""
    lines = 0
    for document in re.split(r"(?m)^---(?=\s|$)", text):
        if _KIND in document:
            yield document, lines
        lines += document.count("\n")
