"""Reads the file of `probe` or of `calibrate`, which a user may have edited."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from dryserve.errors import InputError, did_you_mean, quoted
from dryserve.scenario.keys import checked_value
from dryserve.scenario.profile import PROFILE_VERSION, Profile
from dryserve.scenario.values import Section
from dryserve.textfile import read_text

_File = TypeVar("_File", bound=Section)


def read_profile(name: str, place: str) -> Profile:
    """`place` is the scenario's key that names the file."""
    profile = read_versioned(name, place, Profile, "profile_version", PROFILE_VERSION, "probe")
    usable = profile.usable
    if usable.cores and (usable.numa_nodes or 1) > usable.cores:
        raise InputError(
            f"{place}: {_path(name)}: usable.numa_nodes is {usable.numa_nodes}, more than the "
            f"{usable.cores} usable.cores."
        )
    return profile


def read_versioned(
    name: str, place: str, kind: type[_File], key: str, version: int, command: str
) -> _File:
    """A file that `dryserve COMMAND` wrote, whose `key` must be `version`."""
    path = _path(name)
    try:
        found: _File = _parsed(read_text(path), str(path), (kind, key, version, command))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    return found


def _path(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises on an unknown user)


@lru_cache(maxsize=16)  # A plan looks its devices up thousands of times.
def _parsed(text: str, name: str, wanted: tuple[type[Section], str, int, str]) -> Any:
    from dryserve.scenario.syntax import parse  # Kept out of the start-up of a listed CPU.

    kind, key, version, command = wanted
    data = parse(text, name)
    try:
        _check_version(data, key, version, command)  # First: a newer file's keys look like slips.
        return _section(data, kind, "")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _check_version(data: object, key: str, version: int, command: str) -> None:
    if not isinstance(data, dict) or key not in data:
        raise InputError(f"{key} is missing, so `dryserve {command}` did not write it.")
    found = checked_value(data[key], int, key)
    if found != version:
        cure = "Upgrade it, or run" if found > version else "Run"
        raise InputError(
            f"{key} is {found}, and this dryserve reads {version}. "
            f"{cure} `dryserve {command}` again."
        )


def _section(data: object, kind: type[Section], place: str) -> Any:
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    if not isinstance(data, dict):
        raise InputError(f"{place} is {quoted(data)}; it must have the keys {', '.join(fields)}.")
    prefix, values = f"{place}." * bool(place), {}
    for name, value in data.items():
        if name not in fields:
            hint = did_you_mean(str(name), fields) or f" The keys there are {', '.join(fields)}."
            raise InputError(f"{prefix}{name} is not a key.{hint}")
        inner = fields[name].type
        if isinstance(inner, type) and issubclass(inner, Section):
            values[name] = _section(value, inner, prefix + name)
        else:
            values[name] = checked_value(value, inner, prefix + name)
    for name, field in fields.items():
        if field.required and name not in values:
            raise InputError(f"{prefix}{name} is missing.")
    return kind(**values)
