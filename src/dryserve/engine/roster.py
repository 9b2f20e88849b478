"""What a scheduler holds: its rules, and the sequences that wait and run."""

from heapq import heappop, heappush

from mypy_extensions import i64

from dryserve.engine.adapters import Adapters
from dryserve.engine.batch import Batch
from dryserve.engine.block_pool import BlockPool
from dryserve.engine.connector import Connector
from dryserve.engine.cruise import LARGEST_BLOCK, Cruise
from dryserve.engine.drafts import Drafts
from dryserve.engine.hybrid_pool import HybridPool
from dryserve.engine.kv_groups import FULL_ATTENTION
from dryserve.engine.pool import Pool
from dryserve.engine.releases import Release
from dryserve.engine.sequence import Sequence, take_out
from dryserve.engine.settings import EngineSettings
from dryserve.workload.request import NEVER, Request


class Roster:
    def __init__(self, settings: EngineSettings, release: Release) -> None:
        self.max_num_seqs: i64 = settings.max_num_seqs
        self.budget: i64 = settings.max_num_batched_tokens
        # A prompt up to this long waits for a step that has room for all of it.
        self.longest_whole_prompt: i64 = 0
        if not settings.enable_chunked_prefill:
            self.longest_whole_prompt = NEVER
        elif release.keeps_prompts_whole:
            self.longest_whole_prompt = settings.max_num_batched_tokens // 2
        self.stretches_budget: bool = release.is_blink  # For one prompt that is longer than it.
        threshold = settings.long_prefill_token_threshold
        self.chunk_cap: i64 = threshold if threshold and settings.enable_chunked_prefill else NEVER
        self.reserve_full_isl: bool = settings.scheduler_reserve_full_isl
        self.watermark_blocks: i64 = int(settings.watermark * settings.num_gpu_blocks)
        self.by_priority: bool = settings.scheduling_policy == "priority"
        self.caps_lone_request: bool = release.caps_lone_request
        self.self_preemption_ends_pass: bool = release.self_preemption_ends_pass
        self.prefills_run_alone: bool = release.prefills_run_alone
        self.reserves_output: bool = release.reserves_output
        self.stages: i64 = settings.pipeline_parallel_size
        self.pipelined: bool = self.stages > 1
        pool_type = BlockPool if settings.kv_groups == FULL_ATTENTION else HybridPool
        self.pool: Pool = pool_type(settings, release.frees_unhashed_to_front)
        cuts_freely = settings.enable_chunked_prefill and not self.pool.cuts_chunks
        self.spreads: bool = self.pipelined and cuts_freely and settings.rules.spreads_prefills
        self.running: list[Sequence] = []  # In order of admission.
        # A heap. With all urgencies equal it is vLLM's FIFO: a victim is then the latest to have
        # been admitted, so its arrival puts it back at the front. One that is gone stays in it
        # until it would be first.
        self.waiting: list[tuple[i64, i64, Sequence]] = []
        self.waiting_count: i64 = 0  # With those that are parked, or wait for an adapter's slot.
        self.usable_blocks: i64 = self.pool.usable
        # Each is there only if its mechanism is on.
        self.drafts: Drafts | None = None
        self.adapters: Adapters | None = None
        self.connector: Connector | None = None
        self.cruise: Cruise | None = None
        self.may_abort = False  # Set before any sequence is added that may be.
        self.started: list[Request] = []  # Got their first token. The reader clears it.
        self.steps: i64 = 0
        self.now_us: i64 = 0  # Only for the requests' records.

    def start_cruise(self) -> None:
        """If its rules allow. A batch then lists only some of its sequences."""
        if not isinstance(self.pool, BlockPool) or self.pool.block_size > LARGEST_BLOCK:
            return
        reads_all = self.drafts is not None or self.adapters is not None or self.reserves_output
        if not (reads_all or self.pipelined or self.prefills_run_alone):
            self.cruise = Cruise(self.running, self.pool)

    def running_count(self) -> i64:
        return len(self.running)

    def free_blocks(self) -> i64:
        return self.pool.free

    def kv_usage(self) -> float:
        return 1 - float(self.free_blocks()) / float(self.usable_blocks)

    def add(self, sequence: Sequence) -> None:
        if self.adapters is not None and not sequence.was_preempted:
            self.adapters.count(sequence, 1)
        sequence.urgency = -sequence.request.priority if self.by_priority else 0
        sequence.queued = True
        self.waiting_count += 1
        heappush(self.waiting, (sequence.urgency, sequence.order, sequence))

    def abort(self, sequence: Sequence) -> None:
        """Its client has left. Steps in flight still run, and yield it nothing."""
        if self.cruise is not None and sequence.leaves_at != NEVER:
            self.cruise.break_up()
        sequence.hands_over = False
        sequence.request.served_tokens = sequence.known - sequence.request.input_tokens
        sequence.gaps.take_back(sequence.token_times_us or [])
        self._remove(sequence)

    def unqueue(self, sequence: Sequence) -> None:
        sequence.queued = False
        self.waiting_count -= 1
        while self.waiting and not self.waiting[0][2].queued:
            heappop(self.waiting)

    def start_running(self, sequence: Sequence) -> None:
        self.running.append(sequence)
        sequence.running = True
        if not sequence.was_preempted:
            sequence.request.scheduled_us = self.now_us
        if self.adapters is not None:
            self.adapters.take_slot(sequence, self.waiting)

    def run(self, batch: Batch, sequence: Sequence, tokens: i64) -> None:
        batch.add(sequence, tokens)
        if self.drafts is not None:
            batch.budget = max(i64(0), batch.budget - sequence.drafts - self.drafts.spare)
        # Blocks are cached before the forward pass, so a later request in this step can hit them.
        # A pending token is not known yet, and cannot be.
        settled = min(sequence.computed, sequence.known)
        if settled >= sequence.next_full_at:
            self.pool.cache_full_blocks(sequence, settled)

    def finish(self, sequence: Sequence, now_us: i64) -> Request:
        request = sequence.request
        request.end_us = now_us
        request.served_tokens = sequence.known - request.input_tokens
        self._remove(sequence)
        return request

    def _remove(self, sequence: Sequence) -> None:
        sequence.gone = True
        sequence.last_partial_step = NEVER  # So that a step in flight yields it nothing.
        if self.adapters is not None and (sequence.running or sequence.queued or sequence.parked):
            self.adapters.count(sequence, -1)
        if sequence.running:
            position = take_out(self.running, sequence)
            if self.cruise is not None and position < self.cruise.front:
                self.cruise.front -= 1
            if not sequence.hands_over:
                self.pool.release(sequence)
        elif sequence.queued:
            self.unqueue(sequence)
        elif sequence.parked and self.connector is not None:
            self.connector.unpark(sequence)
            self.waiting_count -= 1
            sequence.computed = 0  # Nothing of what it was loading can be found.
            self.pool.release(sequence)
