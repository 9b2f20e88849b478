"""The HTTP endpoints."""

import asyncio
import logging
import time
from contextlib import suppress
from http import HTTPStatus
from zlib import crc32

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from dryserve.engine.settings import EngineSettings
from dryserve.errors import quoted
from dryserve.limits import MAX_BODY_WAIT_S
from dryserve.live.serve.answer import answer_to, most_counted
from dryserve.live.serve.bodies import Body, read_body
from dryserve.live.serve.memory import Payload, clock_us
from dryserve.live.serve.metrics import Metrics
from dryserve.live.serve.options import Options
from dryserve.live.serve.pieces import Pieces
from dryserve.live.serve.prometheus import CONTENT_TYPE
from dryserve.live.serve.prompts import chat_ids, completion_ids
from dryserve.live.serve.reader import Stream, TokenReader
from dryserve.live.serve.refusal import RefusalError
from dryserve.live.serve.reply import Events, Reply, event
from dryserve.live.serve.vocabulary import Vocabulary

_EVENTS_A_WRITE = 128  # Bounds what is buffered for a client that reads slowly.
_STREAM_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "Cache-Control": "no-cache"}

_log = logging.getLogger(__name__)


class Api:
    def __init__(
        self,
        options: Options,
        settings: EngineSettings,
        vocabulary: Vocabulary,
        reader: TokenReader,
        metrics: Metrics,
    ) -> None:
        self._options = options
        self._settings = settings
        self._vocabulary = vocabulary
        self._reader = reader
        self._metrics = metrics
        self._pieces = Pieces(settings)
        self._started_s = int(time.time())
        self._warns_of_priority = settings.scheduling_policy != "priority"

    def application(self) -> web.Application:
        app = web.Application(
            middlewares=[_in_openai_shape], client_max_size=self._options.max_body_bytes
        )
        app.router.add_post("/v1/completions", self._complete)
        app.router.add_post("/v1/chat/completions", self._chat)
        app.router.add_post("/tokenize", self._tokenize)
        app.router.add_get("/v1/models", self._models)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._scrape)
        return app

    async def _health(self, request: web.Request) -> web.Response:
        self._reader.check_open()
        return web.Response()

    async def _scrape(self, request: web.Request) -> web.Response:
        return web.Response(text=self._metrics.text(), headers={"Content-Type": CONTENT_TYPE})

    async def _models(self, request: web.Request) -> web.Response:
        card = {
            "id": self._options.served_model_name,
            "object": "model",
            "created": self._started_s,
            "owned_by": "dryserve",
            "root": self._options.served_model_name,
            "parent": None,
            "max_model_len": self._settings.max_model_len,
        }
        return _json(msgspec.json.encode({"object": "list", "data": [card]}))

    async def _tokenize(self, request: web.Request) -> web.Response:
        body = self._checked(await self._read(request))
        to_ids = completion_ids if body.messages is None else chat_ids
        ids = await to_ids(body, self._vocabulary)
        found = {"count": len(ids), "max_model_len": self._settings.max_model_len, "tokens": ids}
        return _json(msgspec.json.encode(found))

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        return await self._generate(request, False)

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        return await self._generate(request, True)

    async def _generate(self, request: web.Request, is_chat: bool) -> web.StreamResponse:
        data = await self._read(request)
        arrival_us = clock_us()  # The replica charges its own time for what follows here.
        body = self._checked(data)
        self._reader.check_room()  # Before the work of tokenising, too.
        stream = await self._submit(body, is_chat, arrival_us)
        try:
            model = self._options.served_model_name
            reply = Reply(stream.answer, self._vocabulary.words, model, is_chat)
            if body.stream:
                return await self._send_events(request, stream, Events(reply, body.stream_options))
            await self._reader.wait(stream)
            return _json(reply.whole(stream.lease.cached_tokens))
        finally:  # A disconnect cancels this handler.
            self._reader.abandon(stream)

    async def _read(self, request: web.Request) -> bytes:
        limit = self._options.max_body_bytes
        if (request.content_length or 0) <= limit:
            try:
                async with asyncio.timeout(MAX_BODY_WAIT_S):
                    return await request.read()
            except TimeoutError:
                message = f"The body did not all arrive within {MAX_BODY_WAIT_S} s."
                raise RefusalError(message, status=HTTPStatus.REQUEST_TIMEOUT) from None
            except web.RequestPayloadError:
                raise RefusalError("The body is not encoded as its headers say.") from None
            except web.HTTPRequestEntityTooLarge:
                pass
        raise RefusalError(
            f"The body is above the limit of {limit:,} bytes (--max-body-bytes).",
            code="request_too_large",
            status=HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )

    def _checked(self, data: bytes) -> Body:
        body, served = read_body(data), self._options.served_model_name
        if body.model and body.model != served:
            message = f"The model {quoted(body.model)} does not exist. This server has {served}."
            raise RefusalError(message, "model", "model_not_found", HTTPStatus.NOT_FOUND)
        if body.priority and self._warns_of_priority:
            self._warns_of_priority = False
            _log.warning(
                "Requests have a priority, which has no effect unless "
                "deployment.engine.scheduling_policy is priority."
            )
        return body

    async def _submit(self, body: Body, is_chat: bool, arrival_us: int) -> Stream:
        to_ids = chat_ids if is_chat else completion_ids
        prompt = await to_ids(body, self._vocabulary, most_counted(self._settings.max_model_len))
        answer = answer_to(
            body, prompt, is_chat, self._settings.max_model_len, self._options.stop_after_tokens
        )
        # With the answer, which a later turn will quote.
        content = prompt + answer.spell(self._vocabulary.word_ids, 0, answer.tokens)
        payload = Payload(
            arrival_us=arrival_us,
            input_tokens=len(prompt),
            output_tokens=answer.tokens,
            priority=-(body.priority or 0),
            pieces=self._pieces.hashes(content, crc32((body.cache_salt or "").encode())),
        )
        return self._reader.submit(payload, answer, bool(body.stream))

    async def _send_events(
        self, request: web.Request, stream: Stream, events: Events
    ) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        lease, sent = stream.lease, 0
        with suppress(ConnectionError):
            await response.prepare(request)
            try:
                while not lease.ended or sent < lease.tokens:
                    if sent == lease.tokens:
                        await self._reader.wait(stream)
                    first, sent = sent, min(lease.tokens, sent + _EVENTS_A_WRITE)
                    if first < sent:
                        await response.write(events.between(first, sent))
                await response.write_eof(events.ending(lease.cached_tokens))
            except RefusalError as refusal:  # The status has been sent.
                await response.write_eof(event(refusal.to_json()))
        return response


@web.middleware
async def _in_openai_shape(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RefusalError as refusal:
        return _json(refusal.to_json(), refusal.status)
    except web.HTTPClientError as error:  # No such route, or no such method on it.
        message = f"{error.reason}: {request.method} {quoted(request.path)}."
        status = HTTPStatus(error.status)
        response = _json(RefusalError(message, status=status).to_json(), status)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response


def _json(data: bytes, status: int = HTTPStatus.OK) -> web.Response:
    return web.Response(body=data, status=status, content_type="application/json")
