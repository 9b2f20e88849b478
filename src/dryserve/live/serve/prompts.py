"""A request's prompt or messages, as token ids."""

import asyncio
import math
from typing import cast
from zlib import crc32

import msgspec

from dryserve.errors import quoted
from dryserve.live.serve.bodies import Body, Message, Part
from dryserve.live.serve.refusal import RefusalError
from dryserve.live.serve.vocabulary import Vocabulary

_MESSAGES_A_TURN = 100  # Of the event loop.


async def completion_ids(
    body: Body, vocabulary: Vocabulary, most_tokens: float = math.inf
) -> list[int]:
    """Past `most_tokens`, it may stop early. So may `chat_ids`."""
    if body.prompt is None:
        raise RefusalError("`prompt` is missing.", "prompt")
    prompt = body.prompt
    if isinstance(prompt, list) and len(prompt) == 1 and not isinstance(prompt[0], int):
        prompt = cast(str | list[int | str | list[int]], prompt[0])
    if isinstance(prompt, str):
        return await vocabulary.encode(prompt, body.add_special_tokens, most_tokens)
    if set(map(type, prompt)) - {int}:
        message = "A batch of prompts is not modelled. Send a request for each."
        raise RefusalError(message, "prompt", "unsupported_parameter")
    ids = cast(list[int], prompt)
    for token in (min(ids, default=0), max(ids, default=0)):
        if not 0 <= token < vocabulary.size:
            raise RefusalError(
                f"Token id {quoted(token)} is out of vocabulary, which has {vocabulary.size} ids.",
                "prompt",
            )
    return ids


async def chat_ids(body: Body, vocabulary: Vocabulary, most_tokens: float = math.inf) -> list[int]:
    """One template for all models: three tokens open a message or the answer, and one ends it."""
    if not body.messages:
        raise RefusalError("`messages` is missing or empty.", "messages")
    start, gap, end = range(vocabulary.size - 3, vocabulary.size)

    def opening(role: str) -> list[int]:
        return [start, crc32(role.encode()) % vocabulary.size, gap]

    ids = await vocabulary.encode(_as_json(body.tools), False, most_tokens)
    for index, message in enumerate(body.messages, start=1):
        if len(ids) > most_tokens:
            return ids
        content = await vocabulary.encode(_text_of(message), False, most_tokens)
        ids += [*opening(message.role), *content, end]
        if not index % _MESSAGES_A_TURN:
            await asyncio.sleep(0)
    if body.continue_final_message:
        return ids[:-1]
    return ids + opening("assistant") if body.add_generation_prompt else ids


def _text_of(message: Message) -> str:
    content = message.content or ""
    text = content if isinstance(content, str) else "\n".join(map(_text_of_part, content))
    return text + _as_json(message.tool_calls)


def _text_of_part(part: Part | str) -> str:
    if isinstance(part, str):
        return part
    if part.type not in ("text", "input_text", "output_text", "refusal"):
        message = f"Content of type {quoted(part.type)} is not modelled, only text."
        raise RefusalError(message, "messages", "unsupported_parameter")
    text = part.refusal if part.type == "refusal" else part.text
    if text is None:
        raise RefusalError(f"A part of type {quoted(part.type)} has no text.", "messages")
    return text


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode() if value else ""
