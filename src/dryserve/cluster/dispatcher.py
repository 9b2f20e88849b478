"""Sends requests to replicas, and keeps the gateway's own books on them."""

from collections.abc import Callable

from mypy_extensions import i64

from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Flight
from dryserve.cluster.pod import Pod
from dryserve.cluster.policies.prefix_index import PrefixIndex
from dryserve.cluster.policies.view import Endpoint, Watcher
from dryserve.engine.replica import Replica
from dryserve.engine.sequence import Sequence
from dryserve.workload.request import NEVER, Request


class Dispatcher:
    """There is no index where nothing would read it."""

    def __init__(self, fleet: Fleet, index: PrefixIndex | None, watchers: list[Watcher]) -> None:
        self.fleet = fleet
        self.clock = fleet.clock
        self.index = index
        self.watchers = watchers
        self.has_losses: bool = any(pool.may_lose_replicas for pool in fleet.pools.values())
        self.on_refused: Callable[[Flight], None] = lambda flight: None  # After `send` returned.

    def look_up(self, flight: Flight) -> None:
        if self.index is not None and flight.lane.endpoints:
            if not flight.query.prefix:
                flight.show_prefix()
            self.index.look_up(flight.query, flight.lane.endpoints, self.clock.now_us)

    def send(self, flight: Flight, endpoint: Endpoint) -> bool:
        """False if the engine refuses it."""
        query, pod = flight.query, self.fleet.pods[endpoint.index]
        query.routed_us = pod.used_us = self.clock.now_us
        query.tokens_ahead = endpoint.pending_tokens
        query.uncached_tokens = flight.pending_tokens = endpoint.uncached_tokens(query)
        endpoint.pending_tokens += flight.pending_tokens
        endpoint.in_flight += 1
        flight.pod = pod
        flight.request.replica = endpoint.index
        if self.index is not None:
            self.index.note_routed(query, endpoint)
        for watcher in self.watchers:
            watcher.on_routed(query, endpoint)
        return self._deliver(flight, pod)

    def move_kv(self, pod: Pod, replica: Replica) -> None:
        """After a step of a replica whose KV may go to another, or come from one."""

    def is_on(self, flight: Flight, pod: Pod) -> bool:
        return flight.pod is pod

    def refresh(self) -> None:
        """Which pods are open has changed."""

    def note_first_token(self, flight: Flight, pod: Pod) -> None:
        pod.endpoint.pending_tokens -= flight.pending_tokens
        flight.pending_tokens = 0
        for watcher in self.watchers:
            watcher.on_first_token(flight.query, pod.endpoint, self.clock.now_us)

    def release(self, flight: Flight) -> None:
        """Takes it off its replica, if it is on one, and aborts it there if it has not ended."""
        pod, sequence, request = flight.pod, flight.sequence, flight.request
        if pod is None:
            return
        if sequence is not None and not sequence.gone:
            self._abort(sequence, pod)
        pod.endpoint.in_flight -= 1
        pod.endpoint.pending_tokens -= flight.pending_tokens
        flight.pod = flight.sequence = None
        output_tokens = request.served_tokens if request.completed else i64(0)
        for watcher in self.watchers:
            watcher.on_end(flight.query, pod.endpoint, output_tokens)
        self.fleet.end_if_drained(pod)

    def _deliver(self, flight: Flight, pod: Pod) -> bool:
        flight.sequence = self._submit(flight.request, flight, pod)
        return flight.sequence is not None

    def _submit(self, request: Request, flight: Flight, pod: Pod) -> Sequence | None:
        replica = pod.replica
        assert replica is not None
        sequence = replica.accept(request, self.clock.now_us)
        if sequence is None:
            replica.finished.pop()
            return None
        if self.has_losses or flight.query.deadline_us != NEVER:
            replica.scheduler.may_abort = True
        if replica.wake_us < pod.wake_us:
            self.fleet.agenda.add(pod, replica.wake_us)
        return sequence

    def _abort(self, sequence: Sequence, pod: Pod) -> None:
        assert pod.replica is not None
        pod.replica.scheduler.abort(sequence)
        if pod.replica.connectors:
            self._poke(pod)

    def _poke(self, pod: Pod) -> None:
        assert pod.replica is not None
        pod.replica.poke(self.clock.now_us)
        if pod.replica.wake_us < pod.wake_us:
            self.fleet.agenda.add(pod, pod.replica.wake_us)
