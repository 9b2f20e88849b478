"""Streams as vLLM and llama.cpp write them, on a made-up clock."""

import pytest
from hypothesis import given, strategies as st
from live.measure.mock_server import event

from dryserve.live.measure.reply import Reply, ReplyError, refusal

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}


def choice(**fields):
    return event({"choices": [fields]})


def read(*chunks):
    """The nth chunk comes at 10 n microseconds."""
    reply = Reply(keeps_answer=True)
    for number, chunk in enumerate(chunks, start=1):
        reply.feed(chunk, 10 * number)
    reply.close(1000)
    return reply


def test_vllm_ends_with_a_token_and_then_the_usage():
    last, usage = choice(text="c", finish_reason="length"), event({"choices": [], "usage": USAGE})
    reply = read(choice(text="a"), choice(text=""), last, usage, DONE)
    assert (reply.token_times_us, reply.end_us) == ([10, 20, 30], 30)
    assert (reply.input_tokens, reply.tokens, reply.cached_tokens) == (9, 3, 4)


def test_llama_cpps_closing_chunk_is_no_token():
    closing = event({"choices": [{"text": "", "finish_reason": "length"}], "usage": USAGE})
    reply = read(*[choice(text="a")] * 3, closing, DONE)
    assert (reply.token_times_us, reply.end_us, reply.tokens) == ([10, 20, 30], 40, 3)


def test_a_chats_role_is_no_token_and_its_reasoning_is():
    reply = read(
        choice(delta={"role": "assistant", "content": ""}),
        choice(delta={"reasoning_content": "hm"}),
        choice(delta={"content": "so"}),
        choice(delta={}, finish_reason="stop"),
    )
    assert (reply.first_token_us, reply.tokens, "".join(reply.texts)) == (20, 2, "hmso")


def test_an_empty_chunk_that_counts_no_token_is_none():
    opening = event({"choices": [{"text": ""}], "usage": {"completion_tokens": 0}})
    assert read(opening, choice(text="a"), DONE).token_times_us == [20]


@pytest.mark.parametrize("count", [-1, 2**64 - 1])
def test_a_count_that_cannot_be_is_a_bad_reply(count):
    with pytest.raises(ReplyError, match="bad-reply"):
        read(choice(text="a"), event({"usage": {"completion_tokens": count}}), DONE)


def test_one_token_with_no_text_is_an_answer():
    usage = {"prompt_tokens": 9, "completion_tokens": 1}
    reply = read(choice(text="", finish_reason="length"), event({"usage": usage}), DONE)
    assert (reply.first_token_us, reply.end_us, reply.tokens) == (10, 10, 1)


@given(st.lists(st.integers(0, 140)), st.sampled_from([b"\n", b"\r\n"]))
def test_where_the_bytes_are_split_makes_no_difference(cuts, line_end):
    whole = (
        ': ping\n\nid: 1\ndata:{"choices":[{"text":"é"}]}\n\n'
        'data: {"choices":\ndata: [{"text":"水"}]}\n\ndata: [DONE]'
    )
    data, edges = whole.encode().replace(b"\n", line_end), [0, *sorted(cuts), 1000]
    reply = read(*(data[edges[n] : edges[n + 1]] for n in range(len(edges) - 1)))
    assert reply.texts == ["é", "水"]


@pytest.mark.parametrize(
    ("rest", "kind", "said"),
    [
        (event({"error": {"message": "out of memory"}}) + DONE, "stream-error", "out of memory"),
        (event({"object": "error", "message": "dead"}), "stream-error", "dead"),
        (b'error: {"code": 500, "message": "no slot"}\n\n', "stream-error", "no slot"),
        (b"event: error\ndata: overloaded\n\n", "stream-error", "overloaded"),
        (choice(text="", finish_reason="abort"), "stream-error", "abort"),
        (b"", "broken-stream", "no finish_reason"),
        (b'data: {"choi', "broken-stream", "within a chunk"),
        (b"data: <html>\n\n", "bad-reply", "<html>"),
        (b'data: {"choices": 3}\n\n', "bad-reply", "shape"),
        (b'data: {"choices": [{"text": "\xff"}]}\n\n', "bad-reply", "shape"),
    ],
)
def test_faults_have_kinds(rest, kind, said):
    with pytest.raises(ReplyError) as caught:
        read(choice(text="a"), rest)
    assert caught.value.kind == kind
    assert said in caught.value.said


def test_an_empty_stream_and_an_endless_line_are_bad():
    for data in (DONE, b"x" * (2**24 + 1)):
        with pytest.raises(ReplyError, match="bad-reply"):
            read(data)


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, b'{"error": {"message": "exceeds the available context size"}}', "too-long"),
        (400, b'{"message": "maximum context length is 8"}', "too-long"),
        (400, b'{"detail": "no such field"}', "http-400"),
        (504, b"took too long", "http-504"),
    ],
)
def test_refusals_have_kinds(status, body, kind):
    assert refusal(status, body).kind == kind
