"""An answer in OpenAI's formats, laid out as vLLM lays them out."""

import time
from typing import Any, Final
from uuid import uuid4

from msgspec.json import encode

from dryserve.live.serve.answer import Answer
from dryserve.live.serve.bodies import StreamOptions

_DONE: Final = b"data: [DONE]\n\n"
_HOLE: Final = "\0"  # No model's name holds it.


def event(data: bytes) -> bytes:
    return b"data: " + data + b"\n\n"


class Reply:
    def __init__(self, answer: Answer, words: list[str], model: str, is_chat: bool) -> None:
        self.answer = answer
        self.words = words
        self.is_chat = is_chat
        self.head = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{uuid4().hex}",
            "object": "chat.completion" if is_chat else "text_completion",
            "created": int(time.time()),
            "model": model,
        }

    def whole(self, cached_tokens: int) -> bytes:
        answer = self.answer
        text = "".join(answer.spell(self.words, 0, answer.tokens))
        said = {"message": {"role": "assistant", "content": text}}
        choice = _choice(said if self.is_chat else {"text": text}, answer.finish_reason)
        return encode(self.head | {"choices": [choice], "usage": self.usage(cached_tokens)})

    def usage(self, cached_tokens: int) -> dict[str, Any]:
        details = {"prompt_tokens_details": {"cached_tokens": cached_tokens}}
        return self.usage_after(self.answer.tokens) | details

    def usage_after(self, tokens: int) -> dict[str, Any]:
        prompt = self.answer.prompt_tokens
        return {
            "prompt_tokens": prompt,
            "completion_tokens": tokens,
            "total_tokens": prompt + tokens,
        }


class Events:
    """A streamed reply, with an event for each token."""

    def __init__(self, reply: Reply, options: StreamOptions | None) -> None:
        self._reply = reply
        self._head = reply.head | ({"object": "chat.completion.chunk"} if reply.is_chat else {})
        self._ends_with_usage = bool(options and options.include_usage)
        self._counts = self._ends_with_usage and bool(options and options.continuous_usage_stats)
        # Nearly all events differ only in their word, which needs no escaping.
        before, _, after = self._token(_HOLE, 0).partition(encode(_HOLE)[1:-1])
        self._before, self._after = before.decode(), after.decode()

    def between(self, first: int, end: int) -> bytes:
        answer = self._reply.answer
        words = answer.spell(self._reply.words, first, end)
        if first and end < answer.tokens and not self._counts:
            return (self._before + (self._after + self._before).join(words) + self._after).encode()
        events = [self._token(word, count) for count, word in enumerate(words, start=first + 1)]
        if self._reply.is_chat and not first:
            events.insert(0, self._chunk({"delta": {"role": "assistant", "content": ""}}, 0))
        return b"".join(events)

    def ending(self, cached_tokens: int) -> bytes:
        if not self._ends_with_usage:
            return _DONE
        usage = self._reply.usage(cached_tokens)
        return event(encode(self._head | {"choices": [], "usage": usage})) + _DONE

    def _token(self, word: str, count: int) -> bytes:
        said = {"delta": {"content": word}} if self._reply.is_chat else {"text": word}
        return self._chunk(said, count)

    def _chunk(self, said: dict[str, Any], count: int) -> bytes:
        answer = self._reply.answer
        choice = _choice(said, answer.finish_reason if count == answer.tokens else None)
        usage = {"usage": self._reply.usage_after(count)} if self._counts else {}
        return event(encode(self._head | {"choices": [choice]} | usage))


def _choice(said: dict[str, Any], finish_reason: str | None) -> dict[str, Any]:
    return {"index": 0, **said, "logprobs": None, "finish_reason": finish_reason}
