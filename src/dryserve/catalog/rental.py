"""What one replica costs to rent, whatever its device."""

from msgspec import Struct

OWN = "your own"  # In place of a provider.


class Rental(Struct, frozen=True, kw_only=True):
    usd_per_hour: float
    provider: str
    date: str | None = None
    note: str = ""  # A sentence on where the price comes from, unless the user gave it.
