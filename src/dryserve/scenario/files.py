"""The files that a scenario reads."""

from collections.abc import Iterator
from pathlib import Path

from dryserve.scenario.plug_ins import module_file


def files_named(keys: object) -> list[Path]:
    """By a scenario as plain data, or by dotted keys and their values. Some may not exist."""
    return list(_files(keys, ""))


def names_profile(device: str) -> bool:
    """Whether a device is a file of `dryserve probe`, and not a name in the catalogue."""
    return device.lower().endswith(".json")


def is_profile(key: str, value: str) -> bool:
    """`key` is the last part of a dotted one."""
    is_device = key in ("device", "devices")
    return key in ("profile", "calibration") or (is_device and names_profile(value))


def _files(value: object, key: str) -> Iterator[Path]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _files(name, "")
            yield from _files(item, str(name).rpartition(".")[2])
    elif isinstance(value, list):
        for item in value:
            yield from _files(item, key)
    elif isinstance(value, str) and value and "\0" not in value:
        if key in ("model", "trace", "epp_config") or is_profile(key, value):
            yield Path(value)
            yield from [Path(value) / "config.json"] * (key == "model")
        elif ":" in value and (file := module_file(value)):
            yield file
