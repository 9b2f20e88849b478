"""Polls the ring, and wakes the handlers whose requests have new tokens."""

import asyncio
import time
from collections import Counter
from http import HTTPStatus

from dryserve.live.serve.answer import Answer
from dryserve.live.serve.front_port import FrontPort, Lease
from dryserve.live.serve.lag import LagWatch
from dryserve.live.serve.memory import Payload, Stat, clock_us
from dryserve.live.serve.metrics import Metrics
from dryserve.live.serve.refusal import RefusalError
from dryserve.workload.request import US_PER_S

_POLL_US = 1000  # The finest that the event loop's timers go.
_NEAR_US = 1200  # This close to a step, before or after, it naps for less than that.
_NAP_US = 100


class Stream:
    """A request in flight. What its client has not read is only a count, and takes no memory."""

    def __init__(self, lease: Lease, answer: Answer, arrival_us: int, wants_each: bool) -> None:
        self.lease = lease
        self.answer = answer
        self.wants_each = wants_each  # Token. If not, it is woken only at the end.
        self.news = asyncio.Event()
        self.arrival_us = arrival_us
        self.first_token_us = 0
        self.last_token_us = 0
        self.timed_tokens = 0


class TokenReader:
    def __init__(self, port: FrontPort, metrics: Metrics, lag: LagWatch) -> None:
        self._port = port
        self._metrics = metrics
        self._lag = lag
        self._streams: dict[Lease, Stream] = {}
        self._has_work = asyncio.Event()
        self._closed_for: str | None = None

    def check_open(self) -> None:
        if self._closed_for is not None:
            raise RefusalError(self._closed_for, status=HTTPStatus.SERVICE_UNAVAILABLE)

    def check_room(self) -> None:
        self.check_open()
        if self._port.is_full:
            raise RefusalError(
                f"All {self._port.memory.slots} slots hold requests. Try again later.",
                code="rate_limit_exceeded",
                status=HTTPStatus.TOO_MANY_REQUESTS,
            )

    def submit(self, payload: Payload, answer: Answer, wants_each: bool) -> Stream:
        self.check_room()
        stream = Stream(self._port.submit(payload), answer, payload.arrival_us, wants_each)
        self._streams[stream.lease] = stream
        self._has_work.set()
        return stream

    async def wait(self, stream: Stream) -> None:
        """Until it has news."""
        await stream.news.wait()
        stream.news.clear()
        self.check_open()

    def abandon(self, stream: Stream) -> None:
        self._port.cancel(stream.lease)

    def close(self, reason: str) -> None:
        """Every request, now or later, fails with that."""
        self._closed_for = reason
        for stream in self._streams.values():
            stream.news.set()

    async def run(self) -> None:
        stats = self._port.memory.stats
        while True:
            if not self._streams:
                self._has_work.clear()
                await self._has_work.wait()
            now_us = clock_us()
            if abs(stats[Stat.DUE_US] - now_us) < _NEAR_US:
                await asyncio.sleep(0)
                time.sleep(_NAP_US / US_PER_S)
            else:
                await asyncio.sleep(_POLL_US / US_PER_S)
            due_us, now_us = now_us + _POLL_US, clock_us()
            self._lag.note_read(due_us, now_us)
            if news := self._port.read():
                self._deliver(news, now_us)

    def _deliver(self, news: list[Lease], now_us: int) -> None:
        gaps: Counter[tuple[int, int]] = Counter()  # Nearly all streams have the same.
        for lease in news:
            stream = self._streams[lease]
            if lease.tokens > stream.timed_tokens:
                if not stream.timed_tokens:
                    stream.first_token_us = stream.last_token_us = now_us
                    stream.timed_tokens = 1
                    self._metrics.note_first_token(now_us - stream.arrival_us)
                gaps[now_us - stream.last_token_us, lease.tokens - stream.timed_tokens] += 1
                stream.last_token_us, stream.timed_tokens = now_us, lease.tokens
            if lease.ended:
                del self._streams[lease]
                self._metrics.note_end(
                    lease, stream.answer, now_us - stream.arrival_us, now_us - stream.first_token_us
                )
            if lease.ended or stream.wants_each:
                stream.news.set()
        for (span_us, tokens), streams in gaps.items():
            if tokens:
                self._metrics.note_gaps(span_us / tokens, tokens * streams)
