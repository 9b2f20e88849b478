"""The column names that are recognised."""

import re
import unicodedata
from collections.abc import Iterable

_UNIT_WORDS = {
    "s": ("s", "sec", "secs", "seconds"),
    "ms": ("ms", "msec", "millis", "milliseconds"),
    "us": ("us", "usec", "micros", "microseconds"),
    "ns": ("ns", "nanos", "nanoseconds"),
}
# The last few may also name a latency.
_TIME_WORDS = (
    *("arrival_time", "arrived_at", "arrival", "arrival_timestamp", "timestamp", "datetime"),
    *("start_time", "send_time", "sent_at", "created_at", "created", "ts", "time", "request_time"),
)


def plain(name: str) -> str:
    """So that `Request tokens`, `request_tokens` and `RequestTokens` are one name."""
    name = unicodedata.normalize("NFKC", name).lower().replace("\N{GREEK SMALL LETTER MU}", "u")
    return re.sub(r"[\W_]", "", name)


def _spellings(stems: Iterable[str], others: Iterable[str]) -> list[str]:
    forms = ("{}_tokens", "{}_length", "{}_len", "num_{}_tokens", "{}_token_count", "{}_toks")
    return [plain(name) for name in (*(f.format(s) for s in stems for f in forms), *others)]


def _nested(*stems: str) -> list[str]:
    """OpenAI's and OpenTelemetry's, as a flattened log has them."""
    return [f"{root}.{stem}_tokens" for root in ("usage", "gen_ai.usage") for stem in stems]


# Each in order of preference, for a table that has several.
INPUT = _spellings(
    ("input", "prompt", "context", "prefill", "request", "in"),
    ("isl", "input_sequence_length", "tokens_in", "input", *_nested("input", "prompt")),
)
OUTPUT = _spellings(
    ("output", "completion", "generated", "decode", "response", "out"),
    ("osl", "output_sequence_length", "tokens_out", "output", *_nested("output", "completion")),
)
CACHED = _spellings(("cached", "cache_read", "cache_read_input", "cached_prompt"), ())
STATUS = [plain(name) for name in ("status", "status_code", "http_status", "response_code")]
# To the unit that the name states, if it does.
TIME: dict[str, str | None] = {
    plain(word + suffix): unit
    for word in _TIME_WORDS
    for unit, suffixes in (*_UNIT_WORDS.items(), (None, ("", "utc")))
    for suffix in suffixes
}


def matching(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Those of a file's `names` that are among `known`, in the order of `known`."""
    rank = {name: position for position, name in enumerate(known)}
    return sorted((name for name in names if plain(name) in rank), key=lambda n: rank[plain(n)])


def is_header(names: list[str], needs_output: bool = True) -> bool:
    return bool(matching(names, INPUT) and (not needs_output or matching(names, OUTPUT)))
