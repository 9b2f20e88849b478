"""One stream's command, while it is being written."""

from collections.abc import Callable
from functools import cache

from dryserve.planning.commands.command import is_at_least
from dryserve.scenario.schema import Workload
from dryserve.workload.request import Request


class StreamDraft:
    def __init__(
        self,
        stream: Workload,
        index: int,
        version: str | None,
        context_tokens: int,
        simulated: Callable[[], list[Request]],
    ) -> None:
        self.stream, self.index, self.version = stream, index, version
        self.context_tokens = context_tokens  # The shortest max_model_len of any pool.
        self.sent = cache(lambda: [r for r in simulated() if r.stream_index == index])
        self.words: list[object] = []
        self.headers: list[str] = []
        self.notes: list[str] = []
        self.longest_tokens = 0  # A prompt and its answer.

    def has(self, since: tuple[int, int, int]) -> bool:
        """`since` is the first release that was read in which the benchmark has a feature."""
        return is_at_least(self.version, since)
