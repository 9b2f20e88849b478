"""Any request gets an answer or a 4xx, and a huge one is refused before it costs much."""

import asyncio
import json
import resource
import sys
from bisect import bisect
from types import SimpleNamespace

import pytest
from damage import examples, expanding, spoilt
from hypothesis import given, strategies as st
from live.serve.servers import serving

from dryserve.live.serve.api import Api
from dryserve.live.serve.bodies import Body
from dryserve.live.serve.refusal import RefusalError

COMPLETIONS, CHAT, TOKENIZE = PATHS = ("/v1/completions", "/v1/chat/completions", "/tokenize")
PARTS = [{"type": "text", "text": "a"}, "b"]
SOUND = {
    "prompt": ["a b"],
    "messages": [{"role": "user", "content": PARTS, "tool_calls": [{"id": 1}]}],
    "tools": [{"type": "function"}],
    "max_tokens": 2,
    "priority": 1,
    "cache_salt": "a",
    "stream": True,
    "stream_options": {"include_usage": True},
}
EVERY_FIELD = {
    field: None for field in Body.__struct_fields__ if not field.startswith(("add", "co"))
}


@pytest.fixture(scope="module")
def server():
    with serving(model="Qwen3-0.6B", max_model_len=64, scheduling_policy="priority") as started:
        if sys.platform == "linux":
            # Counting eight million tokens takes about 400 MiB.
            with open(f"/proc/{started.process.pid}/statm") as statm:  # noqa: PTH123
                most = int(statm.read().split()[0]) * resource.getpagesize() + 250 * 2**20
            resource.prlimit(started.process.pid, resource.RLIMIT_AS, (most, most))
        yield started


@examples(150)
@given(st.sampled_from(PATHS), spoilt(SOUND) | spoilt(EVERY_FIELD | SOUND))
def test_a_spoilt_body_gets_an_answer_or_an_error_of_its_own(server, path, body):
    status, reply = server.call(path, body)
    assert status == 200 or (400 <= status < 500 and len(reply["error"]["message"]) < 400)


@pytest.mark.parametrize("path", PATHS)
def test_the_bodies_that_are_spoilt_start_sound(server, path):
    assert server.call(path, EVERY_FIELD | SOUND)[0] == 200


@pytest.mark.parametrize("key", ["tools", "tool_calls"])
def test_the_deepest_json_that_can_be_read_can_also_be_counted(server, key):
    def is_refused(depth):
        deep = f'"{key}": {"[" * depth}{"]" * depth}'
        status, _ = server.call(TOKENIZE, f'{{"messages": [{{"role": "a", {deep}}}], {deep}}}')
        assert status in (200, 400)
        return status == 400

    assert 100 < bisect(range(1, 2**17), False, key=is_refused) < 2**17 - 1


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (COMPLETIONS, lambda text: {"prompt": text}),
        (CHAT, lambda text: {"messages": [{"role": "user", "content": text}]}),
        (CHAT, lambda text: {"messages": [{"role": "user", "content": text[:100]}] * 60_000}),
    ],
)
def test_a_huge_prompt_is_not_counted_to_its_end(server, path, body):
    status, reply = server.call(path, body("!" * 8_000_000))
    assert status == 400
    assert "64 tokens. The prompt has over 128," in reply["error"]["message"]


def test_a_huge_n_and_gzip_that_expands_hugely(server):
    assert server.call(COMPLETIONS, json.dumps(SOUND | {"n": 10**9}))[0] == 400
    body = expanding("", " ", 500)
    assert server.call(COMPLETIONS, body, headers={"Content-Encoding": "gzip"})[0] == 413


def test_a_body_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr("dryserve.live.serve.api.MAX_BODY_WAIT_S", 0)
    api = SimpleNamespace(_options=SimpleNamespace(max_body_bytes=9))
    request = SimpleNamespace(content_length=9, read=lambda: asyncio.sleep(5))
    with pytest.raises(RefusalError) as caught:
        asyncio.run(Api._read(api, request))
    assert caught.value.status == 408
