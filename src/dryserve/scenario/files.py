"""The files that a scenario reads."""

import os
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


def quantisation_beside(config: Path) -> Path:
    """Where NVIDIA's checkpoints say how they are quantised."""
    name = "hf_quant_config.json"
    return config.parent / (name if config.name == "config.json" else f"{config.stem}.{name}")


def headers_beside(trace: Path) -> list[Path]:
    """Where BLIS may have written its header."""
    stem = Path(trace.name.removesuffix(".gz")).stem
    return [trace.parent / f"{stem}{suffix}" for suffix in (".yaml", ".yml")]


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
            for name in dict.fromkeys((value, os.path.expanduser(value))):  # noqa: PTH111
                yield from _with_companions(Path(name), key)
        elif ":" in value and (file := module_file(value)):
            yield file


def _with_companions(path: Path, key: str) -> list[Path]:
    if key == "model":
        configs = [path, path / "config.json"]
        return [*configs, *filter(os.path.isfile, map(quantisation_beside, configs))]
    return [path, *filter(os.path.isfile, headers_beside(path) if key == "trace" else ())]
