"""Starts the two processes, and ends them together."""

import asyncio
import gc
import logging
import os
import resource
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.http import HttpProcessingError

from dryserve.cluster.pool import Pool
from dryserve.errors import InputError, quoted
from dryserve.live.serve.api import Api
from dryserve.live.serve.child import Child, running
from dryserve.live.serve.engine import PacedEngine
from dryserve.live.serve.front_port import FrontPort
from dryserve.live.serve.lag import LagWatch
from dryserve.live.serve.memory import RingMemory
from dryserve.live.serve.metrics import Metrics
from dryserve.live.serve.options import Options
from dryserve.live.serve.pieces import Pieces
from dryserve.live.serve.reader import TokenReader
from dryserve.live.serve.vocabulary import RealVocabulary, RuleVocabulary, Vocabulary

_BACKLOG = 4096  # A load generator may open all its connections at once.
_STALLED_MS = 120_000  # A client that takes no byte for this long is dropped.
_SHUTDOWN_S = 1.0
_SPARE_FILES = 64

_log = logging.getLogger(__name__)


class EngineDiedError(Exception):
    """The engine's process ended before the front end's."""


def serve(pool: Pool, options: Options, on_ready: Callable[[str], None]) -> None:
    """Until SIGINT or SIGTERM. `on_ready` gets the URL."""
    settings, size = pool.server.settings, pool.server.model.vocab
    try:
        memory = RingMemory(options.slots, Pieces(settings).most)
    except OSError as error:
        raise InputError(f"--slots: no memory for {options.slots:,}: {error.strerror}.") from None
    with running(PacedEngine(pool, memory)) as engine, _listen(options) as listener:
        vocabulary: Vocabulary = RuleVocabulary(size)
        if options.tokenizer is not None:
            vocabulary = RealVocabulary(options.tokenizer, size)
        _allow_connections(options.slots)
        port, lag = FrontPort(memory), LagWatch(memory.stats)
        metrics = Metrics(options.served_model_name, settings, port, lag)
        reader = TokenReader(port, metrics, lag)
        app = Api(options, settings, vocabulary, reader, metrics).application()
        gc.freeze()
        asyncio.run(_run(app, listener, reader, engine, on_ready))


async def _run(
    app: web.Application,
    listener: socket.socket,
    reader: TokenReader,
    engine: Child,
    on_ready: Callable[[str], None],
) -> None:
    loop, must_end, was_asked = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    def on_request_to_end() -> None:
        was_asked.set()
        must_end.set()

    def check_engine() -> None:
        if engine.ending():
            must_end.set()

    loop.add_signal_handler(signal.SIGINT, on_request_to_end)
    loop.add_signal_handler(signal.SIGTERM, on_request_to_end)
    loop.add_signal_handler(signal.SIGCHLD, check_engine)
    check_engine()

    logging.getLogger("aiohttp.server").addFilter(_in_one_line)
    runner = web.AppRunner(
        app, access_log=None, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_S
    )
    await runner.setup()
    reading = asyncio.create_task(reader.run())
    reading.add_done_callback(lambda _: must_end.set())
    try:
        await web.SockSite(runner, listener, backlog=_BACKLOG).start()
        host, port = listener.getsockname()[:2]
        on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
        await must_end.wait()
    finally:
        reader.close("The server is shutting down." if was_asked.is_set() else "The engine died.")
        await runner.cleanup()
    if reading.done():
        reading.result()
    if not was_asked.is_set():
        raise EngineDiedError(f"The engine's process ended with {engine.ending()}.")


def _in_one_line(record: logging.LogRecord) -> bool:
    """A client's broken HTTP is no fault of ours, and needs no traceback."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, HttpProcessingError | web.RequestPayloadError):
        record.msg, record.args = (
            "A request was not valid HTTP: %s",
            (" ".join(str(error).split()),),
        )
        record.exc_info = None
    return True


def _listen(options: Options) -> socket.socket:
    host, port = options.host, options.port
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host: cannot find the address {quoted(host)}: {error}.") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason}. Change --host or --port; --port 0 "
            "picks a free one."
        ) from None
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Connections inherit it.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _STALLED_MS)
    return listener


def _allow_connections(slots: int) -> None:
    """The usual limit is 1,024 open files, or 256 on macOS."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    for wanted in (slots + _SPARE_FILES, most):  # macOS refuses its own hard limit.
        if wanted > resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
    allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if 0 <= allowed < slots + _SPARE_FILES:
        _log.warning(
            "Only %d files may be open, too few for a connection to each of %d slots. Raise "
            "`ulimit -n`, or lower --slots.",
            allowed,
            slots,
        )
