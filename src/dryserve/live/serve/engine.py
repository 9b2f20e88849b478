"""Runs a replica against the wall clock, fed by the ring.

The replica's clock is the wall clock itself. A step that runs late still happens at its own time,
and a request still arrives when the front end says it did, so no error adds up.
"""

import time
from collections import deque
from collections.abc import Callable

from dryserve.cluster.pool import Pool
from dryserve.engine.sequence import Sequence
from dryserve.live.serve.engine_port import EnginePort
from dryserve.live.serve.lag import LATE_US
from dryserve.live.serve.memory import RingMemory, Stat, clock_us
from dryserve.live.serve.pieces import Pieces
from dryserve.workload.request import NEVER, US_PER_S, Request

_POLL_US = 2000  # It delays only a first token that is due sooner than this.
_STEPS_A_TURN = 64  # When it is behind, it still publishes and hears cancels this often.
_REQUESTS_A_TALLY = 1024


class _Job:
    """A request, from when its slot is claimed."""

    def __init__(self, slot: int, request: Request) -> None:
        self.slot = slot
        self.request = request
        self.sequence: Sequence | None = None  # From when the clock reaches its arrival.
        self.tokens = 0  # This and the rest are as they were last published.
        self.paused = False
        self.preemptions = 0


class PacedEngine:
    def __init__(self, pool: Pool, memory: RingMemory) -> None:
        self.replica = pool.new_replica()
        self.replica.scheduler.may_abort = True
        self._seed = pool.seed * 65_537  # That of a simulation's first replica.
        self._pieces = Pieces(pool.server.settings)
        self._port = EnginePort(memory)
        self._stats = memory.stats
        self._stats[Stat.DUE_US] = NEVER
        self._jobs: dict[int, _Job] = {}  # By slot.
        self._by_request: dict[Request, _Job] = {}
        self._arrivals: deque[_Job] = deque()
        self._answering: dict[_Job, Sequence] = {}
        self._accepted = 0
        self._reached_us = 0  # The time of the latest step or arrival.

    def run(self, is_wanted: Callable[[], bool]) -> None:
        while is_wanted():
            self.turn(clock_us())
            nap_us = min(self.next_us - clock_us(), _POLL_US)
            if nap_us > 0:
                time.sleep(nap_us / US_PER_S)

    @property
    def next_us(self) -> int:
        return min(self.replica.wake_us, self._arrival_us)

    @property
    def _arrival_us(self) -> int:
        return self._arrivals[0].request.arrival_us if self._arrivals else NEVER

    def turn(self, now_us: int) -> None:
        """Does what is due by then."""
        self._claim()
        for slot in self._port.cancelled():
            self._abort(self._jobs[slot])
            if self.replica.connectors:  # Others may have been waiting for its blocks.
                self.replica.poke(max(now_us, self._reached_us))
        steps = 0
        while self.next_us <= now_us and steps < _STEPS_A_TURN:
            if self.replica.wake_us <= self._arrival_us:
                self._step(now_us)
                steps += 1
            else:
                self._accept(self._arrivals.popleft())
        if steps:
            self._publish()
        self._stats[Stat.DUE_US] = self.next_us

    def _claim(self) -> None:
        for slot, payload in self._port.claim():
            segments = self._pieces.segments(payload.pieces)
            request = Request(payload.input_tokens, payload.output_tokens, segments)
            request.arrival_us, request.priority = payload.arrival_us, payload.priority
            job = self._jobs[slot] = self._by_request[request] = _Job(slot, request)
            self._arrivals.append(job)

    def _accept(self, job: _Job) -> None:
        replica, request = self.replica, job.request
        # The front end may take long enough over a prompt for the clock to pass its arrival.
        self._reached_us = request.arrival_us = max(request.arrival_us, self._reached_us)
        if not self._accepted and not replica.threads.cores.are_quiet:
            replica.threads.cores.begin(request.arrival_us, self._seed)
        if not self._accepted % _REQUESTS_A_TALLY:
            replica.tally.gaps.clear()  # Nobody reads it, and it would grow for ever.
        request.id = self._accepted
        self._accepted += 1
        job.sequence = replica.accept(request, request.arrival_us)

    def _step(self, now_us: int) -> None:
        late_us = now_us - self.replica.wake_us
        self._stats[Stat.STEPS] += 1
        if late_us > LATE_US:
            self._stats[Stat.LATE_BY_US] = late_us
            self._stats[Stat.LATE_STEPS] += 1
        self._reached_us = max(self._reached_us, self.replica.wake_us)
        self.replica.step()

    def _abort(self, job: _Job) -> None:
        if job.sequence is None:
            self._arrivals.remove(job)
        else:
            self.replica.scheduler.abort(job.sequence)
        self._end(job)

    def _publish(self) -> None:
        """The statistics go first, so that a client who has its answer finds it counted."""
        replica, port, stats = self.replica, self._port, self._stats
        stats[Stat.RUNNING] = replica.shown_running
        stats[Stat.WAITING] = replica.shown_waiting
        stats[Stat.USED_BLOCKS] = replica.scheduler.usable_blocks - replica.shown_free_blocks
        for request in replica.scheduler.started:
            self._start(self._by_request[request])
        replica.scheduler.started.clear()
        for request in replica.finished:
            self._end(self._by_request[request])
        replica.finished.clear()

        generated = 0
        for job, sequence in self._answering.items():
            tokens = sequence.known - job.request.input_tokens
            if tokens != job.tokens:
                generated += tokens - job.tokens
                job.tokens = tokens
                port.publish(job.slot, tokens)
            if job.paused == sequence.running:
                job.paused = not job.paused
                (port.ring.pause if job.paused else port.ring.resume)(job.slot)
                self._count_preemptions(job)
        stats[Stat.GENERATED_TOKENS] += generated

    def _start(self, job: _Job) -> None:
        assert job.sequence is not None
        self._answering[job] = job.sequence
        self._port.ring.start_decoding(job.slot)
        self._stats[Stat.PROMPT_TOKENS] += job.request.input_tokens
        self._stats[Stat.CACHED_TOKENS] += job.request.cached_tokens

    def _end(self, job: _Job) -> None:
        request = job.request
        del self._jobs[job.slot], self._by_request[request]
        self._answering.pop(job, None)
        self._stats[Stat.GENERATED_TOKENS] += request.served_tokens - job.tokens
        self._count_preemptions(job)
        queued_us = 0
        if job.sequence is not None and request.scheduled_us != NEVER:
            queued_us = request.scheduled_us - job.sequence.ready_us
        self._port.complete(job.slot, request.served_tokens, request.cached_tokens, queued_us)

    def _count_preemptions(self, job: _Job) -> None:
        self._stats[Stat.PREEMPTIONS] += job.request.preemptions - job.preemptions
        job.preemptions = job.request.preemptions
