"""The endpoints of one running server."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from live.serve.servers import events, serving, until

from support import LLAMA_8B

MAX_MODEL_LEN, MAX_BODY_BYTES, BLOCK = 4096, 100_000, 16
COMPLETIONS, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello there"}]
_ids = count(1000)


@pytest.fixture(scope="module")
def server():
    flags = ("--max-body-bytes", MAX_BODY_BYTES, "--served-model-name", 'a "llama"')
    with serving(*flags, "--tp", 4, max_model_len=MAX_MODEL_LEN, block_size=BLOCK) as started:
        yield started


def new_ids(tokens):
    return [next(_ids)] * tokens


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_it_says_what_it_serves(server):
    assert server.call("/health") == (200, "")
    (card,) = server.call("/v1/models")[1]["data"]
    assert (card["id"], card["max_model_len"]) == ('a "llama"', MAX_MODEL_LEN)
    assert server.complete(model=card["id"])["model"] == card["id"]


@pytest.mark.parametrize("prompt", ["one two three", ["one two three"], [1, 2, 3], [[1, 2, 3]]])
def test_a_prompt_is_text_or_token_ids(server, prompt):
    usage = server.complete(prompt, max_tokens=2)["usage"]
    assert [usage[f"{key}_tokens"] for key in ("prompt", "completion", "total")] == [3, 2, 5]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, world!", 4),
        (" the of and", 3),
        ("1234567", 3),
        ("a" * 33, 3),
        ("a\n\n    b", 3),
        (" " * 33, 3),
        ("日本語 é", 4),
        ("word " * 4500, 4501),
        ("", 0),
    ],
    ids=count(),
)
def test_text_is_counted_by_the_rule(server, text, tokens):
    found = server.call("/tokenize", {"prompt": text})[1]
    assert (found["count"], len(found["tokens"])) == (tokens, tokens)
    assert found["max_model_len"] == MAX_MODEL_LEN


def test_an_answer_counts_as_its_own_tokens_and_its_ids_stand_for_its_text(server):
    text = server.complete(max_tokens=70)["choices"][0]["text"]
    ids = server.call("/tokenize", {"prompt": text})[1]["tokens"]
    assert len(ids) == 70
    assert server.complete(text)["choices"] == (again := server.complete(ids))["choices"]
    assert cached(again) == 64


def test_a_chat_adds_four_tokens_a_message_and_three_for_the_answer(server):
    parts = [{"type": "text", "text": "one two"}, {"type": "text", "text": "three"}]
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": parts}]
    reply = server.chat(messages, max_tokens=9, max_completion_tokens=3)
    assert reply["usage"]["prompt_tokens"] == (4 + 2) + (4 + 4) + 3  # A new line joins parts.
    assert server.call("/tokenize", {"messages": messages})[1]["count"] == 17
    assert reply["object"] == "chat.completion"
    assert len(reply["choices"][0]["message"]["content"].split()) == 3
    with_tools = server.chat(messages, tools=[{"a": "b"}], tool_choice="auto", max_tokens=1)
    assert with_tools["usage"]["prompt_tokens"] == 17 + len('[{"a":"b"}]')


def test_lengths_that_are_not_given(server):
    def ending(reply):
        return reply["usage"]["completion_tokens"], reply["choices"][0]["finish_reason"]

    assert ending(server.complete()) == (16, "length")
    assert ending(server.complete(new_ids(MAX_MODEL_LEN - 1))) == (1, "length")
    assert ending(server.chat(HELLO)) == (128, "stop")


def test_fields_that_change_nothing_are_passed_over(server):
    extras = {"temperature": 0.7, "stop": ["the"], "n": 1, "logprobs": None, "new_field": {"a": 1}}
    assert server.complete(**extras)["choices"] == server.complete()["choices"]
    server.complete(priority=3, max_tokens=1)
    server.complete(priority=3, max_tokens=1)
    assert server.log().count("scheduling_policy is priority") == 1


def test_a_streamed_chat_is_laid_out_as_vllms(server):
    options = {"include_usage": True, "continuous_usage_stats": True}
    with server.streaming(CHAT, messages=HELLO, max_tokens=3, stream_options=options) as response:
        assert response.headers.get_content_type() == "text/event-stream"
        *chunks, last, done = events(response)
    choices = [chunk["choices"][0] for chunk in chunks]
    assert choices[0]["delta"] == {"role": "assistant", "content": ""}
    assert [choice["finish_reason"] for choice in choices] == [None, None, None, "length"]
    assert [chunk["usage"]["completion_tokens"] for chunk in chunks] == [0, 1, 2, 3]
    assert (last["choices"], last["usage"]["total_tokens"], done) == ([], 9 + 3, "[DONE]")
    assert {(c["id"], c["object"]) for c in chunks} == {(last["id"], "chat.completion.chunk")}


def test_many_streams_each_get_their_own_tokens_once(server):
    def both_ways(index):
        body = {"prompt": [index], "max_tokens": 1 + index}
        with server.streaming(**body) as response:
            *chunks, _ = events(response)
        assert not any("usage" in chunk for chunk in chunks)
        whole = server.complete(**body)["choices"][0]["text"]
        return [chunk["choices"][0]["text"] for chunk in chunks], re.findall(r" \w+", whole)

    with ThreadPoolExecutor(20) as threads:
        streamed, whole = zip(*threads.map(both_ways, range(60)), strict=True)
    assert streamed == whole
    assert [len(words) for words in streamed] == list(range(1, 61))
    assert len({words[0] for words in streamed}) > 10


def test_whole_blocks_of_shared_leading_content_hit_the_cache(server):
    head, tail = new_ids(100), new_ids(60)
    assert cached(server.complete(head + tail)) == 0
    assert cached(server.complete(head + new_ids(60))) == 100 // BLOCK * BLOCK
    assert cached(server.complete(head + tail)) == 160 - BLOCK  # The last token is computed.
    assert cached(server.complete(new_ids(BLOCK) + head[BLOCK:] + tail)) == 0
    assert cached(server.complete(head + tail, cache_salt="another tenant")) == 0


@pytest.mark.parametrize("tidy", [str, str.strip])
def test_a_later_turn_hits_the_prompt_and_the_answer_before_it(server, tidy):
    messages = [{"role": "user", "content": tidy.__name__ + " word" * 42}]
    first = server.chat(messages, max_tokens=40)
    said = tidy(first["choices"][0]["message"]["content"])
    second = server.chat([*messages, {"role": "assistant", "content": said}, *HELLO], max_tokens=1)
    assert (first["usage"]["total_tokens"], cached(second)) == (50 + 40, 80)


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_aborts_the_request(server, stream):
    aborts = server.metric("vllm:request_success_total", '"abort"')
    with server.sending(COMPLETIONS, {"prompt": "a", "max_tokens": 4000, "stream": stream}):
        until(lambda: server.metric("vllm:num_requests_running") == 1)
        assert server.metric("vllm:kv_cache_usage_perc") > 0
    until(lambda: server.metric("vllm:request_success_total", '"abort"') == aborts + 1)
    until(lambda: server.metric("vllm:num_requests_running") == 0)
    assert server.metric("vllm:kv_cache_usage_perc") == 0
    assert server.metric("dryserve:ring_slots_used") == 0


def test_metrics_count_what_was_served(server):
    wanted = {
        "prompt_tokens_total": 80,
        "generation_tokens_total": 10,
        "prefix_cache_queries_total": 80,
        "prefix_cache_hits_total": 32,
        "time_to_first_token_seconds_count": 2,
        "inter_token_latency_seconds_count": 8,
        "e2e_request_latency_seconds_count": 2,
        "request_prompt_tokens_sum": 80,
    }
    before = {name: server.metric(f"vllm:{name}") for name in wanted}
    prompt = new_ids(40)
    for _ in range(2):
        server.complete(prompt, max_tokens=5)
    assert {name: server.metric(f"vllm:{name}") - before[name] for name in wanted} == wanted
    everything = server.metric("vllm:request_prompt_tokens_bucket", 'le="+Inf"')
    assert everything == server.metric("vllm:request_prompt_tokens_count")


def test_metrics_have_what_llm_d_scrapes_in_prometheus_format(server):
    lines = server.call("/metrics")[1].splitlines()
    labels = r'engine="0",model_name="a \\"llama\\""(,\w+="[^"]*")*'
    for line in lines:
        assert re.fullmatch(rf"# (HELP|TYPE) [\w:]+ .+|[\w:]+{{{labels}}} [\d.e+-]+", line)
    for name in ("num_requests_waiting", "num_requests_running", "kv_cache_usage_perc"):
        assert f"# TYPE vllm:{name} gauge" in lines
    assert server.metric("vllm:cache_config_info", f'block_size="{BLOCK}",num_gpu_blocks="') == 1


IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@pytest.mark.parametrize(
    ("path", "body", "status", "param", "words"),
    [
        (COMPLETIONS, {"model": LLAMA_8B}, 404, "model", "does not exist"),
        ("/tokenize", {"model": "other"}, 404, "model", "does not exist"),
        (COMPLETIONS, {"prompt": [1] * 4096}, 400, "prompt", "context length is 4096"),
        (COMPLETIONS, {"prompt": [1] * 4000, "max_tokens": 97}, 400, "prompt", "room for 97"),
        (CHAT, {"max_tokens": 10**30}, 400, "messages", "context length"),
        (COMPLETIONS, {"prompt": ""}, 400, "prompt", "empty"),
        (COMPLETIONS, {"prompt": []}, 400, "prompt", "empty"),
        (COMPLETIONS, {"prompt": None}, 400, "prompt", "missing"),
        (COMPLETIONS, {"prompt": [1, 128_256]}, 400, "prompt", "out of vocabulary"),
        (COMPLETIONS, {"prompt": [-1]}, 400, "prompt", "out of vocabulary"),
        (COMPLETIONS, {"prompt": [1.5]}, 400, "prompt", "float"),
        (COMPLETIONS, {"prompt": ["a", "b"]}, 400, "prompt", "batch"),
        (COMPLETIONS, {"max_tokens": 0}, 400, "max_tokens", ">= 1"),
        (COMPLETIONS, {"min_tokens": 17}, 400, "min_tokens", "above the 16"),
        (COMPLETIONS, {"priority": 2**63}, 400, "priority", "<="),
        (COMPLETIONS, {"stream_options": {}}, 400, "stream_options", "needs `stream`"),
        (COMPLETIONS, {"n": 2}, 400, "n", "not modelled"),
        (COMPLETIONS, {"logprobs": 0}, 400, "logprobs", "not modelled"),
        (COMPLETIONS, {"echo": True}, 400, "echo", "not modelled"),
        (CHAT, {"function_call": {"name": "f"}}, 400, "function_call", "not modelled"),
        (CHAT, {"modalities": ["text", "audio"]}, 400, "modalities", "not modelled"),
        (CHAT, {"tool_choice": "required"}, 400, "tool_choice", "not modelled"),
        (CHAT, {"response_format": {"type": "json_object"}}, 400, "response_format", "modelled"),
        (CHAT, {"messages": IMAGE}, 400, "messages", "image_url"),
        (CHAT, {"messages": []}, 400, "messages", "empty"),
        (CHAT, {"messages": [{"content": "a"}]}, 400, "messages", "role"),
        (CHAT, b"{", 400, None, "JSON"),
        (CHAT, b'{"model": "\xff"}', 400, None, "JSON"),
        (CHAT, b'{"tools": ' + b"[" * 50_000, 400, None, "JSON"),
        (CHAT, b"[]", 400, None, "object"),
        (CHAT, b" " * (MAX_BODY_BYTES + 1), 413, None, "100,000 bytes"),
        (CHAT, [b" " * MAX_BODY_BYTES, b" "], 413, None, "100,000 bytes"),  # Sent in chunks.
        (CHAT, None, 405, None, "GET"),
        ("/v1/embeddings", {}, 404, None, "/v1/embeddings"),
    ],
    ids=count(),
)
def test_errors_have_openais_shape(server, path, body, status, param, words):
    if isinstance(body, dict):
        body = {"prompt": "a", "messages": HELLO} | body
    got, reply = server.call(path, body)
    assert set(reply["error"]) == {"message", "type", "param", "code"}
    assert (got, reply["error"]["param"]) == (status, param)
    assert words in reply["error"]["message"]


def test_a_body_that_is_not_the_gzip_it_claims_is_one_line_in_the_log(server):
    assert server.call(COMPLETIONS, b"{}", headers={"Content-Encoding": "gzip"})[0] == 400
    until(lambda: "not valid HTTP" in server.log())
    assert "Traceback" not in server.log()


def test_a_body_at_the_limit_and_an_answer_that_fills_the_context_are_served(server):
    body = json.dumps({"prompt": [1] * 4094, "max_tokens": 2}).encode().ljust(MAX_BODY_BYTES)
    assert server.call(COMPLETIONS, body)[1]["usage"]["total_tokens"] == MAX_MODEL_LEN
