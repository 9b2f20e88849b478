"""What runs at some rates say of others.

A deployment that holds at a rate holds below it, and one that fails fails above it, as it does
with fewer replicas. So the cheapest never costs less at a higher rate.
"""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from dryserve.planning.option import Found, Option, Sized

JUST_UNDER = 1 - 1e-6


class Held(NamedTuple):
    rate: float
    found: Found

    @property
    def sized(self) -> Sized:
        return self.found.sized

    @property
    def device(self) -> str:
        return self.sized.option.device


class Evidence:
    def __init__(self) -> None:
        self._held: list[Held] = []
        self._failed: dict[str, tuple[tuple[float, int], ...]] = {}  # Rates and replicas.
        self._floors: dict[str, tuple[tuple[float, float], ...]] = {}  # Rates and dollars an hour.

    def copy(self) -> "Evidence":
        """For a search that runs beside others, whose course must not depend on theirs."""
        other = Evidence()
        other._held = list(self._held)
        other._failed, other._floors = dict(self._failed), dict(self._floors)
        return other

    def learn_from(self, other: "Evidence") -> None:
        known = set(map(id, self._held))
        self._held += [held for held in other._held if id(held) not in known]
        for name, failures in other._failed.items():
            self._failed[name] = tuple({*self._failed.get(name, ()), *failures})
        for device, floors in other._floors.items():
            self._floors[device] = tuple({*self._floors.get(device, ()), *floors})

    def note_held(self, rate: float, found: Found) -> Held:
        self._held.append(Held(rate, found))
        return self._held[-1]

    def note_failed(self, rate: float, sized: Sized) -> None:
        name = _name(*sized)
        self._failed[name] = (*self._failed.get(name, ()), (rate, sized.replicas))

    def note_floor(self, rate: float, devices: Iterable[str], usd_per_hour: float) -> None:
        """None of them holds for less."""
        for device in devices:
            self._floors[device] = (*self._floors.get(device, ()), (rate, usd_per_hour))

    def cheapest(self, rate: float, devices: Collection[str]) -> Held | None:
        """Of equals the one that reaches furthest, so that a tie is no change of winner."""
        held = (h for h in self._held if h.rate >= rate and h.device in devices)
        return min(held, key=lambda one: (one.sized.rank, -one.rate), default=None)

    def settled(self, rate: float, device: str) -> Held | None:
        """The device's cheapest, unless the search for a cheaper one was cut off."""
        held = self.cheapest(rate, [device])
        return held if held and held.sized.usd_per_hour <= self.floor(rate, device) else None

    def floor(self, rate: float, device: str) -> float:
        return max((usd for at, usd in self._floors.get(device, ()) if at <= rate), default=0.0)

    def fewest(self, rate: float, option: Option) -> int:
        """Replicas that are not known to fail."""
        failures = (f for count in (1, 2) for f in self._failed.get(_name(option, count), ()))
        failed = max((count for at, count in failures if at <= rate), default=0)
        floor = self.floor(rate, option.device)
        if floor == math.inf or (floor and option.usd_per_hour):
            failed = max(failed, option.replicas_within(floor * JUST_UNDER))
        return failed + 1


def _name(option: Option, replicas: int) -> str:
    """A lone replica is the same behind any routing."""
    return repr(option.keys | (option.routing if replicas > 1 else {}))
