"""What a scenario says for one policy, checked: a built-in one, or the user's own Python."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from dryserve.errors import InputError, did_you_mean, quoted
from dryserve.scenario.keys import checked_value
from dryserve.scenario.plug_ins import Modules, find
from dryserve.scenario.policies import Table
from dryserve.scenario.schema import Section


class Choice(Struct, frozen=True):
    name: str
    place: str
    settings: Any  # The built-in's struct, or the keyword arguments of `code`.
    code: Callable[..., Any] | None = None
    weight: float = 1.0  # Of a scorer.


def choose(value: object, table: Table, place: str, modules: Modules | None = None) -> Choice:
    """From a name, or a section with a `name`. With `modules`, that may be Python code."""
    given = dict(value) if isinstance(value, dict) else {"name": value}
    name = given.pop("name", None)
    given = {key: setting for key, setting in given.items() if setting is not None}
    if isinstance(name, str) and name in table:
        return Choice(name, place, _settings(given, table[name], place, name))
    if modules is not None and callable(name):
        return Choice(getattr(name, "__name__", type(name).__name__), place, _typed(given), name)
    if modules is not None and isinstance(name, str) and ":" in name:
        return Choice(Path(name).name, place, _typed(given), find(name, place, modules))

    options = ", ".join(table) + ", or my_module:MyPolicy" * (modules is not None)
    if name is None:
        raise InputError(f"{place}.name is missing. Give one of {options}.")
    if str(name).endswith((".yaml", ".yml", ".json")):
        raise InputError(f"{place} is a file. Give an EndpointPickerConfig as gateway.epp_config.")
    hint = did_you_mean(name, table) if isinstance(name, str) else ""
    raise InputError(f"{place} is {quoted(name)}; it must be one of {options}.{hint}")


def _settings(given: dict[str, object], kind: type[Section], place: str, name: str) -> Section:
    types = {field.name: field.type for field in structs.fields(kind)} if given else {}
    for key in given:
        if key not in types:
            known = f" Its keys are {', '.join(types)}." if types else " It has none."
            raise InputError(
                f"{place}.{key} is not a key of {name}.{did_you_mean(str(key), types) or known}"
            )
    return kind(**{key: checked_value(v, types[key], f"{place}.{key}") for key, v in given.items()})


def _typed(value: Any) -> Any:
    """Scenario files leave numbers as text, and Python code has no schema to convert them."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if not isinstance(value, str) or not value.lstrip("-")[:1].isdigit():
        return value
    try:
        return json.loads(value)
    except ValueError:
        return value
