"""Lets work that cannot be repeated end in order, whichever signal stops it and however often."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


def _interrupt() -> None:
    raise KeyboardInterrupt


class StopSignals:
    """The first signal acts as Ctrl-C does. Any other is ignored."""

    def __init__(self) -> None:
        self._stop: Callable[[], object] = _interrupt
        self._is_armed = True
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (getattr(signal, name) for name in _NAMES if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                self._earlier[number] = signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def disarm(self) -> None:
        self._is_armed = False

    def run(self, work: Coroutine[Any, Any, None]) -> None:
        """As `asyncio.run`: a signal cancels the work, and never breaks into the middle of it."""

        async def cancellable() -> None:
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            assert task
            self._stop = lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel)
            await work

        try:
            asyncio.run(cancellable())
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None
        finally:
            self._stop = _interrupt

    def _on_signal(self, number: int, frame: object) -> None:
        if self._is_armed:
            self.disarm()
            self._stop()
