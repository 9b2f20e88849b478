"""Gives a request's segments their tokens: equal where it shares them, and unlike all others."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from dryserve.live.measure.words import WORDS
from dryserve.workload.request import Request

Form = Literal["ids", "text", "chat"]
Quoted = str | Sequence[int]  # An answer, in the form of the prompts.

# Past the special and byte tokens that lead a vocabulary, and within Llama 2's 32,000.
_FIRST_ID, _ID_COUNT = 1000, 30_000
_WORDS = np.array(WORDS, dtype=object)


@dataclass(frozen=True)
class Template:
    """How a server takes prompts, and the tokens that it adds to them."""

    form: Form
    added_tokens: int = 0
    turn_tokens: int = 0  # More for each answer that a chat quotes.


@dataclass(frozen=True)
class _Answer:
    start: int  # Within its segment.
    tokens: int
    quoted: Quoted


class Prompts:
    def __init__(self) -> None:
        # Not from the seed: the server's cache outlives this process.
        self._salt = os.urandom(16)
        self._count = int.from_bytes(self._salt[:4])
        self._serials: dict[int, int] = {}
        self._answers: dict[int, list[_Answer]] = {}

    def forget(self) -> None:
        """Between loads, whose segments have the same ids."""
        self._serials.clear()
        self._answers.clear()

    def fields(self, request: Request, template: Template) -> dict[str, Any]:
        """Those of a request's body that hold the prompt."""
        turns, answers = self._turns(request, template)
        if template.form == "ids":
            ids: list[int] = (turns[0] + _FIRST_ID).tolist()
            for answer, turn in zip(answers, turns[1:], strict=True):
                ids += [*map(int, answer), *(turn + _FIRST_ID).tolist()]
            return {"prompt": ids}
        texts = [" ".join(_WORDS[turn].tolist()) for turn in turns]
        later = list(zip(answers, texts[1:], strict=True))
        if template.form == "text":
            return {"prompt": texts[0] + "".join(f"{answer} {text}" for answer, text in later)}
        messages: list[dict[str, Any]] = [{"role": "user", "content": texts[0]}]
        for answer, text in later:
            messages += [{"role": "assistant", "content": answer}]
            messages += [{"role": "user", "content": text}]
        return {"messages": messages}

    def remember(self, request: Request, quoted: Quoted) -> None:
        """The answer of a request that `is_quoted`. The server has cached it, so it is resent."""
        segment, length = request.segments[-1]
        start, tokens = length - request.output_tokens, request.served_tokens
        if not isinstance(quoted, str):  # Its text may have come back as more or fewer.
            tokens = min(tokens, len(quoted))
            quoted = quoted[:tokens]
        answers = self._answers.setdefault(segment, [])
        if tokens and (not answers or answers[-1].start + answers[-1].tokens <= start):
            answers.append(_Answer(start, tokens, quoted))

    def _turns(
        self, request: Request, template: Template
    ) -> tuple[list[NDArray[np.int64]], list[Quoted]]:
        """The made-up stretches of the prompt, and the real answers between them."""
        choices = _ID_COUNT if template.form == "ids" else len(WORDS)
        turns: list[list[NDArray[np.int64]]] = [[]]
        answers: list[Quoted] = []
        left = request.input_tokens
        for segment, named in (*request.segments, (None, left)):
            length = min(named, left)
            if not length:
                continue
            left -= length
            drawn, position = self._draw(segment, length, choices), 0
            for answer in self._answers.get(segment, []) if segment is not None else []:
                if answer.start + answer.tokens > length:
                    break
                turns[-1].append(drawn[position : answer.start])
                turns.append([])
                answers.append(answer.quoted)
                position = answer.start + answer.tokens
            turns[-1].append(drawn[position:])
        added = [template.added_tokens, *[template.turn_tokens] * len(answers)]
        return list(map(_shortened, turns, added)), answers

    def _draw(self, segment: int | None, length: int, choices: int) -> NDArray[np.int64]:
        """A shorter draw of one segment is the start of a longer one."""
        serial = None if segment is None else self._serials.get(segment)
        if serial is None:
            serial = self._count = self._count + 1
            if segment is not None:
                self._serials[segment] = serial
        noise = hashlib.shake_128(self._salt + serial.to_bytes(8)).digest(2 * length)
        drawn = np.frombuffer(noise, "<u2").astype(np.int64) % choices
        drawn[0] = serial % choices  # llama.cpp reuses even one token, so they take turns to lead.
        return drawn


def is_quoted(request: Request) -> bool:
    """Whether its last segment runs on through its answer, as in a session."""
    named = sum(length for _, length in request.segments)
    whole = request.input_tokens + request.output_tokens
    return named == whole and request.segments[-1][1] >= request.output_tokens


def _shortened(pieces: list[NDArray[np.int64]], added: int) -> NDArray[np.int64]:
    """The server's tokens count towards the first piece, so no more is shared than was asked."""
    added = min(added, sum(map(len, pieces)) - 1)
    kept = []
    for piece in pieces:
        cut = max(0, min(added, len(piece)))
        kept.append(piece[: len(piece) - cut])
        added -= cut
    return np.concatenate(kept)
