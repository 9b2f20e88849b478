"""Requests that count for nothing: they warm the server up, and tell how fast it is."""

import asyncio
from dataclasses import dataclass
from statistics import fmean

from dryserve.errors import InputError
from dryserve.live.measure.driver import Driver
from dryserve.live.measure.target import Target
from dryserve.workload.request import TOO_LONG, US_PER_S, Request
from dryserve.workload.streams import Progress
from dryserve.workload.traffic import Stream, Traffic

_OWN_TOKENS = 16
_ANSWER_TOKENS = 8


@dataclass(frozen=True)
class Wave:
    """Requests that were sent together."""

    duration_s: float
    ttft_s: float
    tpot_s: float  # Of the one that ended last, which other prompts held up least.


class RefusedError(InputError):
    def __init__(self, message: str, is_too_long: bool) -> None:
        super().__init__(message)
        self.is_too_long = is_too_long


class WarmUp:
    def __init__(self, target: Target, timeout_s: float, progress: Progress) -> None:
        self.target = target
        self.timeout_s = timeout_s
        self.progress = progress
        self.answered = 0
        self.short_tokens = target.template.added_tokens + _OWN_TOKENS

    async def wave(
        self, clients: int = 1, input_tokens: int = 0, output_tokens: int = _ANSWER_TOKENS
    ) -> Wave:
        """Raises `RefusedError` unless all are served."""
        tokens = input_tokens or self.short_tokens
        stream = Stream(iter([Request(tokens, output_tokens) for _ in range(clients)]), "warm-up")
        stream.clients = clients
        driver = Driver(self.target, Traffic([stream], False), [self.timeout_s])
        record = await driver.run(lambda: self.progress("requests to warm up", self.answered, None))
        self.answered += clients
        if record.interrupted:
            raise asyncio.CancelledError
        for kind, said in record.first_said.items():
            name = self.target.client.endpoint.name
            raise RefusedError(f"{name} failed in the warm-up ({kind}): {said}.", kind == TOO_LONG)
        requests = record.requests
        last = max(requests, key=lambda request: request.end_us)
        return Wave(
            (last.end_us - requests[0].arrival_us) / US_PER_S,
            fmean(int(request.ttft_us) for request in requests) / US_PER_S,
            last.tpot_us / US_PER_S,
        )
