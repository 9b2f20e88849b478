"""One request: what was asked, and what came of it."""

from typing import Final

from mypy_extensions import i64, mypyc_attr

# The clock counts whole microseconds, so that a run can be written out and replayed exactly.
US_PER_S: Final = 1_000_000
NEVER: Final = 2**61

# (id, tokens). Equal ids hold the same tokens, as far as the shorter one goes.
Segment = tuple[int, int]

TOO_LONG: Final = "too-long"  # The one reason for which an engine rejects a request.
TIMEOUT: Final = "timeout"
EXPIRED: Final = "queue-ttl"


class Adapter:
    def __init__(self, id: int, rank: int) -> None:
        self.id = id  # From 1.
        self.rank = rank


@mypyc_attr(acyclic=True)
class Load:
    """Of a request's KV into its replica: from the one that prefilled it, or from offload tiers."""

    def __init__(self, start_us: i64) -> None:
        self.start_us = start_us
        self.end_us: i64 = NEVER
        self.size_bytes = 0.0
        self.host_tokens: i64 = 0
        self.disk_tokens: i64 = 0


@mypyc_attr(acyclic=True)
class Request:
    """`segments` name its leading tokens. The rest are its own, and match no other request's.

    They run on into the answer where a later prompt quotes it.
    """

    def __init__(
        self, input_tokens: i64, output_tokens: i64, segments: tuple[Segment, ...] = ()
    ) -> None:
        self.input_tokens = input_tokens
        self.output_tokens = output_tokens
        self.segments = segments
        self.arrival_us: i64 = 0
        self.priority: i64 = 0  # llm-d's sign: larger matters more.
        self.stream_name = ""
        self.stream_index: i64 = 0
        self.id: i64 = -1  # Its place in the order of arrival, once it is sent.
        self.session = ""
        self.follows_up = False  # It was sent in reply to its session's last answer.
        self.adapter: Adapter | None = None

        self.rejected = False
        self.failed = False  # It was let in, and then aborted.
        self.reason = ""  # For either.
        self.replica: i64 = -1  # The last that it was sent to.
        self.served_tokens: i64 = 0
        self.cached_tokens: i64 = 0
        self.preemptions: i64 = 0
        self.routed_us: i64 = NEVER  # When it left the gateway for that replica.
        self.scheduled_us: i64 = NEVER  # When it first entered a batch there.
        self.first_token_us: i64 = NEVER
        self.end_us: i64 = NEVER  # When the last token, or the refusal, reached the client.
        self.prefill: Request | None = None  # What a prefill replica was sent in its place.
        self.load: Load | None = None  # At its first admission.

    def reject(self, reason: str, end_us: i64) -> None:
        self.rejected, self.reason, self.end_us = True, reason, end_us

    def fail(self, reason: str, end_us: i64) -> None:
        self.failed, self.reason, self.end_us = True, reason, end_us

    @property
    def cache_salt(self) -> int:
        """Prompts match only if this does, since each adapter computes KV of its own."""
        return 0 if self.adapter is None else self.adapter.id

    @property
    def completed(self) -> bool:
        return self.end_us != NEVER and not self.rejected and not self.failed

    @property
    def ttft_us(self) -> i64:
        return self.first_token_us - self.arrival_us

    @property
    def e2e_us(self) -> i64:
        return self.end_us - self.arrival_us

    @property
    def tpot_us(self) -> float:
        """0 for an answer of one token."""
        return float(self.end_us - self.first_token_us) / float(max(1, self.served_tokens - 1))
