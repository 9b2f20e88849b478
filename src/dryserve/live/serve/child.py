"""The engine's process."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from dryserve.live.serve.engine import PacedEngine
from dryserve.simulation import rare_collections


class Child:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._status: int | None = None

    def ending(self) -> str | None:
        """How it ended, or None while it lives."""
        if self._status is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            if not pid:
                return None
            self._status = status
        code = os.waitstatus_to_exitcode(self._status)
        return f"signal {-code}" if code < 0 else f"status {code}"

    def end(self) -> None:
        """It holds nothing that needs saving."""
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)
            self._status = os.waitpid(self.pid, 0)[1]


@contextmanager
def running(engine: PacedEngine) -> Iterator[Child]:
    """Forks, so call it before there are sockets or an event loop for the child to inherit."""
    parent = os.getpid()
    gc.freeze()  # Neither process then pauses to collect what the imports made.
    pid = os.fork()
    if not pid:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the front end to handle.
            with rare_collections():
                engine.run(lambda: os.getppid() == parent)
            os._exit(0)
        except Exception:
            traceback.print_exc()
            sys.stderr.flush()
        finally:
            os._exit(1)  # Never into the parent's code.
    child = Child(pid)
    try:
        yield child
    finally:
        child.end()
