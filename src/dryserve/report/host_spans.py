"""When a replica's GPU waited for its host, and when the host's threads worked, from its steps."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dryserve.cluster.pod import Pod
from dryserve.cluster.pool import Pool
from dryserve.engine.encoder import batch_wait_us
from dryserve.engine.tally import Step
from dryserve.workload.request import NEVER, Request

TOKENISING = "tokenising"
NOTICING = "noticing a step's end"  # The engine or a worker was off its core when it came.
PREPARING = "preparing a step"
LAUNCHING_A_GRAPH = "launching a graph"  # All that Blink's scheduler does between steps.
STREAMING = "streaming tokens"
LAUNCHING = "launching kernels"
LOGITS = "the logits processor"

# By replica, then by when a step was scheduled: when the first of its new requests was routed.
Newcomers = dict[int, dict[int, int]]


class Span(NamedTuple):
    start_us: int
    end_us: int
    job: str


def newcomers_of(requests: Iterable[Request]) -> Newcomers:
    newcomers: Newcomers = {}
    for sent in requests:
        request = sent.prefill or sent  # A decode replica is woken by the KV, and not by its host.
        if request.scheduled_us != NEVER:
            own = newcomers.setdefault(request.replica, {})
            own[request.scheduled_us] = min(request.routed_us, own.get(request.scheduled_us, NEVER))
    return newcomers


def step_kind(step: Step) -> str:
    prefills, sequences = step.shape.prefills, step.shape.sequences
    return "decode" if not prefills else "prefill" if prefills == sequences else "mixed"


class HostSpans:
    """Of one replica whose steps were kept. No span is empty."""

    def __init__(self, pool: Pool, pod: Pod, newcomers: Newcomers) -> None:
        self.steps = pod.tally.steps or []
        self._routed_us = newcomers.get(pod.endpoint.index, {})
        self._hand_over_us = pool.host.hand_over_us
        self._held_us = batch_wait_us(pool.server.settings)
        on_device = pool.host.schedules_on_device
        self._preparing = LAUNCHING_A_GRAPH if on_device else PREPARING
        self.engine_name = "engine and workers" if pool.host.gpus > 1 else "engine"
        if on_device:
            self.engine_name = "GPU scheduler"

    def waits(self) -> Iterator[Span]:
        """The GPU's, each with the job that it waited for. Those within a step are put last."""
        latest_end_us = streamed_us = 0
        for step in self.steps:
            start_us, scheduled_us = step.start_us, step.scheduled_us
            from_us = start_us - step.gap_us
            if from_us > latest_end_us:
                yield from self._starved(scheduled_us, latest_end_us)
            if from_us < scheduled_us:
                yield Span(from_us, scheduled_us, NOTICING)
                from_us = scheduled_us
            ready_us = max(from_us, step.prepared_us) if streamed_us == start_us else start_us
            if from_us < ready_us:
                yield Span(from_us, ready_us, self._preparing)
            if ready_us < start_us:
                yield Span(ready_us, start_us, STREAMING)
            forward_end_us = step.end_us - step.logits_us
            if step.stalled_us > step.logits_us:
                yield Span(step.end_us - step.stalled_us, forward_end_us, LAUNCHING)
            if step.logits_us:
                yield Span(forward_end_us, step.end_us, LOGITS)
            latest_end_us, streamed_us = step.end_us, start_us + step.stream_us

    def engine(self) -> Iterator[Span]:
        for step in self.steps:
            if step.scheduled_us < step.prepared_us:
                yield Span(step.scheduled_us, step.prepared_us, self._preparing)

    def stream(self) -> Iterator[Span]:
        for step in self.steps:
            if step.stream_us:
                yield Span(step.start_us, step.start_us + step.stream_us, STREAMING)

    def _starved(self, scheduled_us: int, idle_since_us: int) -> Iterator[Span]:
        """While the request that woke the replica was in the front end.

        A batch that is held on purpose is taken to be held for its whole time.
        """
        ready_us = scheduled_us - self._held_us
        from_us = max(idle_since_us, self._routed_us.get(scheduled_us, NEVER) + self._hand_over_us)
        if from_us < ready_us:
            yield Span(from_us, ready_us, TOKENISING)
