"""Reads a streamed answer: server-sent events, each a chunk of OpenAI's shape."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from dryserve.workload.request import NEVER, TOO_LONG

NO_CONNECTION = "no-connection"
NO_ANSWER = "no-answer"
BROKEN_STREAM = "broken-stream"
STREAM_ERROR = "stream-error"
BAD_REPLY = "bad-reply"
INTERRUPTED = "interrupted"
UNREACHED = (NO_CONNECTION, NO_ANSWER)  # A port that is forwarded to nothing gives the second.

_MOST_EVENT_BYTES = 2**24
_Tokens = Annotated[int, Meta(ge=0, le=2**31)]
# In the words of vLLM, llama.cpp, SGLang and OpenAI.
_TOO_LONG = re.compile(r"context.(length|size|window)|max(imum)?.model.len|too long", re.I)


class ReplyError(Exception):
    """Why a request has no whole answer. `said` may echo a key: see `Endpoint.quote`."""

    def __init__(self, kind: str, said: str, status: int | None = None) -> None:
        super().__init__(kind)
        self.kind, self.said, self.status = kind, said, status

    @property
    def is_refusal(self) -> bool:
        return self.status is not None or self.kind in UNREACHED


class _Delta(Struct):
    role: str | None = None
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[Any] | None = None


class _Choice(Struct):
    text: str | None = None
    delta: _Delta | None = None
    token_ids: list[int] | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: _Tokens | None = None


class _Usage(Struct):
    prompt_tokens: _Tokens | None = None
    completion_tokens: _Tokens | None = None
    prompt_tokens_details: _Details | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None


_decode = msgspec.json.Decoder(_Chunk).decode


class Reply:
    """Times are those at which the bytes were read."""

    def __init__(self, keeps_answer: bool = False) -> None:
        self.keeps_answer = keeps_answer
        self.token_times_us: list[int] = []  # Of each chunk with one or more tokens.
        self.end_us: int = NEVER  # Of the last chunk with a choice.
        self.texts: list[str] = []
        self.token_ids: list[int] = []
        # As the server counts them, if it does.
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.is_finished = False
        self.is_done = False  # Nothing more will come, not even the usage.
        self._rest = b""
        self._data: list[bytes] = []
        self._is_error = False

    @property
    def first_token_us(self) -> int:
        return self.token_times_us[0] if self.token_times_us else self.end_us

    @property
    def tokens(self) -> int:
        return self.output_tokens or len(self.token_times_us)

    def feed(self, data: bytes, now_us: int) -> None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        if len(self._rest) + sum(map(len, self._data)) > _MOST_EVENT_BYTES:
            raise ReplyError(BAD_REPLY, f"an event is longer than {_MOST_EVENT_BYTES:,} bytes")
        for line in lines:
            field, _, value = line.partition(b":")
            if field in (b"data", b"error"):  # Older llama.cpp sends the second.
                self._data.append(value.strip())
                self._is_error |= field == b"error"
            elif field == b"event":
                self._is_error |= value.strip() == b"error"
            elif self._data and not line.strip():
                event, self._data = b"\n".join(self._data), []
                self._read(event, now_us)

    def close(self, now_us: int) -> None:
        """The body has ended."""
        try:
            self.feed(b"\n\n", now_us)
        except ReplyError as error:
            if error.kind != BAD_REPLY:
                raise
            raise ReplyError(BROKEN_STREAM, "the stream ended within a chunk") from None
        if not (self.is_finished or self.is_done):
            raise ReplyError(BROKEN_STREAM, "the stream ended with no finish_reason or [DONE]")
        if self.end_us == NEVER or self.tokens < 1:
            raise ReplyError(BAD_REPLY, "the stream held no token")

    def _read(self, event: bytes, now_us: int) -> None:
        if self._is_error:
            raise ReplyError(STREAM_ERROR, message_in(event))
        if event == b"[DONE]":
            self.is_done = True
        if self.is_done or not event:
            return
        try:
            chunk = _decode(event)
        except (ValueError, RecursionError):
            said = f"a chunk is not of OpenAI's shape: {message_in(event)}"
            raise ReplyError(BAD_REPLY, said) from None
        if chunk.error or chunk.object == "error":
            raise ReplyError(STREAM_ERROR, message_in(event))
        if usage := chunk.usage:
            self.input_tokens, self.output_tokens = usage.prompt_tokens, usage.completion_tokens
            if usage.prompt_tokens_details:
                self.cached_tokens = usage.prompt_tokens_details.cached_tokens
        if chunk.choices:
            self._take(chunk.choices[0], now_us, bool(usage and usage.completion_tokens == 0))

    def _take(self, choice: _Choice, now_us: int, counts_no_token: bool) -> None:
        if choice.finish_reason in ("error", "abort"):
            raise ReplyError(STREAM_ERROR, f"finish_reason is {choice.finish_reason}")
        text, opens = choice.text, counts_no_token
        if delta := choice.delta:
            text = delta.content or delta.reasoning or delta.reasoning_content
            opens |= bool(delta.role and not delta.tool_calls)
        # A special token has no text. A chat's opening chunk, and llama.cpp's last, have no token.
        if text or choice.token_ids or not (opens or choice.finish_reason or self.is_finished):
            self.token_times_us.append(now_us)
        if not self.is_finished:
            self.end_us = now_us
        self.is_finished |= bool(choice.finish_reason)
        if self.keeps_answer:
            self.texts.append(text or "")
            self.token_ids += choice.token_ids or ()


def refusal(status: int, body: bytes) -> ReplyError:
    said = message_in(body)
    is_too_long = status in (400, 413, 422) and _TOO_LONG.search(said)
    return ReplyError(TOO_LONG if is_too_long else f"http-{status}", said, status)


def message_in(body: bytes) -> str:
    """Of an error, in whichever shape it has."""
    try:
        found = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        found = None
    for key in ("error", "message", "detail"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return found if isinstance(found, str) else body.decode(errors="replace")
