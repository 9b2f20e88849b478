"""What `dryserve measure` adds to a result, under the key `measured`."""

from typing import Any

from msgspec import Struct

MEASUREMENT_VERSION = 1


class Measured(Struct, frozen=True, kw_only=True):
    measurement_version: int
    name: str  # Of the load.
    date: str
    served_model: str  # As the endpoint calls it.
    scenario: dict[str, Any]  # Its seed and workload; the model and deployment if they were given.
    interrupted: bool = False
    client_fell_behind: bool = False
