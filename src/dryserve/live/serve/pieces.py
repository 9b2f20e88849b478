"""Cuts content into the pieces by which the prefix cache knows it.

A piece is a KV block, as in vLLM, and the engine chains their hashes. Nothing is remembered outside
the engine's cache, so memory stays bounded.
"""

from collections.abc import Iterator
from itertools import count

from dryserve.engine.settings import EngineSettings
from dryserve.workload.request import Segment

_FEWEST_TOKENS = 16  # Smaller blocks are taken several at a time, to spare the engine.
_PIECES_OF_ONE_LENGTH = 1024  # They then double, so a slot holds any context in a few pages.


class Pieces:
    def __init__(self, settings: EngineSettings) -> None:
        self._spans: list[tuple[int, int]] = []
        if settings.enable_prefix_caching:
            start = 0
            for length in _lengths(settings.block_size):
                if start + length > settings.max_model_len:
                    break
                self._spans.append((start, start + length))
                start += length
        self._lengths = [end - start for start, end in self._spans]
        self.most = len(self._spans)

    def hashes(self, tokens: list[int], salt: int) -> list[int]:
        """Of the whole pieces. Content with another salt matches none of them."""
        hashes = []
        for start, end in self._spans:
            if end > len(tokens):
                break
            hashes.append(hash((salt, *tokens[start:end])))
        return hashes

    def segments(self, hashes: list[int]) -> tuple[Segment, ...]:
        return tuple(zip(hashes, self._lengths, strict=False))


def _lengths(block_size: int) -> Iterator[int]:
    first = -(-_FEWEST_TOKENS // block_size) * block_size
    return (first << index // _PIECES_OF_ONE_LENGTH for index in count())
