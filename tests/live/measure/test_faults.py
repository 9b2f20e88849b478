"""A server that fails is counted; one that cannot be used is one message; a key is never shown."""

import asyncio
import base64
import json
import socket

import pytest
from aiohttp import web
from live.measure.mock_server import MODEL, error, event, serving, stream_of

from dryserve import InputError
from dryserve.live.measure import client, driver
from dryserve.live.measure.endpoint import Endpoint
from dryserve.live.measure.measure import measure

KEY = "sk-7Qz/x9+Lm2Vb8Rt4Yw6"
ONE = {"concurrency": 1, "requests": 1}
TOKEN = event({"choices": [{"text": "a"}]})


@pytest.fixture(autouse=True)
def _no_key(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


def refused(mock, **options):
    with pytest.raises(InputError) as caught:
        mock.measure(ONE, **options)
    return str(caught.value)


def test_each_kind_of_failure_is_counted_and_left_out_of_the_figures():
    async def fail(request, number):
        match number:
            case 0 | 1:
                return error(503, "busy")
            case 2:
                return error(400, "maximum context length is 8")
            case 3:
                return await stream_of(request, TOKEN, event({"error": {"message": "died"}}))
            case 4:
                return await stream_of(request, TOKEN)
            case 5:
                response = await stream_of(request, TOKEN)
                request.transport.close()
                return response
            case 6:
                return web.json_response({"choices": [{"text": "whole"}]})

    with serving(fault=fail) as mock:
        result = mock.measure({"rate": 200, "requests": 10}, {"slo": {"e2e_mean_ms": 1e6}})
    assert result["requests"] == {"arrived": 10, "completed": 3, "rejected": 3, "unfinished": 4}
    assert result["rejections"] == {"http-503": 2, "too-long": 1}
    assert result["failures"] == {"bad-reply": 1, "broken-stream": 2, "stream-error": 1}
    assert result["tokens"] == {"input": 3 * 40, "output": 3 * 5}
    assert result["slo"]["met"] is False
    assert "2 of 10 requests ended in http-503. The first: busy." in result["warnings"]


def test_a_time_out_leaves_the_server():
    with serving(gap_s=60) as mock:
        result = mock.measure({"concurrency": 1, "requests": 2, "timeout_s": 0.3})
        assert mock.left_early >= 1
    assert result["failures"] == {"timeout": 2}
    assert result["duration_s"] >= 0.6
    assert result["e2e_ms"]["mean"] is None


def test_a_kept_connection_that_the_server_drops_is_no_failure():
    async def drop(request, number):
        if not number:
            request.transport.close()
            await asyncio.sleep(60)

    with serving(fault=drop) as mock:
        result = mock.measure(ONE)
    assert result["requests"]["completed"] == 1
    assert "closed a kept connection under 1 request" in result["warnings"][0]


@pytest.mark.parametrize(("held_s", "sent"), [(0, 2), (0.3, 1)])
def test_a_request_is_sent_again_once_and_only_if_the_close_crossed_it(monkeypatch, held_s, sent):
    async def drop(request, number):
        await asyncio.sleep(held_s)
        request.transport.close()
        await asyncio.sleep(60)

    monkeypatch.setattr(client, "_CROSSING_US", 200_000 if held_s else 60_000_000)
    with serving(fault=drop) as mock:  # The warm-up leaves four connections open.
        result = mock.measure(ONE)
    assert (mock.numbered, result["rejections"]) == (sent, {"no-answer": 1})
    assert result["measured"]["interrupted"] is False


def test_a_server_that_stalls_ends_the_run(monkeypatch):
    async def hang_on_third(request, number):
        await asyncio.sleep(600 * (number == 2))

    monkeypatch.setattr(driver, "SILENCE_S", 0.9)
    with serving(fault=hang_on_third) as mock:
        result = mock.measure({"concurrency": 1, "requests": 9})
    assert (result["requests"]["completed"], result["failures"]) == (2, {"interrupted": 1})
    assert result["warnings"][0] == "Stopped early: the server sent nothing for 0.9 s."


def test_a_body_that_stays_open_is_waited_for_once(monkeypatch):
    async def stay_open(request, body, tokens, usage, is_paced):
        await stream_of(request, TOKEN, b"data: [DONE]\n\n")
        monkeypatch.setattr(client, "_LINGER_S", 600 if is_paced else 0.01)
        await asyncio.sleep(600)

    with serving() as mock:
        mock.answer = stay_open
        result = mock.measure({"concurrency": 1, "requests": 3, "timeout_s": 5})
    assert result["requests"]["completed"] == 3


def test_a_server_that_goes_away_ends_the_run(monkeypatch):
    async def stop(request, number):
        if not number:
            await mock.site.stop()
        request.transport.close()
        await asyncio.sleep(60)

    monkeypatch.setattr(driver, "GIVE_UP_S", 0.1)
    with serving(fault=stop) as mock:
        result = mock.measure({"rate": 100, "duration_s": 3600})
    assert result["rejections"]["no-connection"] > 1
    assert result["measured"]["interrupted"] is True
    assert result["warnings"][0].startswith("Stopped early")


def test_an_endpoint_that_does_not_listen():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(InputError) as caught:
            measure(f"http://me:hunter2@{address}/v1?key=abc")
    assert str(caught.value) == f"Cannot reach http://{address}/v1: Connection refused."


def test_a_server_that_takes_no_form_says_why():
    with serving(forms=[]) as mock:
        assert "As token ids: HTTP 400: no ids here. As text: HTTP 400: no text" in refused(mock)
    with serving(forms=["text"]) as mock:
        assert "no ids here" in refused(mock, prompts="ids")


def test_the_model_is_the_only_one_or_the_scenarios_or_named():
    with serving(models=[{"id": "org/Big"}, {"id": "small"}]) as mock:
        assert "2 models: org/Big, small. Pick one with --served-model" in refused(mock)
        assert mock.measure(ONE, {"model": "big"})["measured"]["served_model"] == "org/Big"
    with serving(models=None) as mock:
        assert "(HTTP 404: Not Found)" in refused(mock)
        mock.measure(ONE, served_model="mine")
        assert {body["model"] for body in mock.bodies} == {"mine"}


def test_another_model_than_the_scenarios_is_a_warning():
    with serving(models=[{"id": "Qwen/Qwen3-32B"}]) as mock:
        same, other = (mock.measure(ONE, {"model": name}) for name in ("qwen3-32b", "Qwen3-8B"))
    warning = "model is Qwen/Qwen3-8B, but the server calls its own Qwen/Qwen3-32B."
    assert warning in other["warnings"]
    assert not any("calls its own" in each for each in same["warnings"])


@pytest.mark.parametrize("end", ["/", "/v1", "/v1/", "/v1/completions", "/v1/chat/completions"])
def test_any_usual_spelling_of_the_url(end):
    with serving() as mock:
        mock.url += end
        assert mock.measure(ONE)["measured"]["served_model"] == MODEL
    assert ("messages" in mock.bodies[-1]) == ("chat" in end)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "localhost:80",
        "ftp://h",
        "http://",
        "http://u:secret@",
        "http://u:sec/ret@h",
        "http://[",
    ],
)
def test_a_bad_url_is_not_repeated(url):
    with pytest.raises(InputError, match="--url") as caught:
        Endpoint(url)
    assert "sec" not in str(caught.value)


def test_a_missing_or_wrong_key(monkeypatch):
    with serving(key="Bearer right") as mock:
        assert "(HTTP 401). Put its API key in OPENAI_API_KEY" in refused(mock)
        assert KEY not in refused(mock, api_key_env=KEY)
        monkeypatch.setenv("MINE", KEY)
        assert refused(mock, api_key_env="MINE").endswith("(HTTP 401). Check the API key in MINE.")
        monkeypatch.setenv("MINE", "two\nlines")
        assert "characters that a header cannot hold" in refused(mock, api_key_env="MINE")


def test_a_key_that_the_server_echoes_is_hidden(monkeypatch):
    async def echo(request, number):
        sent = request.headers["Authorization"]
        if number == 0:
            return error(500, f"bad {sent}")
        if number == 1:
            return error(429, f"key {sent[7:17]}*** is over its quota")
        return await stream_of(request, event({"error": "x" * 225 + sent}))

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(key=f"Bearer {KEY}", fault=echo, models=[{"id": f"m-{KEY}"}]) as mock:
        text = json.dumps(mock.measure({"rate": 200, "requests": 3}))
    assert "bad Bearer [hidden]" in text
    assert "key [hidden]*** is over" in text
    assert [n for n in range(len(KEY) - 4) if KEY[n : n + 5] in text] == []


def test_credentials_in_the_url_are_sent_and_hidden():
    async def echo(request, number):
        return error(500, f"{request.headers['Authorization']} p@ss {request.query['token']}")

    basic = "Basic " + base64.b64encode(b"me:p@ss").decode()
    with serving(key=basic, fault=echo) as mock:
        mock.url = mock.url.replace("//", "//me:p%40ss@") + "/v1?token=t0k3n"
        result = mock.measure(ONE)
    assert result["warnings"][0].endswith("The first: Basic [hidden] [hidden] [hidden].")


def test_a_short_key_hides_no_other_words(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    assert Endpoint("http://h").quote("key x exceeds\n\x1b max") == "key [hidden] exceeds  max"


def test_a_redirect_is_not_followed(monkeypatch):
    async def send_on(request, number):
        return web.Response(status=307, headers={"Location": f"{other.url}/v1/completions"})

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving() as other, serving(fault=send_on) as mock:
        assert mock.measure(ONE)["rejections"] == {"http-307": 1}
    assert other.headers == []
