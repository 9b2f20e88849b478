"""A trace that is read once and replayed many times, as a search does."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from dryserve.workload.request import Request
from dryserve.workload.traces.trace import Trace

_MOST_ROWS_HELD = 500_000  # About 150 MiB. A longer trace is read again for each run.
_MOST_PREFIX_IDS_HELD = 30_000_000


class HeldTrace(Trace):
    def __init__(self, path: Path, time_unit: str | None, has_answers: bool = True) -> None:
        super().__init__(path, time_unit, lambda label, done, total: None, has_answers)
        self._is_held = self.rows <= _MOST_ROWS_HELD and self._prefix_ids <= _MOST_PREFIX_IDS_HELD
        self._windows: dict[tuple[float | None, float | None], list[Request]] = {}

    def rows_in(self, start_s: float | None, duration_s: float | None) -> int:
        return len(self._window(start_s, duration_s)) if self._is_held else self.rows

    def replay(
        self, start_s: float | None, duration_s: float | None, rate_scale: float | None
    ) -> Iterator[Request]:
        if not self._is_held:
            yield from super().replay(start_s, duration_s, rate_scale)
            return
        for held in self._window(start_s, duration_s):
            request = Request(held.input_tokens, held.output_tokens, held.segments)
            request.arrival_us = round(int(held.arrival_us) / (rate_scale or 1))
            request.priority, request.session = held.priority, held.session
            request.stream_name = held.stream_name
            yield request

    def _window(self, start_s: float | None, duration_s: float | None) -> list[Request]:
        if (start_s, duration_s) not in self._windows:
            self._windows[start_s, duration_s] = list(super().replay(start_s, duration_s, None))
        return self._windows[start_s, duration_s]


def held_trace(path: Path, time_unit: str | None, has_answers: bool = True) -> HeldTrace:
    try:
        status = path.stat()
    except OSError:
        return HeldTrace(path, time_unit, has_answers)  # Which says what is wrong with it.
    return _held(path, time_unit, has_answers, (status.st_ino, status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=8)
def _held(
    path: Path, time_unit: str | None, has_answers: bool, _version: tuple[int, int, int]
) -> HeldTrace:
    return HeldTrace(path, time_unit, has_answers)
