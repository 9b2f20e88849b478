"""The values that a scenario has for some dotted keys, written or by default."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

from msgspec.structs import replace

from dryserve.errors import InputError
from dryserve.scenario.choices import Choice
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load
from dryserve.scenario.schema import Deployment, Scenario


def given_values(
    base: dict[str, Any], ranges: Mapping[str, tuple[float, float]]
) -> dict[str, float]:
    """Only those within their range. An engine's default depends on the device, and is left out."""
    values: dict[str, float] = {}
    for key, (low, high) in ranges.items():
        others = [(other, span[0]) for other, span in ranges.items() if other != key]
        try:
            found = _value_of(load(base, others), key.replace("[", ".").replace("]", ""))
        except InputError:
            continue  # The scenario is not whole without this key.
        if not isinstance(found, Real) or not low <= (value := float(found)) <= high:
            continue
        if not (isinstance(low, int) and isinstance(high, int)):
            values[key] = value
        elif value.is_integer():
            values[key] = int(value)
    return values


def _value_of(scenario: Scenario, key: str) -> object:
    setup = set_up_gateway(scenario.gateway)
    match key.split("."):
        case ["gateway", "scorers", name] | ["gateway", "scorers", name, "weight"]:
            place = f"gateway.scorers.{name}"
            return sum(scorer.weight for scorer in setup.scorers if scorer.place == place)
    for choice in setup.choices:
        if key.startswith(f"{choice.place}."):
            return _below(_settings(choice), key.removeprefix(f"{choice.place}."))
    gateway = replace(scenario.gateway, flow_control=setup.flow_control)
    return _below(replace(scenario, gateway=gateway), key)


def _settings(choice: Choice) -> object:
    if choice.code is None:
        return choice.settings
    defaults = {}
    with suppress(ValueError):  # A compiled class may have no signature.
        defaults = {p.name: p.default for p in inspect.signature(choice.code).parameters.values()}
    return defaults | choice.settings


def _below(node: object, key: str) -> object:
    for part in key.split("."):
        if isinstance(node, Deployment) and part == "replicas":
            node = node.first_replicas
        elif isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}.get(part)
        else:
            node = node.get(part) if isinstance(node, dict) else getattr(node, part, None)
    return node
