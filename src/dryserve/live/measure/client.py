"""One HTTP exchange at a time with the endpoint. No redirect is followed, and no proxy is used."""

import asyncio
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from typing import Any

import aiohttp
import msgspec

from dryserve.live.measure.endpoint import Endpoint
from dryserve.live.measure.reply import (
    BAD_REPLY,
    BROKEN_STREAM,
    NO_ANSWER,
    NO_CONNECTION,
    UNREACHED,
    Reply,
    ReplyError,
    message_in,
    refusal,
)
from dryserve.workload.request import TIMEOUT

_CONNECT_S = 15
_ASK_S = 30
_IDLE_S = 2  # uvicorn and llama.cpp close an idle connection after 5.
_LINGER_S = 0.1  # For the end of the body after [DONE], so that the connection can be kept.
_CROSSING_US = 1_000_000  # A later close did not cross the request on the wire.
_MOST_ERROR_BYTES = 2**16
_MOST_JSON_BYTES = 2**25


def now_us() -> int:
    return time.perf_counter_ns() // 1000


class Client:
    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self.endpoint = endpoint
        self.resent = 0  # Requests that met a kept connection as the server closed it.
        self.heard_us = 0  # When a stream last brought anything.
        self._session = session
        self._ends_bodies: bool | None = None  # After [DONE]. The first stream shows it.
        self._post_headers = {"Content-Type": "application/json"}

    def keep_no_connections(self) -> None:
        self._post_headers["Connection"] = "close"

    async def stream(self, path: str, body: bytes, reply: Reply, timeout_s: float | None) -> None:
        """Fills in the reply, or raises `ReplyError`. Leaving closes the connection."""
        async with self._exchange(path, body, timeout_s) as response:
            if response.content_type in ("application/json", "text/html"):
                said = message_in(await _start_of(response, _MOST_ERROR_BYTES))
                raise ReplyError(BAD_REPLY, f"the answer is not a stream: {said}")
            while not reply.is_done and (data := await response.content.readany()):
                self.heard_us = now_us()
                reply.feed(data, self.heard_us)
            reply.close(now_us())
            if self._ends_bodies is not False and not response.content.at_eof():
                with suppress(TimeoutError, aiohttp.ClientError):
                    async with asyncio.timeout(_LINGER_S):
                        await response.content.readany()
            if self._ends_bodies is None:
                self._ends_bodies = response.content.at_eof()

    async def is_reachable(self) -> bool:
        try:
            await self.ask("/v1/models")
        except ReplyError as error:
            return error.kind not in UNREACHED
        return True

    async def ask(self, path: str, fields: dict[str, Any] | None = None) -> Any:
        """A JSON answer: by POST if there are fields, or else by GET."""
        body = None if fields is None else msgspec.json.encode(fields)
        async with self._exchange(path, body, _ASK_S) as response:
            data = await _start_of(response, _MOST_JSON_BYTES)
        try:
            return msgspec.json.decode(data)
        except (ValueError, RecursionError):
            raise ReplyError(BAD_REPLY, "the answer is not JSON") from None

    @asynccontextmanager
    async def _exchange(
        self, path: str, body: bytes | None, timeout_s: float | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with asyncio.timeout(timeout_s), await self._open(path, body) as response:
                if 300 <= response.status < 400:
                    said = "a redirect, which is not followed. Give the final address as --url"
                    raise ReplyError(f"http-{response.status}", said, response.status)
                if response.status != 200:
                    raise refusal(response.status, await _start_of(response, _MOST_ERROR_BYTES))
                yield response
        except aiohttp.ConnectionTimeoutError:
            raise ReplyError(NO_CONNECTION, f"no connection within {_CONNECT_S} s") from None
        except aiohttp.ClientConnectorError as error:
            raise ReplyError(NO_CONNECTION, _cause(error)) from None
        except aiohttp.ClientResponseError:
            raise ReplyError(BAD_REPLY, "the answer is not HTTP") from None
        except aiohttp.ClientError:
            raise ReplyError(BROKEN_STREAM, "the connection closed before the end") from None
        except TimeoutError:
            raise ReplyError(TIMEOUT, f"no whole answer within {timeout_s or 0:g} s") from None

    async def _open(self, path: str, body: bytes | None) -> aiohttp.ClientResponse:
        last_resend_us = now_us() + _CROSSING_US
        while True:
            connection = SimpleNamespace(was_kept=False)
            try:
                return await self._session.request(
                    "GET" if body is None else "POST",
                    self.endpoint.url(path),
                    data=body,
                    headers=None if body is None else self._post_headers,
                    allow_redirects=False,
                    trace_request_ctx=connection,
                )
            except aiohttp.ClientConnectorError:
                raise
            except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                if not connection.was_kept or now_us() > last_resend_us:
                    raise ReplyError(NO_ANSWER, "the connection closed before any answer") from None
                self.resent += 1
                last_resend_us = 0


@asynccontextmanager
async def connect(endpoint: Endpoint) -> AsyncIterator[Client]:
    _allow_many_sockets()
    tracing = aiohttp.TraceConfig()
    tracing.on_connection_reuseconn.append(_note_kept)
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S),
        headers=endpoint.headers | {"Accept-Encoding": "identity"},  # gzip holds tokens back.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_S),
        cookie_jar=aiohttp.DummyCookieJar(),  # A cookie could pin all clients to one replica.
        trace_configs=[tracing],
    ) as session:
        yield Client(endpoint, session)


async def _note_kept(session: object, context: SimpleNamespace, details: object) -> None:
    context.trace_request_ctx.was_kept = True


async def _start_of(response: aiohttp.ClientResponse, most_bytes: int) -> bytes:
    try:
        return await response.content.readexactly(most_bytes)
    except asyncio.IncompleteReadError as whole:
        return whole.partial


def _cause(error: aiohttp.ClientConnectorError) -> str:
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS failed: {error.os_error}"
    number = error.os_error.errno or 0  # Those of a name's look-up are negative.
    return os.strerror(number) if number > 0 else str(error.os_error)


def _allow_many_sockets() -> None:
    """The usual soft limit of 1,024 files is less than a large load's streams."""
    with suppress(ImportError, ValueError, OSError):
        import resource  # Not on Windows.

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
