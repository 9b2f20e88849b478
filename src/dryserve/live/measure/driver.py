"""Plays a `Traffic` against the wall clock."""

import asyncio
from collections.abc import Callable, Sequence

from dryserve.live.measure.client import now_us
from dryserve.live.measure.prompts import is_quoted
from dryserve.live.measure.record import Record
from dryserve.live.measure.reply import BROKEN_STREAM, INTERRUPTED, UNREACHED, Reply, ReplyError
from dryserve.live.measure.target import Target
from dryserve.workload.request import NEVER, US_PER_S, Request
from dryserve.workload.traffic import Traffic

_SIGNS_OF_DEATH = {*UNREACHED, BROKEN_STREAM}
_TICK_US = 10_000
# Between two rounds of reading. Fewer would let busy streams hold a burst up, and more the reverse.
_MOST_AT_ONCE = 32
GIVE_UP_S = 30.0  # Of failing to connect. A closed loop would go on for a second a request.
SILENCE_S = 600.0  # On all streams at once, where some have no time-out of their own.


class Driver:
    def __init__(
        self,
        target: Target,
        traffic: Traffic,
        timeouts_s: Sequence[float | None],
        with_priority: bool = False,
    ) -> None:
        """`timeouts_s` are by stream."""
        self.target = target
        self.traffic = traffic
        self.record = Record(traffic.sent)
        self._timeouts_s = timeouts_s
        self._with_priority = with_priority
        self._origin_us = 0
        self._in_flight: set[asyncio.Task[None]] = set()
        self._ended: list[asyncio.Task[None]] = []
        self._woken = asyncio.Event()
        self._unreachable_since_us: int | None = None
        self._busy_since_us = 0

    async def run(self, on_tick: Callable[[], None] = lambda: None) -> Record:
        """If it is cancelled, as by Ctrl-C, it gives what it has."""
        record, client = self.record, self.target.client
        self.target.prompts.forget()
        resent = client.resent
        self._origin_us = now_us() - self.traffic.next_us  # The first request is due at once.
        watch = asyncio.create_task(self._watch(on_tick))
        try:
            await self._send_all()
            is_in_doubt = not record.lost_server and record.first_said.keys() & _SIGNS_OF_DEATH
            if is_in_doubt and not await client.is_reachable():
                record.lost_server = "takes no more requests"
        except asyncio.CancelledError:
            record.interrupted = True
        finally:
            end_us = self._now_us()
            tasks = [watch, *self._in_flight]
            for task in tasks:
                task.cancel()
            try:
                await asyncio.gather(*tasks, return_exceptions=True)
            except asyncio.CancelledError:
                record.interrupted = True
        for request in record.requests:
            if request.end_us == NEVER:
                request.fail(INTERRUPTED, end_us)
        record.resent = client.resent - resent
        return record

    def _now_us(self) -> int:
        return now_us() - self._origin_us

    async def _send_all(self) -> None:
        traffic, loop = self.traffic, asyncio.get_running_loop()
        while (self._in_flight or traffic.next_us != NEVER) and not self.record.lost_server:
            wait_us = traffic.next_us - self._now_us()
            if wait_us <= 0:
                self._send_due()
                await asyncio.sleep(0)
            else:
                self._woken.clear()
                alarm = loop.call_later(min(wait_us / US_PER_S, 1.0), self._woken.set)
                await self._woken.wait()
                alarm.cancel()
            while self._ended:
                self._ended.pop().result()  # A fault of our own must not pass for the server's.
            if self._is_stalled():
                self.record.lost_server = f"sent nothing for {SILENCE_S:g} s"

    def _is_stalled(self) -> bool:
        silent_us = now_us() - max(self._busy_since_us, self.target.client.heard_us)
        is_endless = bool(self._in_flight) and None in self._timeouts_s
        return is_endless and silent_us > SILENCE_S * US_PER_S

    def _send_due(self) -> None:
        for _ in range(_MOST_AT_ONCE):
            if self.traffic.next_us > self._now_us():
                return
            if not self._in_flight:
                self._busy_since_us = now_us()
            task = asyncio.create_task(self._exchange(self.traffic.send()))
            self._in_flight.add(task)
            task.add_done_callback(self._on_end)

    def _on_end(self, task: asyncio.Task[None]) -> None:
        self._in_flight.remove(task)
        self._ended.append(task)
        self._woken.set()

    async def _exchange(self, request: Request) -> None:
        target, record = self.target, self.record
        body, reply = target.body(request, self._with_priority), Reply(is_quoted(request))
        timeout_s = self._timeouts_s[request.stream_index]
        # As in `vllm bench serve`, a request's clock starts just before it is posted.
        due_us, request.arrival_us = request.arrival_us, self._now_us()
        is_closed = self.traffic.streams[request.stream_index].clients
        lags_us = record.closed_lags_us if is_closed else record.open_lags_us
        lags_us.append(request.arrival_us - due_us)
        try:
            await target.client.stream(target.path, body, reply, timeout_s)
        except ReplyError as error:
            self._lose(request, reply, error)
        else:
            self._unreachable_since_us = None
            record.complete(request, reply, self._origin_us)
            if reply.keeps_answer:
                if quoted := await target.as_quoted(reply):
                    target.prompts.remember(request, quoted)
                else:
                    record.unquoted += 1
        # Its client's next request is due from now: the wait for the usage was not our lag.
        end_us, request.end_us = request.end_us, self._now_us()
        self.traffic.answer(request)
        request.end_us = end_us

    def _lose(self, request: Request, reply: Reply, error: ReplyError) -> None:
        record, end_us = self.record, self._now_us()
        if reply.token_times_us:
            request.first_token_us = reply.first_token_us - self._origin_us
        (request.reject if error.is_refusal else request.fail)(error.kind, end_us)
        if error.kind not in record.first_said:
            endpoint = self.target.client.endpoint
            is_about_key = error.status in (401, 403)
            said = endpoint.advice.rstrip(".") if is_about_key else endpoint.quote(error.said)
            record.first_said[error.kind] = said
        if error.kind not in UNREACHED:
            self._unreachable_since_us = None
        elif self._unreachable_since_us is None:
            self._unreachable_since_us = end_us
        elif end_us - self._unreachable_since_us > GIVE_UP_S * US_PER_S:
            record.lost_server = f"took no request for {GIVE_UP_S:g} s"

    async def _watch(self, on_tick: Callable[[], None]) -> None:
        """While a timer is late, so is the reading of every stream."""
        start_us = last_us = now_us()
        waited = 0.0  # A stall of length t holds t's worth of bytes for t / 2 each.
        while True:
            await asyncio.sleep(_TICK_US / US_PER_S)
            late_us, last_us = max(0, now_us() - last_us - _TICK_US), now_us()
            waited += late_us * late_us / 2
            self.record.read_lag_us = waited / (last_us - start_us)
            on_tick()
