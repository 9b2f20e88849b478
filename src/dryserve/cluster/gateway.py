"""A request's path: admit it, queue it, route it, and see that it ends exactly once."""

from collections.abc import Callable
from functools import partial
from typing import Final

from mypy_extensions import i64

from dryserve.cluster.dispatcher import Dispatcher
from dryserve.cluster.flight import Flight, Lane, Tenant
from dryserve.cluster.flow_control import Queues
from dryserve.cluster.pod import Pod
from dryserve.cluster.policies.admission import Admission
from dryserve.cluster.policies.routing import Router
from dryserve.scenario.gateway_setup import GatewaySetup
from dryserve.workload.request import EXPIRED, NEVER, TIMEOUT, Request

_REFUSAL_US: Final = 1000  # Assumed: until a refusal reaches the client.
_DISPATCH_US: Final = 1000  # Flow control tries one request this often, and on each arrival.


class Gateway:
    def __init__(
        self,
        setup: GatewaySetup,
        tenants: list[Tenant],
        admission: Admission,
        queues: Queues | None,
        router: Router,
        dispatcher: Dispatcher,
    ) -> None:
        self.tenants = tenants  # By the stream's index.
        self.lanes = list({tenant.lane.name: tenant.lane for tenant in tenants}.values())
        self.admission = admission
        self.shed_reason = setup.admission.name
        self.queues = queues
        self.router = router
        self.dispatcher = dispatcher
        self.clock = dispatcher.clock
        self.most_retries: i64 = setup.retries
        self.scrape_us: i64 = round(setup.scrape_interval_ms * 1000)
        self.on_empty_lane: Callable[[Lane], None] = lambda lane: None

        self.flights: dict[int, Flight] = {}  # By request id, until it ends.
        self.finished: list[Request] = []
        self.retries = 0
        self.stranded = 0  # How often a request found no replica ready.
        self._next_try_us: i64 = NEVER
        dispatcher.fleet.on_change = self._refresh_lanes
        dispatcher.fleet.on_end = self._forget
        dispatcher.on_refused = self.end

    def receive(self, request: Request) -> None:
        flight = self.flights[request.id] = Flight(request, self.tenants[request.stream_index])
        if flight.query.deadline_us != NEVER:
            self.clock.at(flight.query.deadline_us, partial(self._time_out, request.id))
        if not flight.lane.endpoints:
            self.on_empty_lane(flight.lane)
        self.dispatcher.look_up(flight)
        if self.admission.admits(flight.query, flight.lane.offer(self.clock.now_us)):
            self._forward(flight)
        else:
            self._reject(flight, self.shed_reason)

    def note_first_token(self, request: Request, pod: Pod) -> None:
        self.dispatcher.note_first_token(self.flights[request.id], pod)
        self._note_lighter_load()

    def end(self, flight: Flight) -> None:
        self._unqueue(flight)
        del self.flights[flight.request.id]
        self.dispatcher.release(flight)
        self.finished.append(flight.request)
        self._note_lighter_load()

    def _forward(self, flight: Flight) -> None:
        """With no flow control it waits only for a first replica, as behind an activator."""
        lane, queues = flight.lane, self.queues
        if not lane.endpoints:
            self.stranded += 1
        if lane.endpoints and queues is None:
            self._route(flight)
        elif not lane.endpoints and not lane.has_future:
            self._reject(flight, "no-replica")
        else:
            flight.queued_us = self.clock.now_us
            if queues is not None and not queues.offer(flight):
                flight.queued_us = NEVER
                self._reject(flight, "queue-full")
                return
            lane.queued[flight.request.id] = flight
            if queues is not None:
                self._set_expiry(flight, queues)
                self._dispatch_one(queues)

    def _route(self, flight: Flight) -> None:
        query, now_us = flight.query, self.clock.now_us
        offered = flight.lane.offer(now_us)
        if flight.lane.spillway is not None:
            query.rota = offered[0].pool
        endpoints = self.admission.with_room(query, offered, now_us)
        endpoint = self.router.route(query, endpoints, now_us) if endpoints else None
        if endpoint is None:
            self._reject(flight, "filtered-out" if endpoints else self.shed_reason)
        elif not self.dispatcher.send(flight, endpoint):
            self.end(flight)

    def _route_queued(self, flight: Flight) -> None:
        self._unqueue(flight)
        self.dispatcher.look_up(flight)
        self._route(flight)

    def _unqueue(self, flight: Flight) -> None:
        if flight.queued_us != NEVER:
            flight.queued_us = NEVER
            del flight.lane.queued[flight.request.id]
            if self.queues is not None:
                self.queues.withdraw(flight)

    def _reject(self, flight: Flight, reason: str) -> None:
        flight.request.reject(reason, self.clock.now_us + _REFUSAL_US)
        self.end(flight)

    def _time_out(self, request_id: int) -> None:
        if flight := self.flights.get(request_id):
            flight.request.fail(TIMEOUT, self.clock.now_us)
            self.end(flight)

    def _dispatch_one(self, queues: Queues) -> None:
        """Once blocked, it skips the tries that would find nothing changed."""
        flight = queues.next_to_go(self.clock.now_us)
        if flight is not None:
            self._route_queued(flight)
        self._try_again(self.scrape_us if flight is None else i64(_DISPATCH_US))

    def _note_lighter_load(self) -> None:
        if self.queues is not None and not self.queues.detector.only_scraped:
            self._try_again(_DISPATCH_US)

    def _try_again(self, period_us: i64) -> None:
        time_us = self.clock.next_tick_us(period_us)
        if self.queues is not None and self.queues.count and time_us < self._next_try_us:
            self._next_try_us = time_us
            self.clock.at(time_us, self._try)

    def _try(self) -> None:
        if self.queues is not None and self._next_try_us == self.clock.now_us:
            self._next_try_us = NEVER
            self._dispatch_one(self.queues)

    def _set_expiry(self, flight: Flight, queues: Queues) -> None:
        if (expiry_us := queues.expiry_us(flight)) != NEVER:
            self.clock.at(expiry_us, partial(self._expire, flight.request.id, queues))

    def _expire(self, request_id: int, queues: Queues) -> None:
        flight = self.flights.get(request_id)
        if flight and flight.queued_us != NEVER and queues.expiry_us(flight) <= self.clock.now_us:
            self._reject(flight, EXPIRED)

    def _refresh_lanes(self) -> None:
        pods = self.dispatcher.fleet.open
        self.dispatcher.refresh()
        for lane in self.lanes:
            had_some = bool(lane.endpoints)
            lane.refresh(pods)
            turned = had_some != bool(lane.endpoints)
            if turned:
                lane.since_us = self.clock.now_us
            for flight in list(lane.queued.values()):
                if not lane.endpoints and not lane.has_future:
                    self._reject(flight, "no-replica")
                elif turned and self.queues is not None:
                    self._set_expiry(flight, self.queues)
                elif turned:
                    self._route_queued(flight)
        self._try_again(_DISPATCH_US)

    def _forget(self, pod: Pod) -> None:
        """A pod has ended. Any request that it still had starts again, or fails."""
        if self.dispatcher.index is not None:
            self.dispatcher.index.forget(pod.endpoint)
        is_on = self.dispatcher.is_on
        for flight in [flight for flight in self.flights.values() if is_on(flight, pod)]:
            request = flight.request
            if flight.retries == self.most_retries:
                request.fail("replica-lost", self.clock.now_us)
                self.end(flight)
                continue
            self.dispatcher.release(flight)
            flight.retries += 1
            self.retries += 1
            request.first_token_us = NEVER
            request.served_tokens = request.cached_tokens = 0
            request.prefill = None
            request.load = None
            self.dispatcher.look_up(flight)
            self._forward(flight)
