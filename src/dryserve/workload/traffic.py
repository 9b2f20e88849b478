"""Merges streams into one line of arrivals, drawn only as they are needed."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Final

from mypy_extensions import i64

from dryserve.workload.request import NEVER, TOO_LONG, US_PER_S, Request
from dryserve.workload.sessions import Sessions

# Assumed. A client that sent again at once when turned away would do little else.
_BACK_OFF_US: Final = US_PER_S


class Stream:
    """Its requests are timed by `times_us`, by `clients` in a closed loop, or by their record."""

    def __init__(self, requests: Iterator[Request], default_name: str) -> None:
        self.requests = requests
        self.default_name = default_name
        self.name: str | None = None  # With `priority`, replaces what a trace records.
        self.priority: int | None = None
        self.times_us: Iterator[int] | None = None
        self.clients: i64 = 0
        self.sessions: Sessions | None = None
        self.until_us: i64 = NEVER  # When the clients and the sessions stop.
        self.limit: i64 = NEVER
        self.sent: i64 = 0
        self.latest_us: i64 = 0  # The arrival that was drawn last, later turns aside.
        self.ran_dry = False

    def next_request(self, now_us: i64) -> Request | None:
        if self.sent == self.limit or now_us >= self.until_us:
            return None
        arrival_us: i64 = now_us
        if self.times_us is not None:
            arrival_us = next(self.times_us, NEVER)
            if arrival_us == NEVER:
                return None
        request = next(self.requests, None)
        if request is None:
            self.ran_dry = True
            return None
        if self.clients or self.times_us is not None:
            request.arrival_us = arrival_us
        self._label(request)
        self.latest_us = request.arrival_us
        if self.sessions is not None:
            self.sessions.open(request)
        return request

    def request_after(self, answered: Request) -> Request | None:
        """The next turn of its session, or else its client's next request."""
        turn = None if self.sessions is None else self.sessions.next_turn(answered)
        if turn is not None:
            if self.sent == self.limit or turn.arrival_us >= self.until_us:
                return None
            self._label(turn)
            return turn
        if not self.clients:
            return None
        if answered.rejected and answered.reason != TOO_LONG:
            return self.next_request(answered.end_us + _BACK_OFF_US)
        return self.next_request(answered.end_us)

    def _label(self, request: Request) -> None:
        if self.sessions is None:
            self.sent += 1
        request.stream_name = self.name or request.stream_name or self.default_name
        if self.priority is not None:
            request.priority = self.priority


class Traffic:
    def __init__(self, streams: list[Stream], keep_segments: bool) -> None:
        self.streams = streams
        self.keep_segments = keep_segments  # On a long trace they outweigh all the rest.
        self.sent: list[Request] = []
        self.answered: i64 = 0
        self.shares_prefixes = False
        self.next_us: i64 = NEVER
        self._due: list[tuple[i64, i64, Request]] = []  # A heap of (time, order drawn, request).
        self._drawn: i64 = 0
        for index, stream in enumerate(streams):
            for _ in range(max(1, stream.clients)):
                if not self._line_up(index, stream.next_request(0)):
                    break

    def send(self) -> Request:
        """The request that is due at `next_us`."""
        request = heappop(self._due)[2]
        request.id = len(self.sent)
        self.sent.append(request)
        index = request.stream_index
        stream = self.streams[index]
        if stream.sessions is not None:  # A turn is drawn long before it is sent, and counts now.
            stream.sent += 1
            if stream.sent == stream.limit:
                self._due = [due for due in self._due if due[2].stream_index != index]
                heapify(self._due)
        self.next_us = self._due[0][0] if self._due else NEVER
        if not stream.clients and not request.follows_up:
            self._line_up(index, stream.next_request(0))
        return request

    def answer(self, request: Request) -> None:
        """The request has ended, so its client or session, if it has one, sends the next."""
        self.answered += 1
        if not self.keep_segments:
            request.segments = ()
        index = request.stream_index
        self._line_up(index, self.streams[index].request_after(request))

    def _line_up(self, index: i64, request: Request | None) -> bool:
        if request is None:
            return False
        request.stream_index = index
        if request.segments:
            self.shares_prefixes = True
            count = len(self.streams)
            if count > 1:  # Each stream has ids of its own.
                request.segments = tuple([(i * count + int(index), n) for i, n in request.segments])
        heappush(self._due, (request.arrival_us, self._drawn, request))
        self._drawn += 1
        self.next_us = min(self.next_us, request.arrival_us)
        return True
