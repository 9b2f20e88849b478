"""Runs the scheduler alone, with several batches in flight, on a clock that counts steps."""

from collections import deque

from msgspec.structs import replace

from dryserve.engine.releases import nearest_release
from dryserve.engine.scheduler import Scheduler
from dryserve.engine.sequence import Sequence
from dryserve.engine.settings import EngineSettings
from dryserve.engine.tally import Gaps
from dryserve.workload.request import Request

MOST_STEPS = 20_000


def engine(**keys):
    defaults = {
        "version": "0.35.0",
        "max_num_seqs": 8,
        "max_num_batched_tokens": 64,
        "max_model_len": 128,
        "block_size": 4,
        "num_gpu_blocks": 100_000,
        "enable_prefix_caching": False,
        "enable_chunked_prefill": True,
        "long_prefill_token_threshold": 0,
        "async_scheduling": False,
        "scheduling_policy": "fcfs",
        "scheduler_reserve_full_isl": True,
        "watermark": 0.0,
    }
    return EngineSettings(**defaults | keys)


def ask(prompt, output_tokens, step=0, priority=0):
    """`prompt` is a length, or (segment id, tokens) pairs."""
    segments = () if isinstance(prompt, int) else tuple(prompt)
    request = Request(sum(tokens for _, tokens in segments) or prompt, output_tokens, segments)
    request.arrival_us, request.priority = step, priority
    return request


class Drive:
    def __init__(self, settings, requests, **rules):
        self.settings, self.requests = settings, requests
        self.scheduler = Scheduler(settings, replace(nearest_release(settings.version), **rules))
        self.pool = self.scheduler.pool
        self.in_flight = deque()
        for index, request in enumerate(requests):
            request.id = index

    @property
    def used(self):
        return self.pool.usable - self.pool.free

    def batches(self):
        """Yields each batch just after it is scheduled, until every request is answered."""
        settings, scheduler, due = self.settings, self.scheduler, deque(self.requests)
        depth = max(settings.pipeline_parallel_size, 1 + settings.async_scheduling)
        while due or scheduler.running or scheduler.waiting_count:
            assert scheduler.steps < MOST_STEPS, "livelock"
            while due and due[0].arrival_us <= scheduler.steps:
                scheduler.add(Sequence(due.popleft(), settings.max_model_len, Gaps()))
            self.in_flight.append(scheduler.schedule())
            yield self.in_flight[-1]
            if len(self.in_flight) == depth:
                done = self.in_flight.popleft()
                scheduler.apply(done, done.step, [])

    def steps(self):
        """Each as request id to tokens."""
        return [{s.request.id: s.scheduled_tokens for s in b.sequences} for b in self.batches()]

    def usage(self):
        return [self.used for _ in self.batches()]

    def hits(self):
        self.steps()
        return [request.cached_tokens for request in self.requests]
