"""vLLM V1's scheduler (Scheduler and AsyncScheduler in vllm/v1/core/sched).

Synchronous scheduling applies each batch before it schedules the next; asynchronous scheduling
applies it one step later, and a pipeline several. Batches must be applied in order.
"""

from mypy_extensions import i64

from dryserve.engine.admission import admit_waiting, resume_loaded
from dryserve.engine.batch import Batch
from dryserve.engine.pipeline import spread_budget
from dryserve.engine.plain_decodes import run_plain_decodes
from dryserve.engine.roster import Roster
from dryserve.engine.sequence import Sequence
from dryserve.workload.request import NEVER, Request


class Scheduler(Roster):
    def ranks(self) -> list["Scheduler"]:
        """Those that hold its requests: several with data-parallel attention."""
        return [self]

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
        is_open = self.connector is None or resume_loaded(self, self.connector, batch)
        self._continue_running(batch, cap, self.prefills_run_alone)
        if is_open and not batch.preempted:
            admit_waiting(self, batch, cap)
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
                finished.append(self.finish(sequence, now_us))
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
            self.run(batch, sequence, tokens)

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
