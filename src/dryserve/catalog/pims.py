"""Processing-in-memory devices."""

import tomllib
from functools import cache

import msgspec
from msgspec import Struct

from dryserve.catalog.tables import DATA


class Pim(Struct, frozen=True, kw_only=True):
    name: str
    description: str
    source: str
    devices: int  # In the system that its authors describe.
    design: dict[str, dict[str, float]]  # `design_of` gives it types, and a scenario's changes.


@cache
def pims() -> tuple[Pim, ...]:
    table = tomllib.loads((DATA / "pims.toml").read_text(encoding="utf-8"))
    return msgspec.convert(table["pim"], tuple[Pim, ...])
