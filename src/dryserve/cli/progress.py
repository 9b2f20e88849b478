"""Shows that a long run is moving, on standard error."""

import sys
import time
from contextlib import suppress

_FIRST_S = 1.0
_TERMINAL_EVERY_S = 0.2
_LOG_EVERY_S = 5.0


class ProgressLine:
    """One line that is rewritten on a terminal; a line every few seconds in a log."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._next_s = time.monotonic() + (_FIRST_S if self._on_terminal else _LOG_EVERY_S)
        self._width = 0

    def __call__(self, label: str, done: int, total: int | None) -> None:
        now_s = time.monotonic()
        if now_s < self._next_s:
            return
        self._next_s = now_s + (_TERMINAL_EVERY_S if self._on_terminal else _LOG_EVERY_S)
        line = f"{done:,} {label}" + (f" ({min(done / total, 1):.0%})" if total else "")
        if self._on_terminal:
            self._width = max(self._width, len(line))
        self._write(f"\r{line:<{self._width}}" if self._on_terminal else f"{line}\n")

    def clear(self) -> None:
        if self._width:
            self._write(f"\r{'':<{self._width}}\r")

    def _write(self, text: str) -> None:
        with suppress(OSError):  # A terminal that has closed must not cost the run its files.
            sys.stderr.write(text)
            sys.stderr.flush()
