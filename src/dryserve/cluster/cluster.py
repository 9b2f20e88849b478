"""The gateway and all replicas, on one clock."""

from mypy_extensions import i64

from dryserve.cluster.gateway import Gateway
from dryserve.cluster.pod import Pod
from dryserve.cluster.policies.precise_index import PreciseIndex
from dryserve.cluster.series import Sampler
from dryserve.engine.loop import Service
from dryserve.engine.replica import Replica
from dryserve.workload.request import NEVER, Request


class Cluster(Service):
    """With `lags`, replicas are brought up to date only when they are about to be looked at.

    Each then takes several steps in a row, while it is in the processor's cache. No result
    changes, provided that neither a policy nor a client reacts to an answer.
    """

    def __init__(self, gateway: Gateway, lags: bool) -> None:
        super().__init__()
        self.lags = lags
        self.gateway = gateway
        self.finished = gateway.finished
        self.fleet = gateway.dispatcher.fleet
        self.clock = self.fleet.clock
        self.agenda = self.fleet.agenda
        self.sampler = Sampler(self.fleet, gateway.lanes)
        self._scrape_us: i64 = self.clock.start_us

    def submit(self, request: Request) -> None:
        while self.clock.alarm_us <= request.arrival_us:
            self._reach(self.clock.alarm_us)
            self.clock.ring()
        self._reach(request.arrival_us)
        self.gateway.receive(request)
        self._set_wake()

    def step(self) -> None:
        clock, agenda = self.clock, self.agenda
        if clock.alarm_us < agenda.next_us:
            self._reach(clock.alarm_us)
            clock.ring()
        else:
            self._reach(self.wake_us)
            pod = agenda.pods[0]
            if pod.replica is None:  # It has ended since.
                agenda.move_first(NEVER)
            else:
                self._step(pod, pod.replica)
        self._set_wake()

    def _step(self, pod: Pod, replica: Replica) -> None:
        gateway, scheduler = self.gateway, replica.scheduler
        self._publish(pod)  # vLLM sends a step's KV events with its output.
        while replica.wake_us <= self.clock.now_us:
            replica.step()
        self.agenda.move_first(replica.wake_us)
        if replica.wake_us == NEVER:
            self._publish(pod)
        if replica.connectors:
            gateway.dispatcher.move_kv(pod, replica)
        if scheduler.started:
            for request in scheduler.started:
                gateway.note_first_token(request, pod)
            scheduler.started.clear()
        if replica.finished:
            for request in replica.finished:
                gateway.end(gateway.flights[request.id])
            replica.finished.clear()

    def _publish(self, pod: Pod) -> None:
        index = self.gateway.dispatcher.index
        if self.fleet.publishes_kv_events and isinstance(index, PreciseIndex):
            for events in (pod.events, pod.host_events):
                if events:
                    on_host = events is pod.host_events
                    index.publish(pod.endpoint, events.copy(), self.clock.now_us, on_host)
                    events.clear()

    def _reach(self, now_us: i64) -> None:
        """Scrapes and samples need no events: nothing has changed since they fell due."""
        self.clock.now_us = now_us
        if now_us >= self._scrape_us:
            self._scrape_us = self.clock.next_tick_us(self.gateway.scrape_us)
            self.fleet.scrape(self._scrape_us - self.gateway.scrape_us)
        if now_us >= self.sampler.next_us:
            self.sampler.sample_until(now_us)

    def _set_wake(self) -> None:
        """With no request open, alarms wait for the next, and so never prolong a run."""
        self.wake_us = self.agenda.next_us
        if self.clock.alarm_us < self.wake_us and self.gateway.flights:
            self.wake_us = self.clock.alarm_us
        elif self.lags:
            next_look_us = min(min(self._scrape_us, self.sampler.next_us), self.clock.alarm_us)
            self.wake_us = max(self.wake_us, next_look_us - 1)
