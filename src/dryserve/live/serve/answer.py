"""Decides what a prompt is answered with: how many tokens, which, and why they end."""

from itertools import cycle, islice
from typing import Final, TypeVar

from msgspec import Struct

from dryserve.errors import quoted
from dryserve.live.serve.bodies import Body
from dryserve.live.serve.refusal import RefusalError

_COMPLETION_TOKENS: Final = 16  # OpenAI's default for max_tokens. A chat has none.
_CHAT_TOKENS: Final = 128  # As in a workload that gives no length.

_Item = TypeVar("_Item")


class Answer(Struct, frozen=True, kw_only=True):
    prompt_tokens: int
    tokens: int
    finish_reason: str
    seed: int  # The same prompt gets the same words, as at temperature 0.

    def spell(self, words: list[_Item], first: int, end: int) -> list[_Item]:
        """Its tokens from `first` up to `end`, given the vocabulary's words in any form."""
        start = (self.seed + first) % len(words)
        if end - first == 1:
            return [words[start]]
        return list(islice(cycle(words), start, start + end - first))


def most_counted(max_model_len: int) -> int:
    """A prompt with more tokens is refused without counting the rest."""
    return 2 * max_model_len


def answer_to(
    body: Body, prompt: list[int], is_chat: bool, max_model_len: int, stop_after_tokens: int | None
) -> Answer:
    field = "messages" if is_chat else "prompt"
    if not prompt:
        raise RefusalError("The prompt is empty.", field)
    room = max_model_len - len(prompt)
    asked = body.max_completion_tokens or body.max_tokens
    if room < (asked or 1):
        most = most_counted(max_model_len)
        count = f"over {most}" if len(prompt) > most else len(prompt)
        raise RefusalError(
            f"This model's maximum context length is {max_model_len} tokens. The prompt has "
            f"{count}, and the answer needs room for {quoted(asked or 1)}.",
            field,
            "context_length_exceeded",
        )
    limit = asked or (room if is_chat else min(room, _COMPLETION_TOKENS))
    fewest = body.min_tokens or 0
    if fewest > limit:
        raise RefusalError(
            f"`min_tokens` is {quoted(fewest)}, above the {limit} tokens that the answer may have.",
            "min_tokens",
        )

    natural = stop_after_tokens or (_CHAT_TOKENS if is_chat and not asked else limit)
    tokens = limit if body.ignore_eos else min(limit, max(natural, fewest))
    return Answer(
        prompt_tokens=len(prompt),
        tokens=tokens,
        finish_reason="length" if tokens == limit else "stop",
        seed=hash(tuple(prompt)),
    )
