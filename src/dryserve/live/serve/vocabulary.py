"""Text to token ids, by a fixed rule or by a real tokenizer, and the words that answers use."""

import asyncio
import math
import re
from itertools import islice
from typing import Protocol
from zlib import crc32

from dryserve.errors import InputError, quoted

# Common enough to be one token each, after a space, in any tokenizer that knows English.
_TEXT = (
    "the time of day and year in a world that people make with their own work is one good way to "
    "find out how much water we use for each new house on this long road by some old city where "
    "many small children can read about life from an open book at home"
)
_WORDS = _TEXT.split()

# Letters, digits or one other character, with any space before it; or the blanks before that space.
_TOKEN = re.compile(r" ?(?:[A-Za-z]{1,16}|[0-9]{1,3}|\S)|\s{1,16}(?= \S)|\s{1,16}")
_TOKENS_A_TURN = 2000  # Of the event loop: about a millisecond.
_THREAD_FROM_CHARACTERS = 2000
_AMPLE_CHARACTERS_A_TOKEN = 8


class Vocabulary(Protocol):
    size: int
    words: list[str]  # Each starts with a space.
    word_ids: list[int]

    async def encode(
        self, text: str, add_special_tokens: bool = False, most_tokens: float = math.inf
    ) -> list[int]:
        """A long text does not hold up other streams. Past `most_tokens`, it may stop early."""


class RuleVocabulary:
    """A token's id is a hash of its text, with no leading space: a client may trim an answer."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.words = [f" {word}" for word in _WORDS]
        self.word_ids = [crc32(word.encode()) % size for word in _WORDS]

    async def encode(
        self, text: str, add_special_tokens: bool = False, most_tokens: float = math.inf
    ) -> list[int]:
        matches, size = _TOKEN.finditer(text), self.size
        ids: list[int] = []
        while True:
            turn = [match[0].removeprefix(" ") for match in islice(matches, _TOKENS_A_TURN)]
            ids += [crc32(token.encode()) % size for token in turn]
            if len(turn) < _TOKENS_A_TURN or len(ids) > most_tokens:
                return ids
            await asyncio.sleep(0)


class RealVocabulary:
    def __init__(self, asked: str, model_size: int) -> None:
        from dryserve.live.probe.tokenizer import loaded_tokenizer, tokenizer_file

        try:
            import tokenizers  # noqa: F401
        except ImportError:
            raise InputError(
                "--tokenizer: the Python package `tokenizers` is not installed."
            ) from None
        path = tokenizer_file(asked)
        try:
            self._tokenizer = loaded_tokenizer(path)
            self.size = max(model_size, int(self._tokenizer.get_vocab_size()))
            # After another word, since some tokenizers treat the start of a text differently.
            lead = len(self._ids("the", False))
            added = [(word, self._ids(f"the {word}", False)[lead:]) for word in _WORDS]
        except Exception as error:  # The library raises nothing narrower.
            reason = str(error).partition("\n")[0].rstrip(".")
            raise InputError(f"--tokenizer: cannot use {path}: {reason}.") from None
        self.words = [f" {word}" for word, ids in added if len(ids) == 1]
        self.word_ids = [ids[0] for _, ids in added if len(ids) == 1]
        if not self.words:
            raise InputError(
                f"--tokenizer: {quoted(asked)} has no common English word as one token, and "
                "answers are made of those."
            )

    async def encode(
        self, text: str, add_special_tokens: bool = False, most_tokens: float = math.inf
    ) -> list[int]:
        if len(text) < _THREAD_FROM_CHARACTERS:
            return self._ids(text, add_special_tokens)
        if (characters := _AMPLE_CHARACTERS_A_TOKEN * most_tokens) < len(text):
            # The library cannot stop early, so the text's start is tried first.
            ids = await asyncio.to_thread(self._ids, text[: int(characters)], add_special_tokens)
            if len(ids) > most_tokens:
                return ids
        return await asyncio.to_thread(self._ids, text, add_special_tokens)

    def _ids(self, text: str, add_special_tokens: bool) -> list[int]:
        # Only the batch call lets go of the interpreter's lock in every release.
        batch = self._tokenizer.encode_batch([text], add_special_tokens=add_special_tokens)
        return list(batch[0].ids)
