"""From a file, a dict or a `Scenario`, plus overrides, to a checked `Scenario`."""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, cast

import msgspec

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_DEPTH, MAX_VALUES
from dryserve.scenario.extent import too_deep, too_many_values
from dryserve.scenario.files import is_profile
from dryserve.scenario.keys import checked_keys, explain
from dryserve.scenario.plug_ins import module_file
from dryserve.scenario.rules import check
from dryserve.scenario.schema import Deployment, Scenario, ScenarioSource
from dryserve.textfile import read_text

_POLICY_KEYS = ("routing", "picker", "prefix_index", "admission", "saturation", "ordering")
_fields = cache(msgspec.structs.fields)


def load(source: ScenarioSource, overrides: Iterable[tuple[str, object]] = ()) -> Scenario:
    """`overrides` are (dotted key, value). Paths in them are relative to the current folder."""
    data = read(source, overrides)
    try:
        scenario = msgspec.convert(data, Scenario, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(explain(str(error), data)) from None
    except UnicodeEncodeError as error:  # Text, where a list of policies belongs.
        raise InputError(f"{quoted(error.object)} is not valid Unicode.") from None
    check(scenario)
    return scenario


def read(source: ScenarioSource, overrides: Iterable[tuple[str, object]] = ()) -> dict[str, Any]:
    """A copy as plain data, with no unknown key. It may still lack keys, or have bad values."""
    if isinstance(source, str | os.PathLike):
        data = _read_file(Path(source))
    elif isinstance(source, Mapping | Scenario):
        data = plain(source)
    else:
        raise InputError(f"A scenario is a path, a dict or a Scenario, not {quoted(source)}.")
    for key, value in overrides:
        _override(data, key, plain(value))
    keys = cast(dict[str, Any], checked_keys(plain(data)))
    if isinstance(source, str | os.PathLike):
        for section in keys.keys() & {"gateway", "search"}:
            keys[section] = _with_modules_in(Path(source).parent, keys[section])
    return keys


def as_written(scenario: Scenario) -> dict[str, Any]:
    """With no defaults, but for the seed and a pool's split, which a reader looks for first."""
    data: dict[str, Any] = {"model": scenario.model, "seed": scenario.seed} | written(scenario)
    if isinstance(pool := scenario.deployment, Deployment):
        split = {"device": pool.device, "tp": pool.tp, "pp": pool.pp, "ep": pool.ep}
        data["deployment"] = split | data["deployment"]
    return data


def written(section: msgspec.Struct) -> dict[str, Any]:
    """Only the keys that differ from their defaults."""

    def item_of(value: object) -> object:
        if isinstance(value, list):
            return [item_of(item) for item in value]
        return written(value) if isinstance(value, msgspec.Struct) else plain(value)

    values = ((field, getattr(section, field.name)) for field in _fields(type(section)))
    return {
        field.name: item_of(value)
        for field, value in values
        if value != (field.default_factory() if callable(field.default_factory) else field.default)
    }


def parse_assignment(text: str) -> tuple[str, object]:
    """`KEY=VALUE`, where the value is YAML."""
    from dryserve.scenario.syntax import parse  # Kept out of start-up.

    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals and value):
        raise InputError(f"{quoted(text)} is not KEY=VALUE, as in workload.rate=20.")
    return key, parse(value, key)


def _read_file(path: Path) -> object:
    from dryserve.scenario.syntax import parse  # Kept out of start-up.

    data = plain(parse(read_text(path), str(path)))
    if not isinstance(data, dict):
        found = "is empty" if data is None else "is not a scenario"
        raise InputError(f"{path} {found}: it needs the keys model, workload and deployment.")

    model = data.get("model")
    if isinstance(model, str) and (config := local_config(model, path.parent)):
        data["model"] = str(config.absolute())
    workload = data.get("workload")
    for stream in workload if isinstance(workload, list) else [workload]:
        if isinstance(stream, dict) and isinstance(stream.get("trace"), str) and stream["trace"]:
            stream["trace"] = str(_beside(path.parent, stream["trace"]))
    gateway = data.get("gateway")
    picker = gateway.get("epp_config") if isinstance(gateway, dict) else None
    if isinstance(picker, str) and picker:
        data["gateway"]["epp_config"] = str(_beside(path.parent, picker))
    for section in data.keys() & {"deployment", "search"}:
        data[section] = _with_files_in(path.parent, data[section], section)
    return data


def _with_files_in(folder: Path, value: object, key: str) -> object:
    if isinstance(value, dict):
        return {k: _with_files_in(folder, v, str(k).rpartition(".")[2]) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_files_in(folder, item, key) for item in value]
    if isinstance(value, str) and value and is_profile(key, value):
        return str(_beside(folder, value))
    if isinstance(value, str) and key == "model" and (config := local_config(value, folder)):
        return str(config.absolute())  # A draft model.
    return value


def _with_modules_in(folder: Path, value: object) -> object:
    """Each `module:Name` whose module lies in the folder gets the folder in front."""
    if isinstance(value, dict):
        return {_with_modules_in(folder, k): _with_modules_in(folder, v) for k, v in value.items()}
    if isinstance(value, list):
        return [_with_modules_in(folder, item) for item in value]
    if isinstance(value, str) and ":" in value and module_file(str(_beside(folder, value))):
        return str(_beside(folder, value).absolute())
    return value


def local_config(model: str, folder: Path) -> Path | None:
    """The file that `model` names, if it does. As in vLLM, a path comes before a name."""
    # os.path's tests, since Path's raise on a name that is too long.
    path = _beside(folder, model)
    in_folder = path / "config.json"
    if model and os.path.isfile(in_folder):  # noqa: PTH113
        return in_folder
    if model.lower().endswith(".json") or model.startswith((".", "/", "~")):
        return in_folder if os.path.isdir(path) else path  # noqa: PTH112
    return path if os.path.isfile(path) else None  # noqa: PTH113


def _beside(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name)  # noqa: PTH111 (Path's raises on an unknown user)


def plain(value: object, depth: int = 0) -> object:
    """A copy made of dicts, lists and scalars."""
    values = 0

    def copy(value: object, depth: int) -> object:
        nonlocal values
        values += 1
        if values > MAX_VALUES:
            raise too_many_values("The scenario")
        if depth > MAX_DEPTH:
            raise too_deep("The scenario")
        if value is None or type(value) in (str, int, float, bool) or callable(value):  # A policy.
            return value
        if isinstance(value, msgspec.Struct):
            value = msgspec.structs.asdict(value)
        if isinstance(value, Mapping):
            return {k if callable(k) else str(k): copy(v, depth + 1) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [copy(item, depth + 1) for item in value]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        # NumPy's arrays, and the scalars that a loop over np.arange gives.
        return value.tolist() if hasattr(value, "ndim") and hasattr(value, "tolist") else value

    return copy(value, depth)


def _override(data: object, key: str, value: object) -> None:
    parts = key.replace("[", ".").replace("]", "").split(".")
    if len(parts) > MAX_DEPTH:
        raise too_deep(f"The key {quoted(key)}")
    node = data
    for depth, part in enumerate(parts, start=1):
        parent = ".".join(parts[: depth - 1])
        if isinstance(node, list):
            if part not in map(str, range(len(node))):
                raise InputError(
                    f"Cannot set {key}: {parent} is a list of {len(node)}. Pick an item by its "
                    f"position from 0, as in {parent}.0.{parts[-1]}."
                )
            if depth == len(parts):
                node[int(part)] = value
            node = node[int(part)]
        elif isinstance(node, dict):
            if depth == len(parts):
                node[part] = value
            elif node.get(part) is None:
                node[part] = {}
            elif part in _POLICY_KEYS and not isinstance(node[part], dict):
                node[part] = {"name": node[part]}
            elif part == "flow_control" and node[part] is True:
                node[part] = {}
            node = node[part]
        else:
            raise InputError(f"Cannot set {key}: {parent} is {quoted(node)}. Set it as a whole.")
