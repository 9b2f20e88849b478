"""Disaggregation: llm-d's decision to split a request, and the way that its sidecar takes it.

A prefill replica is sent the prompt, for an answer of one token, and keeps the KV. The decode
replica is then sent the request. When it has blocks for the prompt, it pulls the KV over the link.
"""

from functools import partial
from typing import Final

from mypy_extensions import i64

from dryserve.cluster.dispatcher import Dispatcher
from dryserve.cluster.fleet import Fleet
from dryserve.cluster.flight import Flight
from dryserve.cluster.links import Links, Port, Transfer
from dryserve.cluster.pod import Pod
from dryserve.cluster.policies.assembly import Assembly
from dryserve.cluster.policies.prefix_index import PrefixIndex
from dryserve.cluster.policies.view import Endpoint
from dryserve.engine.replica import Replica
from dryserve.engine.sequence import Sequence
from dryserve.scenario.mechanisms import Disaggregation
from dryserve.workload.request import NEVER, Request

_BYTES_PER_US: Final = 125.0  # At 1 Gb/s.


class Handover:
    """A request's stay on a prefill replica, which lasts until its KV has been read."""

    def __init__(self, flight: Flight, pod: Pod, sequence: Sequence, pending_tokens: i64) -> None:
        self.flight = flight
        self.pod = pod
        self.sequence = sequence
        self.pending_tokens = pending_tokens  # Its part of its endpoint's.
        self.transfer: Transfer | None = None


class Relay(Dispatcher):
    def __init__(
        self,
        fleet: Fleet,
        index: PrefixIndex | None,
        for_decodes: Assembly,
        for_prefills: Assembly,
        keys: Disaggregation,
    ) -> None:
        super().__init__(fleet, index, for_decodes.watchers)
        self.detector = for_decodes.detector
        self.router = for_prefills.router()
        self.prefill_watchers = for_prefills.watchers
        self.least_uncached: i64 = keys.non_cached_tokens or NEVER
        self.least_prompt: i64 = keys.prompt_tokens
        self.prefillers: list[Endpoint] = []
        self.links = Links(self.clock)
        self.handovers: dict[int, Handover] = {}  # By request id.
        self._ports: dict[tuple[int, int], Port] = {}  # By the endpoint's index, and the rank.

    def refresh(self) -> None:
        endpoints = [pod.endpoint for pod in self.fleet.open]
        self.prefillers = [endpoint for endpoint in endpoints if endpoint.role == "prefill"]
        self.detector.prefillers = self.prefillers

    def is_on(self, flight: Flight, pod: Pod) -> bool:
        handover = self.handovers.get(flight.request.id)
        return flight.pod is pod or (handover is not None and handover.pod is pod)

    def move_kv(self, pod: Pod, replica: Replica) -> None:
        for connector in replica.connectors:
            for sequence, size_bytes in connector.pulls:
                handover = self.handovers[sequence.request.id]
                self._start_transfer(handover, self._port(pod, sequence), size_bytes)
            connector.pulls.clear()
        if pod.endpoint.role == "prefill":
            prefilled = replica.finished.copy()
            replica.finished.clear()
            replica.scheduler.started.clear()
            for prefill in prefilled:
                self._hand_on(self.handovers[prefill.id])

    def release(self, flight: Flight) -> None:
        if (handover := self.handovers.get(flight.request.id)) is not None:
            if handover.transfer is not None:
                self.links.stop(handover.transfer)
            self._let_go(handover)
        super().release(flight)

    def _deliver(self, flight: Flight, pod: Pod) -> bool:
        """With no prefill replica to take it, the decode replica does it all."""
        query, request, now_us = flight.query, flight.request, self.clock.now_us
        endpoint: Endpoint | None = None
        if self.prefillers and self._is_worth_splitting(flight, pod):
            endpoint = self.router.route(query, self.prefillers, now_us)
        if endpoint is None:
            return super()._deliver(flight, pod)

        prefiller = self.fleet.pods[endpoint.index]
        prefill = request.prefill = _prefill_of(request, endpoint.index)
        request.routed_us = prefiller.used_us = now_us
        sequence = self._submit(prefill, flight, prefiller)
        if sequence is None:
            request.reject(prefill.reason, prefill.end_us)
            return False
        sequence.hands_over = True
        pending_tokens = endpoint.uncached_tokens(query)
        self.handovers[request.id] = Handover(flight, prefiller, sequence, pending_tokens)
        endpoint.pending_tokens += pending_tokens
        endpoint.in_flight += 1
        if self.index is not None:
            self.index.note_routed(query, endpoint)
        for watcher in self.prefill_watchers:
            watcher.on_routed(query, endpoint)
        return True

    def _is_worth_splitting(self, flight: Flight, pod: Pod) -> bool:
        """The index cannot know that a replica keeps no prefixes, so that is looked up here."""
        query = flight.query
        caches = self.fleet.pools[pod.endpoint.pool].server.settings.enable_prefix_caching
        uncached = query.uncached_tokens if caches else query.input_tokens
        return uncached >= self.least_uncached and query.input_tokens >= self.least_prompt

    def _hand_on(self, handover: Handover) -> None:
        flight, endpoint = handover.flight, handover.pod.endpoint
        request = flight.request
        endpoint.pending_tokens -= handover.pending_tokens
        handover.pending_tokens = 0
        for watcher in self.prefill_watchers:
            watcher.on_first_token(flight.query, endpoint, self.clock.now_us)
        request.cached_tokens = handover.sequence.request.cached_tokens
        assert flight.pod is not None
        flight.sequence = self._submit(request, flight, flight.pod)
        if flight.sequence is None:
            self.on_refused(flight)
        else:
            flight.sequence.prefilled = True

    def _start_transfer(self, handover: Handover, target: Port, size_bytes: float) -> None:
        ports = [self._port(handover.pod, handover.sequence), target]
        handover.transfer = Transfer(ports, size_bytes, partial(self._arrive, handover))
        self.links.start(handover.transfer)

    def _arrive(self, handover: Handover) -> None:
        flight = handover.flight
        sequence, pod, load = flight.sequence, flight.pod, flight.request.load
        assert sequence is not None
        assert pod is not None
        assert load is not None
        sequence.loading = False
        load.end_us = self.clock.now_us
        self._poke(pod)
        self._let_go(handover)

    def _let_go(self, handover: Handover) -> None:
        """Frees its blocks on the prefill replica, and aborts it there if it has not ended."""
        flight, pod, sequence = handover.flight, handover.pod, handover.sequence
        del self.handovers[flight.request.id]
        handover.transfer = None
        assert pod.replica is not None
        prefill = sequence.request
        if not sequence.gone:
            self._abort(sequence, pod)
            prefill.fail(flight.request.reason, self.clock.now_us)
        else:
            pod.replica.scheduler.ranks()[sequence.rank].pool.release(sequence)
            self._poke(pod)
        prefill.segments = ()
        pod.endpoint.in_flight -= 1
        pod.endpoint.pending_tokens -= handover.pending_tokens
        for watcher in self.prefill_watchers:
            watcher.on_end(flight.query, pod.endpoint, prefill.served_tokens)
        self.fleet.end_if_drained(pod)

    def _port(self, pod: Pod, sequence: Sequence) -> Port:
        """That of the GPUs that hold its KV."""
        key = int(pod.endpoint.index), int(sequence.rank)
        if key not in self._ports:
            pool = self.fleet.pools[pod.endpoint.pool]
            self._ports[key] = Port(pool.link_gbit_per_s * _BYTES_PER_US, pod.tally)
        return self._ports[key]


def _prefill_of(request: Request, replica: i64) -> Request:
    prefill = Request(request.input_tokens, 1, request.segments)
    prefill.id, prefill.arrival_us, prefill.replica = request.id, request.arrival_us, replica
    prefill.stream_name, prefill.stream_index = request.stream_name, request.stream_index
    prefill.priority, prefill.adapter = request.priority, request.adapter
    return prefill
