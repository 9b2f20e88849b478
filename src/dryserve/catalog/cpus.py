"""Server CPUs, a socket each, and the cloud instances that are made of them."""

from msgspec import Struct


class Cpu(Struct, frozen=True, kw_only=True):
    name: str


def cpus() -> tuple[Cpu, ...]:
    return ()
