"""vLLM V1's scheduler (Scheduler and AsyncScheduler in vllm/v1/core/sched).

Synchronous scheduling applies each batch before it schedules the next; asynchronous scheduling
applies it one step later, and a pipeline several. Batches must be applied in order.
"""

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
from dryserve.engine.pipeline import spread_budget
from dryserve.engine.plain_decodes import run_plain_decodes
from dryserve.engine.pool import Pool
from dryserve.engine.releases import Release
from dryserve.engine.sequence import Sequence, take_out
from dryserve.engine.settings import EngineSettings
from dryserve.workload.request import NEVER, Request


class Scheduler:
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

    def ranks(self) -> list["Scheduler"]:
        """Those that hold its requests: several with data-parallel attention."""
        return [self]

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

    def schedule(self) -> Batch:
        batch = Batch(self.steps, self.budget)
        self.steps += 1
        if self.spreads:
            batch.budget = spread_budget(self.budget, self.stages, self.running, self.waiting)
        alone = len(self.running) + self.waiting_count < 2
        cap = self.chunk_cap
        if alone and not self.caps_lone_request:
            cap = NEVER
        if self.drafts is not None:
            batch.budget -= self.drafts.spare
        is_open = self.connector is None or self._resume_loaded(self.connector, batch)
        self._continue_running(batch, cap, self.prefills_run_alone)
        if is_open and not batch.preempted:
            self._admit_waiting(batch, cap)
        if self.prefills_run_alone and not batch.sequences:
            self._continue_running(batch, cap, False)
        if self.drafts is not None:
            self.drafts.close(batch)
        if self.adapters is not None:
            self.adapters.load(batch)
        return batch

    def apply(self, batch: Batch, now_us: i64, finished: list[Request]) -> None:
        """Hands out the tokens that the batch yielded, and adds those that end to `finished`."""
        if self.drafts is not None:
            self.drafts.verify(batch)
        if self.cruise is not None:
            self.cruise.apply(batch, now_us)
        for sequence in batch.sequences:
            if sequence.last_partial_step >= batch.step:
                continue
            sequence.pending -= 1
            # One that was preempted since still gets its token, but has no blocks to cache.
            if sequence.known >= sequence.next_full_at and sequence.running:
                self.pool.cache_full_blocks(sequence, sequence.known)
            if not sequence.gain_token(now_us) and sequence.note_new_gap(now_us):
                sequence.request.first_token_us = now_us
                self.started.append(sequence.request)
                if self.connector is not None:
                    self.connector.note_prefilled(sequence)
            if sequence.known >= sequence.final_length:
                finished.append(self._finish(sequence, now_us))
        if self.may_abort:
            batch.log_tokens(now_us)

    def _continue_running(self, batch: Batch, cap: i64, only_prefills: bool) -> None:
        running, drafts = self.running, self.drafts
        index: i64 = 0 if self.cruise is None else self.cruise.schedule(batch, not self.may_abort)
        while True:
            if not only_prefills and not self.pipelined and drafts is None:
                index = run_plain_decodes(running, index, self.pool, batch)
            if index == len(running) or batch.budget <= 0:
                return
            sequence = running[index]
            index += 1
            target = sequence.known + sequence.pending
            if target >= sequence.final_length:  # Its last token is on the way.
                continue
            if self.pipelined and sequence.pending:  # The first stage needs that token.
                continue
            if only_prefills and not sequence.is_prefilling():
                continue
            tokens = min(target - sequence.computed, min(cap, batch.budget))
            if self.pool.cuts_chunks:
                tokens = self.pool.cut(sequence, sequence.computed, tokens)
                if not tokens:
                    continue
            length = sequence.computed + tokens
            if drafts is not None:
                drafts.offer(sequence, min(cap, batch.budget))
                length = drafts.slots_for(sequence, length)
            if length > sequence.slots and not self.pool.grow(sequence, length):
                index = self._make_room(batch, sequence, length, index)
                if not sequence.running:
                    if self.self_preemption_ends_pass:
                        return
                    continue
            self._run(batch, sequence, tokens)

    def _admit_waiting(self, batch: Batch, cap: i64) -> None:
        """Nobody overtakes a head that lacks blocks or budget, and admission never preempts."""
        pool, adapters = self.pool, self.adapters
        if adapters is not None and self.waiting_count:
            adapters.note_running(self.running)
        while self.waiting_count and batch.budget > 0:
            if len(self.running) >= self.max_num_seqs:
                batch.short_of_slots = True
                return
            if adapters is not None:
                adapters.put_next_first(self.waiting, batch)
            if not self.waiting:
                return
            sequence = self.waiting[0][2]
            if sequence.pending:  # It was preempted, and its token is still in the pipeline.
                return
            cached, budget = pool.find_prefix(sequence), batch.budget
            if self.connector is not None:
                outside = self.connector.find(sequence, cached)
                if outside > cached:
                    if self._start_load(self.connector, sequence, outside):
                        continue
                    batch.short_of_blocks = True
                    return
            if budget < sequence.known - cached <= self.longest_whole_prompt:
                if batch.sequences or not self.stretches_budget:
                    return
                budget = sequence.known - cached
            tokens = min(sequence.known - cached, min(cap, budget))
            if pool.cuts_chunks:
                tokens = pool.cut(sequence, cached, tokens)
                if not tokens:
                    return
            chunk_end = self._slots_for(sequence, cached + tokens)
            if self._blocks_to_admit(sequence, chunk_end) > pool.free:
                batch.short_of_blocks = True
                return

            batch.budget = budget
            self._unqueue(sequence)
            self._start_running(sequence)
            sequence.computed = cached
            if not sequence.was_preempted:
                sequence.request.cached_tokens = cached
            pool.attach(sequence)
            pool.grow(sequence, chunk_end)
            self._run(batch, sequence, tokens)

    def _start_running(self, sequence: Sequence) -> None:
        self.running.append(sequence)
        sequence.running = True
        if not sequence.was_preempted:
            sequence.request.scheduled_us = self.now_us
        if self.adapters is not None:
            self.adapters.take_slot(sequence, self.waiting)

    def _slots_for(self, sequence: Sequence, length: i64) -> i64:
        return length if self.drafts is None else self.drafts.slots_for(sequence, length)

    def _blocks_to_admit(self, sequence: Sequence, chunk_end: i64) -> i64:
        """How many must be free. It takes only those of its first chunk."""
        needed = self.watermark_blocks if self.running else i64(0)
        length = max(sequence.known, chunk_end) if self.reserve_full_isl else chunk_end
        if self.reserves_output:
            length = max(length, self._slots_to_finish(sequence))
            for other in self.running + (self.connector.parked if self.connector else []):
                needed += max(i64(0), self.pool.still_needs(other, self._slots_to_finish(other)))
        return needed + self.pool.admission_needs(length)

    def _slots_to_finish(self, sequence: Sequence) -> i64:
        return self._slots_for(sequence, sequence.final_length - 1)  # The last is never fed back.

    def _start_load(self, connector: Connector, sequence: Sequence, tokens: i64) -> bool:
        """Only if every prompt that is under way can still be finished, or loads could deadlock."""
        needed = self._blocks_to_admit(sequence, self._slots_for(sequence, sequence.known))
        if not self.reserves_output:
            for other in self.running + connector.parked:
                if other.parked or other.is_prefilling():
                    needed += self._blocks_to_sample(other)
        if needed > self.pool.free:
            return False
        self._unqueue(sequence)
        self.waiting_count += 1
        connector.start(sequence, tokens, self.now_us)
        return True

    def _resume_loaded(self, connector: Connector, batch: Batch) -> bool:
        """They hold blocks, and so go first. False if one lacks more, and holds up the queue."""
        connector.catch_up(self.now_us)  # Also past the loads of those that were aborted.
        if not connector.parked:
            return True
        if self.adapters is not None:
            self.adapters.note_running(self.running)
        for sequence in [sequence for sequence in connector.parked if not sequence.loading]:
            if len(self.running) >= self.max_num_seqs:
                batch.short_of_slots = True
                break
            if self.adapters is not None and not self.adapters.has_slot(sequence):
                batch.short_of_slots = True
                continue
            if self._blocks_to_sample(sequence) > self.pool.free:
                batch.short_of_blocks = True
                return False
            connector.unpark(sequence)
            self.waiting_count -= 1
            self._start_running(sequence)
        return True

    def _blocks_to_sample(self, sequence: Sequence) -> i64:
        """The further ones that it takes until its next token."""
        length = self._slots_for(sequence, sequence.known)
        return max(i64(0), self.pool.still_needs(sequence, length))

    def _run(self, batch: Batch, sequence: Sequence, tokens: i64) -> None:
        batch.add(sequence, tokens)
        if self.drafts is not None:
            batch.budget = max(i64(0), batch.budget - sequence.drafts - self.drafts.spare)
        # Blocks are cached before the forward pass, so a later request in this step can hit them.
        # A pending token is not known yet, and cannot be.
        settled = min(sequence.computed, sequence.known)
        if settled >= sequence.next_full_at:
            self.pool.cache_full_blocks(sequence, settled)

    def _make_room(self, batch: Batch, sequence: Sequence, length: i64, index: i64) -> i64:
        """Preempts until it has the blocks or is the victim. Returns where the pass goes on."""
        batch.short_of_blocks = True
        while sequence.running and not self.pool.grow(sequence, length):
            position: i64 = len(self.running) - 1
            if self.by_priority:
                for other in range(position):
                    if self.running[other].yields_to(self.running[position]):
                        position = other
            if position < index and self.cruise is not None:
                self.cruise.break_up()
            victim = self.running.pop(position)
            if position < index:
                index -= 1
                if victim in batch.sequences:
                    batch.withdraw(victim)
                    batch.budget += victim.drafts
                    if victim.last_partial_step != batch.step:
                        victim.pending -= 1
            if victim.hands_over:  # A token that is on the way would come without its KV.
                victim.pending, victim.last_partial_step = 0, batch.step
            self.pool.release(victim)
            victim.running = victim.prefilled = False
            victim.computed = victim.drafts = 0
            victim.was_preempted = True
            victim.request.preemptions += 1
            batch.preempted = (*batch.preempted, victim)
            self.add(victim)
        return index

    def _finish(self, sequence: Sequence, now_us: i64) -> Request:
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
            self._unqueue(sequence)
        elif sequence.parked and self.connector is not None:
            self.connector.unpark(sequence)
            self.waiting_count -= 1
            sequence.computed = 0  # Nothing of what it was loading can be found.
            self.pool.release(sequence)

    def _unqueue(self, sequence: Sequence) -> None:
        sequence.queued = False
        self.waiting_count -= 1
        while self.waiting and not self.waiting[0][2].queued:
            heappop(self.waiting)
