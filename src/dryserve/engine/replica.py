"""One server on the clock: a front end, a scheduler and a device."""

from collections import deque

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.graphs import padding_tables
from dryserve.engine.host import Host, HostCosts, overlapped_us
from dryserve.engine.loop import Service
from dryserve.engine.releases import nearest_release
from dryserve.engine.scheduler import Scheduler
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.engine.stages import Stages
from dryserve.engine.tally import Step, Tally
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.step import HOST_CPU, MEMORY_BANDWIDTH, Timer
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
        release = nearest_release(settings.version, settings.name)
        self.scheduler = Scheduler(settings, release)
        self.timer = timer
        self.host: HostCosts = host or Host(constants().fitted, settings.name)
        self.stages = Stages(settings.pipeline_parallel_size)
        self.max_model_len: i64 = settings.max_model_len
        self.longest_input: i64 = settings.max_model_len - 1  # With room for a token in answer.
        # A pipeline queues no batch beyond one for each stage, so async scheduling changes nothing.
        self.overlaps: bool = settings.async_scheduling and settings.pipeline_parallel_size == 1
        self.reach: i64 = timer.reach
        self.mixed_graphs, self.decode_graphs = padding_tables(settings, release, gpu_family)

        self.tally = Tally(keep_steps)
        # What /metrics shows: the scheduler as it was when the latest step's output came.
        self.shown_waiting: i64 = 0
        self.shown_running: i64 = 0
        self.shown_free_blocks: i64 = self.scheduler.pool.free
        self._accepted: i64 = 0
        self._front_end_free_us: i64 = 0
        self._inbox: deque[Sequence] = deque()
        self._inbox_us: i64 = NEVER
        self._latest_end_us: i64 = 0
        self._streamed_us: i64 = 0
        self._due: Batch | None = None  # Its output is what `wake_us` waits for.
        in_flight = 2 if self.overlaps else settings.pipeline_parallel_size
        # A ring of those scheduled ahead, to run after that one. `_oldest` comes due next.
        self._queued: list[Batch | None] = [None] * (in_flight - 1)
        self._oldest: i64 = 0

    def submit(self, request: Request) -> None:
        self.accept(request, request.arrival_us)

    def accept(self, request: Request, now_us: i64) -> Sequence | None:
        """The front end tokenises one request at a time, and refuses those that are too long."""
        request.routed_us = now_us
        work_us = self.host.front_end_us(request.input_tokens)
        self.tally.front_end_us += work_us
        self._front_end_free_us = max(self._front_end_free_us, now_us) + work_us
        ready_us = self._front_end_free_us + self.host.hand_over_us
        if request.input_tokens > self.longest_input:
            request.reject(TOO_LONG, ready_us)
            self.finished.append(request)
            return None
        sequence = Sequence(request, self.max_model_len, self.tally.gaps_of(request.stream_name))
        sequence.order = self._accepted
        sequence.ready_us = ready_us
        self._accepted += 1
        self._inbox.append(sequence)
        self._inbox_us = min(self._inbox_us, ready_us)
        if self.wake_us == NEVER:
            self.wake_us = ready_us
        return sequence

    def step(self) -> None:
        """One turn of vLLM's engine loop (EngineCore.step and step_with_batch_queue)."""
        now_us = self.wake_us
        scheduler = self.scheduler
        if self._due is not None:
            scheduler.apply(self._due, now_us, self.finished)
        self.shown_waiting = scheduler.waiting_count
        self.shown_running = len(scheduler.running)
        self.shown_free_blocks = scheduler.pool.free
        while self._inbox_us <= now_us:
            self._take_from_inbox()
        if not scheduler.running and not scheduler.waiting:
            self._due = None
            for index in range(len(self._queued)):
                self._queued[index] = None
            self.wake_us = self._inbox_us
            return

        scheduler.now_us = now_us
        batch = scheduler.schedule()
        ready_us = self._launch(batch, now_us)
        queued, oldest = self._queued, self._oldest
        if queued:
            self._due, queued[oldest] = queued[oldest], batch
            self._oldest = 0 if oldest + 1 == len(queued) else oldest + 1
        else:
            self._due = batch
        self.wake_us = ready_us if self._due is None else max(ready_us, self._due.end_us)

    def _take_from_inbox(self) -> None:
        sequence = self._inbox.popleft()
        self._inbox_us = self._inbox[0].ready_us if self._inbox else NEVER
        if not sequence.gone:
            self.scheduler.add(sequence)

    def _launch(self, batch: Batch, now_us: i64) -> i64:
        """Prices the batch and queues it on the device. Returns when the host is done with it."""
        shape = batch.shape
        if not shape.tokens:
            batch.end_us = now_us
            return now_us
        if self.reach:
            batch.measure_local(self.reach, self.timer.chunked)
        graphs = self.mixed_graphs if shape.prefills else self.decode_graphs
        graph_tokens: i64 = graphs[shape.tokens] if shape.tokens < len(graphs) else 0
        seconds, limit = self.timer.price(shape, graph_tokens)
        self.tally.joules_above_idle += self.timer.joules_above_idle
        device_us = i64(seconds * 1e6) + 1  # Rounded up, so that no step beats the physics.
        host_us = self.host.prepare_step_us(shape.sequences)
        stream_us = i64(self.host.stream_us_per_token * float(shape.sequences))
        stages = self.stages
        stage_us = device_us if stages.count == 1 else device_us // stages.count
        if max(host_us, stream_us) > stage_us:
            limit = HOST_CPU
        exposed_us: i64 = 0
        if self.overlaps:
            period_us = i64(overlapped_us(float(stage_us), float(host_us)))
            exposed_us = period_us - max(stage_us, host_us)

        ready_us = now_us + host_us + exposed_us
        # Steps come no faster than the front end can stream their tokens.
        start_us = max(max(ready_us, stages.free_us + exposed_us), self._streamed_us)
        self._streamed_us = start_us + stream_us
        batch.graph_tokens = graph_tokens
        batch.end_us = stages.run(start_us, device_us, self.timer.head_s)
        # The time since the step before it left, or since the replica was idle.
        spent_us = batch.end_us - max(now_us, self._latest_end_us)
        self._latest_end_us = batch.end_us
        self._note(batch, limit, start_us, spent_us)
        return ready_us

    def _note(self, batch: Batch, limit: i64, start_us: i64, spent_us: i64) -> None:
        tally, shape = self.tally, batch.shape
        if shape.prefills:
            tally.by_limit[limit].with_prefill_us += spent_us
        else:
            tally.by_limit[limit].decode_only_us += spent_us
        # Spending the whole budget is no loss in a step whose time grows with its tokens.
        budget_binds = not batch.budget and limit in (MEMORY_BANDWIDTH, HOST_CPU)
        if batch.short_of_blocks:
            tally.short_of_blocks_us += spent_us
        elif batch.short_of_slots or budget_binds:
            tally.batch_full_us += spent_us
        if tally.steps is not None:
            pool = self.scheduler.pool
            step = Step(shape, limit, start_us, batch.end_us)
            step.graph_tokens = batch.graph_tokens
            step.waiting = self.scheduler.waiting_count
            step.preempted = len(batch.preempted)
            step.kv_usage = 1 - float(pool.free) / float(pool.usable)
            tally.steps.append(step)
