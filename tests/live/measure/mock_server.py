"""An OpenAI-compatible server on loopback, which records what it is sent and misbehaves on demand.

A word is a token. It answers in vLLM's chunks, and its cache holds every prompt and answer.
"""

import asyncio
import json
import threading
import zlib
from contextlib import contextmanager

from aiohttp import web

from dryserve.live.measure.measure import Options, measure

MODEL = "mock-model"
# Of the tests' own loads. The handshake asks for 2 tokens, and the warm-up for 1 or 8.
ANSWER = 5


def event(data):
    return b"data: " + json.dumps(data).encode() + b"\n\n"


def error(status, message="no"):
    return web.json_response({"error": {"message": message}}, status=status)


def ids_of(text):
    return [int(w[1:]) if w[1:].isdigit() else zlib.crc32(w.encode()) for w in text.split()]


def shared_start(one, other):
    pairs = enumerate(zip(one, other, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(one), len(other)))


async def stream_of(request, *parts):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for part in parts:
        await response.write(part)
    return response


class Mock:
    def __init__(self, **settings):
        self.forms = ("ids", "text", "chat")
        self.models = [{"id": MODEL}]
        self.context = None
        self.key = None
        self.first_s = self.gap_s = 0
        self.tokens_a_chunk = 1
        self.most_tokens = None
        self.has_usage = self.has_tokenize = self.returns_ids = self.takes_ignore_eos = True
        self.fault = None  # Called with a load's request and its number; may give a response.
        assert settings.keys() <= vars(self).keys()
        vars(self).update(settings)
        self.bodies, self.headers, self.prompts, self.hits, self.cache = [], [], [], [], []
        self.open = self.most_open = self.left_early = self.numbered = 0

    def of_load(self, values):
        return [v for v, b in zip(values, self.bodies, strict=True) if b["max_tokens"] == ANSWER]

    def measure(self, workload, keys=None, **options):
        """The JSON of a load whose answers have `ANSWER` tokens."""
        streams = workload if isinstance(workload, list) else [workload]
        sized = [
            s if "trace" in s else {"input_tokens": 40, "output_tokens": ANSWER} | s
            for s in streams
        ]
        keys = {"workload": sized if isinstance(workload, list) else sized[0]} | (keys or {})
        return measure(self.url, keys, Options(**options)).to_dict()

    async def handle(self, request):
        self.headers.append(request.headers)
        if self.key and request.headers.get("Authorization") != self.key:
            return error(401, f"Wrong key: {request.headers.get('Authorization')}")
        if request.path == "/v1/models" and self.models is not None:
            return web.json_response({"data": self.models})
        if request.path == "/tokenize" and self.has_tokenize:
            return web.json_response({"tokens": ids_of((await request.json())["prompt"])})
        if request.path in ("/v1/completions", "/v1/chat/completions"):
            return await self.complete(request, await request.json())
        return error(404, "Not Found")

    async def complete(self, request, body):
        form = (
            "chat" if "messages" in body else "text" if isinstance(body["prompt"], str) else "ids"
        )
        if form not in self.forms:
            return error(400, f"no {form} here")
        if "ignore_eos" in body and not self.takes_ignore_eos:
            return error(400, "unknown field ignore_eos")
        if form == "chat":  # Two tokens open a message, and one closes it.
            prompt = [1]
            for message in body["messages"]:
                prompt += [2, len(message["role"]), *ids_of(message["content"]), 3]
            prompt += [2, len("assistant")]
        else:
            prompt = body["prompt"] if form == "ids" else [1, *ids_of(body["prompt"])]
        if self.context and len(prompt) + body["max_tokens"] > self.context:
            return error(400, f"This model's maximum context length is {self.context} tokens.")
        hit = max((shared_start(prompt, held) for held in self.cache), default=0)
        count = min(body["max_tokens"], self.most_tokens or body["max_tokens"])
        answer = [50_000 + 100 * len(self.cache) + n for n in range(count)]
        self.cache.append(prompt + answer)
        self.bodies.append(body)
        self.prompts.append(prompt)
        self.hits.append(hit)
        is_load = body["max_tokens"] == ANSWER
        self.open += is_load
        self.most_open = max(self.most_open, self.open)
        try:
            if is_load and self.fault:
                self.numbered += 1
                if (response := await self.fault(request, self.numbered - 1)) is not None:
                    return response
            usage = {"prompt_tokens": len(prompt), "completion_tokens": count}
            usage["prompt_tokens_details"] = {"cached_tokens": hit}
            return await self.answer(request, body, answer, usage, is_load)
        except asyncio.CancelledError:
            self.left_early += 1
            raise
        finally:
            self.open -= is_load

    async def answer(self, request, body, tokens, usage, is_paced):
        response = await stream_of(request)
        if "messages" in body:  # Some servers send this before they have a token.
            await response.write(event({"choices": [{"delta": {"role": "assistant"}}]}))
        for start in range(0, len(tokens), self.tokens_a_chunk):
            await asyncio.sleep((self.gap_s if start else self.first_s) * is_paced)
            ids = tokens[start : start + self.tokens_a_chunk]
            text = "".join(f" w{token}" for token in ids)
            choice = {"delta": {"content": text}} if "messages" in body else {"text": text}
            choice["finish_reason"] = "length" if ids[-1] == tokens[-1] else None
            if body.get("return_token_ids") and self.returns_ids:
                choice["token_ids"] = ids
            await response.write(event({"choices": [choice]}))
        last = event({"choices": [], "usage": usage}) * self.has_usage
        await response.write_eof(last + b"data: [DONE]\n\n")
        return response


@contextmanager
def serving(**settings):
    mock, loop = Mock(**settings), asyncio.new_event_loop()
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", mock.handle)
    mock.runner = runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
    loop.run_until_complete(runner.setup())
    mock.site = web.TCPSite(runner, "127.0.0.1", 0)
    loop.run_until_complete(mock.site.start())
    mock.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield mock
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
