"""Processing-in-memory devices."""

from msgspec import Struct


class Pim(Struct, frozen=True, kw_only=True):
    name: str


def pims() -> tuple[Pim, ...]:
    return ()
