"""The values that a scenario has for some dotted keys, written or by default."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from dryserve.errors import InputError
from dryserve.scenario.choices import Choice
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load, plain


def given_values(
    base: dict[str, Any], ranges: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """Only those within their range. An engine's default depends on the device, and is left out."""
    try:
        scenario = load(base)
        setup = set_up_gateway(scenario.gateway)
    except InputError:
        return {}  # It needs one of the keys that vary.
    known = dict(_flat(plain(scenario), ""))
    for choice in setup.choices:
        known.update(_flat(_settings(choice), f"{choice.place}."))
    for scorer in setup.scorers:
        known[scorer.place] = known[f"{scorer.place}.weight"] = scorer.weight

    values = {}
    for key, (low, high) in ranges.items():
        value = known.get(key.replace("[", ".").replace("]", ""))
        if not isinstance(value, int | float) or not low <= value <= high:
            continue
        if not (isinstance(low, int) and isinstance(high, int)):
            values[key] = float(value)
        elif value == int(value):
            values[key] = int(value)
    return values


def _settings(choice: Choice) -> object:
    if choice.code is None:
        return plain(choice.settings)
    defaults = {}
    with suppress(ValueError):  # A compiled class may have no signature.
        defaults = {p.name: p.default for p in inspect.signature(choice.code).parameters.values()}
    return defaults | choice.settings


def _flat(value: object, prefix: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flat(item, f"{prefix}{key}.")
    else:
        yield prefix.removesuffix("."), value
