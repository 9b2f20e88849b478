"""Where a search's runs are done. Nothing that it finds depends on where, or on their order."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pickle import PicklingError
from typing import Any, TypeVar

from dryserve.errors import InputError
from dryserve.scenario.files import files_named
from dryserve.scenario.keys import checked_value
from dryserve.scenario.load import plain
from dryserve.scenario.schema import Processes
from dryserve.workload.streams import Progress

Item = TypeVar("Item")
Value = TypeVar("Value")
_PARENT_CHECK_S = 1.0


class Interrupted(UserWarning):
    """Ctrl-C ended a search, which returns what it has."""


class WorkerLostError(InputError):
    pass


class Workers:
    """With no executor, all is done in this process, one thing after another."""

    def __init__(self, executor: Executor | None, progress: Progress | None = None) -> None:
        self._executor = executor
        self._progress = progress or (lambda label, done, total: None)
        self._lock = threading.Lock()
        self.done = 0

    def each(
        self, work: Callable[[Item], Value], items: Iterable[Item], total: int | None = None
    ) -> Iterator[tuple[int, Value]]:
        """Each item's position and value, as they finish."""
        values: Iterable[tuple[int, Value]] = enumerate(map(work, items))
        if self._executor is not None:
            values = _as_finished(self._executor, partial(_quietly, work), items)
        for value in values:
            yield value
            with self._lock:
                self.done += 1
                self._progress("runs", self.done, total)

    def map(self, work: Callable[[Item], Value], items: Iterable[Item]) -> list[Value]:
        values = dict(self.each(work, items))
        return [values[index] for index in range(len(values))]

    def together(self, searches: list[Callable[[], Any]]) -> list[Any]:
        """Runs searches that use these workers, so that one's waits are filled by the others."""
        if self._executor is None or len(searches) < 2:
            return [search() for search in searches]
        threads = ThreadPoolExecutor(len(searches))
        try:
            return [future.result() for future in [threads.submit(search) for search in searches]]
        finally:
            threads.shutdown(wait=False)  # After an error they end when the workers do.


@contextmanager
def start_workers(
    processes: int | None, ray: str | None, progress: Progress | None, keys: object
) -> Iterator[Workers]:
    """`processes` local ones, by default one for each core, or else the Ray cluster at an address.

    `keys` name the files that the work reads.
    """
    if ray is not None:
        if processes is not None:
            raise InputError("processes and ray conflict: each says where to run. Give one.")
        from dryserve.planning.ray_cluster import RayExecutor

        with RayExecutor(ray, files_named(keys)) as cluster:
            yield Workers(cluster, progress)
        return

    # Unlike multiprocessing, loky neither forks nor runs the caller's script again.
    import loky

    count = (
        loky.cpu_count()
        if processes is None
        else checked_value(plain(processes), Processes, "processes")
    )
    if count == 1:
        yield Workers(None, progress)
        return
    executor = loky.ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),))
    try:
        with _interrupts_ignored():
            executor.submit(int)  # Starts them all.
        yield Workers(executor, progress)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _interrupts_ignored() -> Iterator[None]:
    """Processes inherit this, so Ctrl-C reaches only ours, even while they are starting."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def _end_with(parent: int) -> None:
    """A worker whose parent is killed would otherwise wait for work for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_S)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _quietly(work: Callable[[Any], Any], item: object) -> Any:
    with redirect_stdout(sys.stderr):  # A user's policy may print.
        return work(item)


def _as_finished(
    executor: Executor, work: Callable[[Item], Value], items: Iterable[Item]
) -> Iterator[tuple[int, Value]]:
    try:
        futures = {executor.submit(work, item): index for index, item in enumerate(items)}
        for future in as_completed(futures):
            yield futures[future], future.result()
    except InputError as error:
        raise InputError(*error.args) from None  # Without the worker's traceback.
    except PicklingError:
        raise InputError(
            "The scenario holds a Python object that cannot be sent to another process. Name the "
            "policy as module:Name, or use one process."
        ) from None
    except BrokenExecutor:
        raise WorkerLostError(
            "A worker process died. It ran out of memory, or a Python policy ended it or could "
            "not be loaded there. Try it with one process."
        ) from None
