"""A Ray cluster as an executor."""

import logging
import os
import socket
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import cache
from importlib.metadata import version
from pathlib import Path
from pickle import PicklingError
from typing import Any
from urllib.parse import urlsplit

from dryserve.errors import InputError, quoted
from dryserve.planning.workers import WorkerLostError

_CONNECT_S = 5.0
_CLIENT_PORT = 10001


class RayExecutor(Executor):
    """Nodes read `files` where this process does, and must have the same release of dryserve."""

    def __init__(self, address: str, files: list[Path]) -> None:
        try:
            import ray
        except ImportError:
            raise InputError("--ray needs Ray: install dryserve with its `ray` extra.") from None
        self._ray = ray
        self._is_ours = not ray.is_initialized()  # A caller's own connection is used as it is.
        if self._is_ours:
            _check_reachable(address)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                reason = str(error).strip().partition("\n")[0].rstrip(".")
                raise InputError(f"--ray: cannot join {quoted(address)}: {reason}.") from None
        sizes = tuple((path.absolute(), path.stat().st_size) for path in files if path.is_file())
        self._setting = (version("dryserve"), Path.cwd(), sizes)
        self._task = ray.remote(_on_node)
        self._pending: dict[Future[Any], Any] = {}

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        try:
            reference = self._task.remote(self._setting, fn, *args)
        except TypeError as error:
            outcome.set_exception(PicklingError(str(error)))
            return outcome
        self._pending[outcome] = reference

        def settle(done: Future[Any]) -> None:
            if self._pending.pop(outcome, None) is None:
                return
            if (error := done.exception()) is None:
                outcome.set_result(done.result())
            else:
                cause = getattr(error, "cause", None)  # What the task itself raised.
                outcome.set_exception(
                    cause or WorkerLostError(f"--ray: the cluster failed: {error}")
                )

        reference.future().add_done_callback(settle)
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        while self._pending:
            outcome, reference = self._pending.popitem()
            self._ray.cancel(reference)
            outcome.set_exception(InputError("--ray: the search has ended."))
        if self._is_ours:
            self._ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if address in ("auto", "local"):
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        port = parts.port or (_CLIENT_PORT if parts.scheme else None)
    except ValueError:
        parts, port = urlsplit(""), None
    if not (parts.hostname and port):
        raise InputError(
            f"--ray is {quoted(address)}; it must be HOST:PORT, ray://HOST:PORT or auto."
        )
    try:
        socket.create_connection((parts.hostname, port), _CONNECT_S).close()
    except OSError as error:
        raise InputError(
            f"--ray: nothing answers at {address}: {error.strerror or error}."
        ) from None


Setting = tuple[str, Path, tuple[tuple[Path, int], ...]]


def _on_node(setting: Setting, fn: Callable[..., Any], *args: Any) -> Any:
    release, folder, sizes = setting
    if _own_release() != release:
        raise InputError(f"--ray: a node has dryserve {_own_release()}, and this is {release}.")
    for path, size in sizes:
        if not path.is_file() or path.stat().st_size != size:
            raise InputError(f"--ray: the node {socket.gethostname()} has no copy of {path}.")
    if folder.is_dir():
        os.chdir(folder)
    return fn(*args)


@cache
def _own_release() -> str:
    return version("dryserve")
