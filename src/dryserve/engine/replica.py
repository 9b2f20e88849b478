"""One server on the clock: a front end, a scheduler and a device."""

from collections import deque

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.bookkeeping import note_contention, note_step, step_record
from dryserve.engine.connector import Connector
from dryserve.engine.graphs import padding_tables
from dryserve.engine.host import Host, HostCosts, overlapped_us
from dryserve.engine.host_threads import HostThreads
from dryserve.engine.loop import Service
from dryserve.engine.scheduler import Scheduler
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.engine.stages import Stages
from dryserve.engine.tally import Tally
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.gpu.step_time import launched_in
from dryserve.hardware.step import HOST_CPU, INTERCONNECT, BatchShape, Timer
from dryserve.workload.request import NEVER, TOO_LONG, Request


class Replica(Service):
    def __init__(
        self,
        settings: EngineSettings,
        timer: Timer,
        gpu_family: str,  # Empty for a device with no CUDA graphs.
        keep_steps: bool,
        host: HostCosts | None = None,
    ) -> None:
        super().__init__()
        release = settings.release
        self.scheduler = Scheduler(settings, release)
        self.connectors: list[Connector] = []  # Of its ranks, if KV can come from outside.
        self.timer = timer
        self.host: HostCosts = host or Host(constants().fitted, settings.name)
        self.threads = HostThreads(self.host)
        self.stages = Stages(settings.pipeline_parallel_size)
        self.max_model_len: i64 = settings.max_model_len
        self.longest_input: i64 = settings.max_model_len - 1  # With room for a token in answer.
        # A pipeline queues no batch beyond one for each stage, so async scheduling changes nothing.
        self.overlaps: bool = settings.async_scheduling and settings.pipeline_parallel_size == 1
        self.reach: i64 = timer.reach
        self.mixed_graphs, self.decode_graphs = padding_tables(settings, release, gpu_family)

        self.tally = Tally(keep_steps)
        self.tally.threads = self.threads.cores.threads
        # What /metrics shows: the scheduler as it was when the latest step's output came.
        self.shown_waiting: i64 = 0
        self.shown_running: i64 = 0
        self.shown_free_blocks: i64 = self.scheduler.pool.free
        self._accepted: i64 = 0
        self._inbox: deque[Sequence] = deque()  # In the order that they reach the scheduler.
        self._inbox_us: i64 = NEVER
        self._latest_end_us: i64 = 0
        self._idle_since_us: i64 = 0  # NEVER while it has requests to serve.
        self._late_us: i64 = 0  # Of this turn of the loop, since its thread was off its core.
        self._due: Batch | None = None  # Its output is what `wake_us` waits for.
        in_flight = 2 if self.overlaps else settings.pipeline_parallel_size
        # A ring of those scheduled ahead, to run after that one. `_oldest` comes due next.
        self._queued: list[Batch | None] = [None] * (in_flight - 1)
        self._oldest: i64 = 0

    def start_cruise(self) -> None:
        """For a caller that reads no sequence until it has ended."""
        if type(self) is Replica and not self.reach:  # The others go through each batch.
            self.scheduler.start_cruise()

    def submit(self, request: Request) -> None:
        self.accept(request, request.arrival_us)

    def accept(self, request: Request, now_us: i64) -> Sequence | None:
        """The front end tokenises it, and refuses it if it is too long.

        The way back to the client is the same for all its tokens, and so is charged on the way in.
        """
        request.routed_us = now_us
        ready_us = self.threads.take_in(now_us, request.input_tokens)
        ready_us += self.host.hand_over_us + self.threads.stream_delay_us
        if request.input_tokens > self.longest_input:
            request.reject(TOO_LONG, ready_us)
            self.finished.append(request)
            return None
        sequence = Sequence(request, self.max_model_len, self.tally.gaps_of(request.stream_name))
        self._post(sequence, ready_us)
        return sequence

    def step(self) -> None:
        """One turn of vLLM's engine loop (EngineCore.step and step_with_batch_queue)."""
        now_us = self.wake_us
        scheduler = self.scheduler
        if self._due is not None:
            scheduler.apply(self._due, now_us, self.finished)
        self.shown_waiting = scheduler.waiting_count
        self.shown_running = scheduler.running_count()
        self.shown_free_blocks = scheduler.free_blocks()
        while self._inbox_us <= now_us:
            self._take_from_inbox()
        if not self.shown_running and not scheduler.waiting_count:
            self._rest(now_us)
            return

        scheduler.now_us = now_us
        batch = scheduler.schedule()
        if self.connectors and self._stalls(batch, now_us):
            return
        ready_us = self._launch(batch, now_us)
        queued, oldest = self._queued, self._oldest
        if queued:
            self._due, queued[oldest] = queued[oldest], batch
            self._oldest = 0 if oldest + 1 == len(queued) else oldest + 1
        else:
            self._due = batch
        self._await_output(ready_us if self._due is None else max(ready_us, self._due.end_us))

    def poke(self, now_us: i64) -> None:
        """Something outside its own steps has freed blocks, or has filled them."""
        if self._idle_since_us != NEVER:
            self.wake_us = min(self.wake_us, now_us)

    def _stalls(self, batch: Batch, now_us: i64) -> bool:
        """Rests if all its requests wait for KV to arrive, or for blocks that are kept for it."""
        is_stalled = not (batch.sequences or batch.preempted or self.scheduler.running_count())
        if is_stalled and not any(ahead and ahead.sequences for ahead in self._queued):
            self.shown_waiting = self.scheduler.waiting_count
            self.shown_free_blocks = self.scheduler.free_blocks()
            self._rest(now_us)
            for connector in self.connectors:
                self.wake_us = min(self.wake_us, connector.next_us)
            return True
        if self._idle_since_us != NEVER:
            self._idle_since_us = NEVER
            self.threads.set_active(True)
        return False

    def _post(self, sequence: Sequence, ready_us: i64) -> None:
        sequence.ready_us = ready_us
        inbox = self._inbox
        place = len(inbox)
        while place and inbox[place - 1].ready_us > ready_us:  # Another API process was slower.
            place -= 1
        if place == len(inbox):
            inbox.append(sequence)
        else:
            inbox.insert(place, sequence)
        self._inbox_us = min(self._inbox_us, ready_us)
        if self._idle_since_us != NEVER:
            self.wake_us = min(self.wake_us, self._inbox_us)

    def _take_from_inbox(self) -> None:
        sequence = self._inbox.popleft()
        self._inbox_us = self._inbox[0].ready_us if self._inbox else NEVER
        if self._idle_since_us != NEVER:
            intake_us = sequence.ready_us - self.host.hand_over_us - sequence.request.routed_us
            self.tally.starved_us += min(intake_us, sequence.ready_us - self._idle_since_us)
            self._idle_since_us = NEVER
            self.threads.set_active(True)
        if not sequence.gone:
            sequence.order = self._accepted
            self._accepted += 1
            self._enqueue(sequence)

    def _enqueue(self, sequence: Sequence) -> None:
        self.scheduler.add(sequence)

    def _rest(self, now_us: i64) -> None:
        self._due = None
        for index in range(len(self._queued)):
            self._queued[index] = None
        self._idle_since_us = now_us
        self._late_us = 0
        self.threads.set_active(False)
        self.wake_us = self._inbox_us

    def _await_output(self, end_us: i64) -> None:
        self.wake_us = self.threads.notice(end_us)
        self._late_us = self.wake_us - end_us

    def _graph_tokens(self, shape: BatchShape) -> i64:
        graphs = self.mixed_graphs if shape.prefills else self.decode_graphs
        return graphs[shape.tokens] if shape.tokens < len(graphs) else 0

    def _step_work_us(self, shape: BatchShape) -> i64:
        return self.host.prepare_step_us(shape.sequences)

    def _launch(self, batch: Batch, now_us: i64) -> i64:
        """Prices the batch and queues it on the device. Returns when the host is done with it."""
        shape, threads, stages, tally = batch.shape, self.threads, self.stages, self.tally
        if not shape.tokens:
            batch.end_us = now_us
            return now_us
        work_us = self._step_work_us(shape)
        prepared_us = threads.prepare(now_us, work_us)
        device_us, stalled_us, limit = self._price(batch, max(prepared_us, stages.free_us))
        stage_us = device_us if stages.count == 1 else device_us // stages.count
        exposed_us: i64 = 0
        if self.overlaps:
            host_us = i64(float(work_us) * threads.engine.stretch)
            period_us = i64(overlapped_us(float(stage_us), float(host_us)))
            exposed_us = period_us - max(stage_us, host_us)

        ready_us = prepared_us + exposed_us
        # Steps come no faster than the front end can stream their tokens.
        start_us = max(max(ready_us, stages.free_us + exposed_us), threads.streams.free_us)
        stream_us = threads.stream(start_us, shape.sequences)
        due_us = now_us - self._late_us
        gap_us = start_us - max(due_us, stages.free_us)
        tally.gap_us += gap_us
        logits_us: i64 = 0
        if self.host.logits_us_per_sequence:
            logits_us = threads.process_logits(start_us + device_us, shape.sequences)
            tally.logits_us += logits_us
        if max(prepared_us - due_us, max(stream_us, logits_us)) > stage_us:
            limit = HOST_CPU
        head_s = self.timer.head_s + float(logits_us) * 1e-6
        batch.end_us = stages.run(start_us, device_us + logits_us, head_s)
        # The time since the step before it left, or since the replica was idle.
        spent_us = batch.end_us - max(due_us, self._latest_end_us)
        note_step(tally, batch, limit, spent_us)
        if not threads.cores.are_quiet:
            note_contention(tally, threads, start_us, spent_us, gap_us + stalled_us + logits_us)
        self._latest_end_us = batch.end_us
        if tally.steps is not None:
            step = step_record(self.scheduler, batch, limit, start_us)
            step.scheduled_us, step.prepared_us, step.stream_us = now_us, prepared_us, stream_us
            step.gap_us, step.stalled_us, step.logits_us = gap_us, stalled_us + logits_us, logits_us
            tally.steps.append(step)
        return ready_us

    def _price(self, batch: Batch, start_us: i64) -> tuple[i64, i64, i64]:
        """Its time on the device, how long a stage waits for launches, and what limits it."""
        timer, stages = self.timer, self.stages.count
        shape = self._shape_to_price(batch)
        batch.graph_tokens = self._graph_tokens(shape)
        seconds, limit = timer.price(shape, batch.graph_tokens)
        self.tally.joules_above_idle += timer.joules_above_idle
        stalled_us: i64 = 0
        if timer.launch_s:
            work_us = max(i64(1), i64(timer.launch_s * 1e6) // stages)
            took_us = self.threads.launch(start_us, work_us)
            if took_us != work_us:
                pace = float(took_us) / float(work_us)
                seconds, limit = launched_in(timer, timer.launch_s * pace)
            stalled_us = i64((seconds - timer.kernels_s) * 1e6) // stages
            self.tally.launch_wait_us += stalled_us
        device_us = i64(seconds * 1e6) + 1  # Rounded up, so that no step beats the physics.
        if batch.load_us:
            self.tally.adapter_load_us += batch.load_us
            limit = INTERCONNECT if batch.load_us > device_us else limit
        return device_us + batch.load_us, stalled_us, limit

    def _shape_to_price(self, batch: Batch) -> BatchShape:
        if self.reach:
            batch.measure_local(self.reach, self.timer.chunked)
        return batch.shape
