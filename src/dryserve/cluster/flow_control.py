"""llm-d's flow control (pkg/epp/flowcontrol): queues at the gateway, while the pool is full."""

from bisect import bisect_right, insort
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any, Final

from mypy_extensions import i64

from dryserve.cluster.flight import Flight, Lane
from dryserve.cluster.policies.ordering import Ordering
from dryserve.cluster.policies.saturation import Detector
from dryserve.scenario.choices import Choice
from dryserve.scenario.policies import BAND_BYTES, BAND_REQUESTS
from dryserve.scenario.schema import FlowControl
from dryserve.workload.request import NEVER, US_PER_S

_BYTES_PER_TOKEN: Final = 4  # llm-d's own estimate.


class Room:
    def __init__(self, requests: int | None, size_bytes: int | None) -> None:
        self.requests: i64 = requests or NEVER
        self.size_bytes: i64 = size_bytes or NEVER

    def fits(self, flight: Flight) -> bool:
        return self.requests > 0 and self.size_bytes >= _BYTES_PER_TOKEN * flight.query.input_tokens

    def take(self, flight: Flight, count: i64) -> None:
        self.requests -= count
        self.size_bytes -= count * _BYTES_PER_TOKEN * flight.query.input_tokens


class BandQueue:
    """The requests of one priority and lane. A flow is a stream."""

    def __init__(self, lane: Lane, priority: int, room: Room, fair: bool, order: Ordering) -> None:
        self.lane = lane
        self.priority = priority
        self.room = room
        self.fair = fair  # Otherwise the best of any flow goes, so they need only one heap.
        self.order = order
        self.ceiling = 1.0
        self.count: i64 = 0
        self.flows: dict[str, list[tuple[float, i64, Flight]]] = {}
        self.names: list[str] = []  # Of the flows, sorted.
        self.last_name: str | None = None

    def push(self, flight: Flight, expiry_us: i64) -> None:
        name = flight.query.stream if self.fair else ""
        if name not in self.flows:
            self.flows[name] = []
            insort(self.names, name)
        rank = self.order.rank(flight.query, expiry_us)
        heappush(self.flows[name], (rank, flight.request.id, flight))

    def pop(self) -> Flight:
        """From the next flow in turn that has one. Those that left early are dropped here."""
        while True:
            turn = 0 if self.last_name is None else bisect_right(self.names, self.last_name)
            name = self.last_name = self.names[turn % len(self.names)]
            flow = self.flows[name]
            while flow:
                flight = heappop(flow)[2]
                if flight.queued_us != NEVER:
                    return flight


class Queues:
    def __init__(
        self, keys: FlowControl, detector: Detector, ordering: Callable[[Choice], Ordering]
    ) -> None:
        self.keys = keys
        self.detector = detector
        choices = [keys.ordering, *[band.ordering for band in keys.bands if band.ordering]]
        self.orderings = {choice.place: ordering(choice) for choice in choices}
        self.room = Room(keys.max_requests, keys.max_bytes)
        self.ttl_us: i64 = round(keys.ttl_s * US_PER_S) or NEVER
        self.no_replica_ttl_us: i64 = self.ttl_us
        if keys.no_replica_ttl_s is not None:
            self.no_replica_ttl_us = round(keys.no_replica_ttl_s * US_PER_S) or NEVER
        self.bands: list[BandQueue] = []  # From the highest priority.
        self.count: i64 = 0

    def offer(self, flight: Flight) -> bool:
        """A newcomer that does not fit displaces nobody."""
        band = self._band_of(flight)
        if not (self.room.fits(flight) and band.room.fits(flight)):
            return False
        self._tally(flight, band, 1)
        band.push(flight, self.expiry_us(flight))
        return True

    def withdraw(self, flight: Flight) -> None:
        self._tally(flight, self._band_of(flight), -1)

    def next_to_go(self, now_us: i64) -> Flight | None:
        """The caller withdraws it. Ceilings fall with priority, so no band passes a blocked one."""
        for band in self.bands:
            if band.count and band.lane.endpoints:
                level = self.detector.level(band.lane.offer(now_us), now_us)
                if level < band.ceiling:
                    return band.pop()
        return None

    def expiry_us(self, flight: Flight) -> i64:
        """The TTL starts again when the lane empties or fills, within the longer of the two."""
        lane = flight.lane
        ttl_us = self.ttl_us if lane.endpoints else self.no_replica_ttl_us
        latest_us = flight.queued_us + max(self.ttl_us, self.no_replica_ttl_us)
        return min(min(max(flight.queued_us, lane.since_us) + ttl_us, latest_us), i64(NEVER))

    def _tally(self, flight: Flight, band: BandQueue, count: i64) -> None:
        self.count += count
        band.count += count
        self.room.take(flight, count)
        band.room.take(flight, count)

    def _band_of(self, flight: Flight) -> BandQueue:
        priority = int(flight.query.priority)
        for band in self.bands:
            if band.priority == priority and band.lane is flight.lane:
                return band
        keys = self.keys
        names = [priority, "sheddable", "any"] if priority < 0 else [priority, "any"]
        found = [given for name in names for given in keys.bands if given.priority == name]

        def setting(key: str, default: object) -> Any:
            return next(filter(None, [getattr(given, key) for given in found]), default)

        room = Room(setting("max_requests", BAND_REQUESTS), setting("max_bytes", BAND_BYTES))
        fair = setting("fairness", keys.fairness) == "round-robin"
        order = self.orderings[setting("ordering", keys.ordering).place]
        new = BandQueue(flight.lane, priority, room, fair, order)
        self.bands = sorted([*self.bands, new], key=lambda band: -band.priority)
        self._set_ceilings()
        return new

    def _set_ceilings(self) -> None:
        """Holdback spreads them over the priorities that are named or seen, and 0."""
        keys = self.keys
        named = [band.priority for band in keys.bands if isinstance(band.priority, int)]
        known = sorted({0, *named, *[band.priority for band in self.bands]}, reverse=True)
        for band in self.bands:
            band.ceiling = keys.ceiling
            if keys.lowest_ceiling is not None and len(known) > 1:
                depth = known.index(band.priority) / (len(known) - 1)
                if keys.holdback_by == "value":
                    depth = (known[0] - band.priority) / (known[0] - known[-1])
                band.ceiling = round(keys.ceiling - depth * (keys.ceiling - keys.lowest_ceiling), 9)
