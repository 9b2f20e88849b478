"""What the client saw of one load, beyond what its requests hold."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from dryserve.live.measure.reply import Reply
from dryserve.workload.request import Request


@dataclass
class Record:
    """Tokens and chunks are those of the completed requests."""

    requests: list[Request]
    gaps: dict[str, Counter[int]] = field(default_factory=dict)  # In microseconds, by stream.
    chunks: int = 0
    input_tokens: int = 0  # As the server counts them.
    miscounted: int = 0  # Prompts whose length the server gave as another.
    worst_miscount_tokens: int = 0
    overlong: int = 0  # Answers with more tokens than were asked for.
    without_usage: int = 0
    reports_hits: bool = False
    unquoted: int = 0  # Answers that a later prompt has made-up tokens for.
    resent: int = 0
    first_said: dict[str, str] = field(default_factory=dict)  # By kind of error; safe to show.
    open_lags_us: list[int] = field(default_factory=list)  # How late each request was sent.
    closed_lags_us: list[int] = field(default_factory=list)  # The same, in closed loops.
    read_lag_us: float = 0.0  # How long bytes that came at a random time waited, on average.
    interrupted: bool = False
    lost_server: str | None = None  # How that showed.

    def complete(self, request: Request, reply: Reply, origin_us: int) -> None:
        request.first_token_us = reply.first_token_us - origin_us
        request.end_us = reply.end_us - origin_us
        request.served_tokens = reply.tokens
        request.cached_tokens = reply.cached_tokens or 0
        gaps = self.gaps.setdefault(request.stream_name, Counter())
        gaps.update(later - earlier for earlier, later in pairwise(reply.token_times_us))
        self.chunks += len(reply.token_times_us)
        counted = reply.input_tokens or request.input_tokens
        self.input_tokens += counted
        if difference := counted - request.input_tokens:
            self.miscounted += 1
            self.worst_miscount_tokens = max(self.worst_miscount_tokens, difference, key=abs)
        self.overlong += reply.tokens > request.output_tokens
        self.without_usage += not reply.output_tokens
        self.reports_hits |= reply.cached_tokens is not None
