"""Processing-in-memory devices."""

import tomllib
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from dryserve.catalog.tables import DATA


class Pim(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    source: str
    devices: int  # In the system that its authors describe.

    @property
    def design(self) -> dict[str, dict[str, float]]:
        """As listed. `design_of` gives it types, and a scenario's changes."""
        design: dict[str, dict[str, float]] = _rows()[self.name]["design"]
        return design


@cache
def pims() -> tuple[Pim, ...]:
    return tuple(msgspec.convert(row, Pim) for row in _rows().values())


@cache
def _rows() -> dict[str, dict[str, Any]]:
    table = tomllib.loads((DATA / "pims.toml").read_text(encoding="utf-8"))
    return {row["name"]: row for row in table["pim"]}
