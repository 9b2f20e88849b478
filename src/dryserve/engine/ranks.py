"""Data-parallel attention: a scheduler and a cache for each rank, all stepping together."""

from mypy_extensions import i64

from dryserve.engine.batch import Batch
from dryserve.engine.host import HostCosts
from dryserve.engine.replica import Replica
from dryserve.engine.scheduler import Scheduler
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.hardware.step import BatchShape, Timer
from dryserve.workload.request import Request


class RankedScheduler(Scheduler):
    """It holds no request itself. Its batch is that of all ranks together."""

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings, settings.release)
        self._ranks = [
            Scheduler(settings, settings.release) for _ in range(settings.data_parallel_size)
        ]
        for rank in self._ranks:
            rank.started = self.started
        self.usable_blocks *= len(self._ranks)
        self._first: i64 = 0

    def ranks(self) -> list[Scheduler]:
        return self._ranks

    def running_count(self) -> i64:
        return sum([len(rank.running) for rank in self._ranks])

    def free_blocks(self) -> i64:
        return sum([int(rank.pool.free) for rank in self._ranks])

    def add(self, sequence: Sequence) -> None:
        """To the least loaded, and in turn among equals (DPLBAsyncMPClient)."""
        count, least = i64(len(self._ranks)), float("inf")
        for step in range(count):
            index = (self._first + step) % count
            if (load := _load(self._ranks[index])) < least:
                sequence.rank, least = index, load
        self._first = (self._first + 1) % count
        self._ranks[sequence.rank].add(sequence)
        self.waiting_count += 1

    def abort(self, sequence: Sequence) -> None:
        self._ranks[sequence.rank].abort(sequence)
        self._recount()

    def schedule(self) -> Batch:
        whole = Batch(self.steps, self.budget)
        self.steps += 1
        for rank in self._ranks:
            rank.now_us = self.now_us
            whole.join(rank.schedule())
        self._recount()
        return whole

    def apply(self, batch: Batch, now_us: i64, finished: list[Request]) -> None:
        for rank, own in zip(self._ranks, batch.of_ranks, strict=True):
            rank.may_abort = self.may_abort
            rank.apply(own, now_us, finished)
        self._recount()

    def _recount(self) -> None:
        self.waiting_count = sum([int(rank.waiting_count) for rank in self._ranks])


class RankedReplica(Replica):
    """Each layer's experts need all ranks' tokens, so the slowest rank sets the pace."""

    def __init__(
        self,
        settings: EngineSettings,
        timer: Timer,
        gpu_family: str,
        keep_steps: bool,
        host: HostCosts,
    ) -> None:
        super().__init__(settings, timer, gpu_family, keep_steps, host)
        self.scheduler = RankedScheduler(settings)
        self.shown_free_blocks = self.scheduler.free_blocks()
        self.dp: i64 = settings.data_parallel_size

    def _step_work_us(self, shape: BatchShape) -> i64:
        """Each rank has an engine process of its own."""
        return self.host.prepare_step_us((shape.sequences + self.dp - 1) // self.dp)

    def _shape_to_price(self, batch: Batch) -> BatchShape:
        slowest, most_s = batch.shape, 0.0
        for own in batch.of_ranks:
            if own.sequences:
                shape = super()._shape_to_price(own)
                shape.all_tokens, shape.proposes = batch.shape.tokens, batch.shape.proposes
                seconds = self.timer.price(shape, shape.tokens)[0]
                if seconds > most_s:
                    slowest, most_s = shape, seconds
        return slowest


def _load(rank: Scheduler) -> float:
    """Its requests, of which those that wait weigh more once half of the cache is in use."""
    usage = 1 - float(rank.pool.free) / float(rank.pool.usable)
    return len(rank.running) + float(rank.waiting_count) * (1 + 6 * max(0.0, usage - 0.5))
