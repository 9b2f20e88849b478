"""Against a real server, whose own counts are the judge."""

import json
import urllib.request

import pytest
from llama_server import MODEL, llama_server

from dryserve import InputError
from dryserve.live.measure.measure import Options, measure

from support import needs, needs_program

KEY = "a-key-for-this-test"
CONTEXT = 512


@pytest.fixture(scope="module")
def server():
    needs_program("llama-server")
    needs("gguf")
    with llama_server(slots=2, context_per_slot=CONTEXT, api_key=KEY) as started:
        yield started


@pytest.fixture(autouse=True)
def _key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)


def measured(server, prompts="ids", **workload):
    # Sampling could stop within a character, which llama.cpp holds back.
    options = Options(prompts=prompts, extra_body={"temperature": 0})
    keys = {"workload": {"concurrency": 1, "output_tokens": 6} | workload}
    return measure(server.url, keys, options).to_dict()


def test_the_converted_model_makes_sense(server):
    body = {"prompt": "The capital of France is", "max_tokens": 4, "temperature": 0}
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
    asked = urllib.request.Request(
        f"{server.url}/v1/completions", json.dumps(body).encode(), headers
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asked) as response:
        assert "Paris" in json.load(response)["choices"][0]["text"]


@pytest.mark.parametrize("prompts", [None, "ids", "chat"])
def test_counts_are_exact_and_a_shared_prefix_hits(server, prompts):
    result = measured(server, prompts, requests=3, input_tokens=80, prefix={"tokens": 60})
    assert result["measured"]["served_model"] == MODEL
    assert result["tokens"] == {"input": 3 * 80, "output": 3 * 6}
    assert [warning for warning in result["warnings"] if "fell behind" not in warning] == []
    hits = round(result["kv"]["prefix_hit_rate"] * 240)
    # The chat template has 24 tokens before a message, which the first hits too, and 6 after.
    expected = 24 + 2 * (60 - 6) if prompts == "chat" else 2 * 60
    assert hits in (expected, expected + 1)  # An earlier test's prompt may start alike.


def test_unshared_prompts_miss(server):
    result = measured(server, concurrency=2, requests=4, input_tokens=40)
    assert result["requests"]["completed"] == 4
    assert result["kv"]["prefix_hit_rate"] <= 1 / 160
    assert not any("sent again" in note for note in result["assumptions"])


def test_a_session_hits_its_last_prompt(server):
    result = measured(server, requests=2, input_tokens=40, session={"turns": 2, "added_tokens": 10})
    assert result["tokens"]["input"] == 40 + (40 + 6 + 10)
    # And as much of the answer as its text gives back the same tokens for.
    assert 40 <= round(result["kv"]["prefix_hit_rate"] * 96) <= 47


def test_a_prompt_beyond_the_context_is_too_long(server):
    assert measured(server, requests=2, input_tokens=CONTEXT + 1)["rejections"] == {"too-long": 2}


def test_a_wrong_key(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "wrong")
    with pytest.raises(InputError, match="HTTP 401"):
        measured(server, requests=1)
