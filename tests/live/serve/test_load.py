"""Pace, queues and clients that are slow."""

import asyncio
import os
import signal
import socket
import time
from contextlib import ExitStack
from itertools import islice
from statistics import median

import pytest
from live.serve.servers import events, serving, until

from support import LLAMA_8B, needs, simulate

SLOWDOWN = 12  # A step then takes 75 ms, beside which a busy machine's delays are small.


def test_the_openai_package_streams_at_simulates_pace():
    needs("openai")
    import openai

    clients, input_tokens, output_tokens = 3, 2048, 30

    def ask(client, text, tokens):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.create(
            model=LLAMA_8B, messages=messages, max_completion_tokens=tokens, stream=True
        )

    async def stream(client, index):
        start_s = time.monotonic()
        chunks = await ask(client, f"{index}" + " word" * (input_tokens - 8), output_tokens)
        times_s = [time.monotonic() async for chunk in chunks if chunk.choices[0].delta.content]
        assert len(times_s) == output_tokens
        # Over ten tokens at a time, and past the other prompts' prefills.
        spans_s = [times_s[n + 10] - times_s[n] for n in range(3, output_tokens - 10)]
        return 1000 * median(spans_s) / 10, 1000 * (times_s[-1] - start_s)

    async def load(url):
        async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="any") as client:
            with pytest.raises(openai.NotFoundError) as caught:
                await client.chat.completions.create(model="other", messages=[])
            assert caught.value.code == "model_not_found"
            async for _ in await ask(client, "The package's first call is slow.", 1):
                pass
            return await asyncio.gather(*(stream(client, index) for index in range(clients)))

    with serving(f"--set=deployment.slowdown={SLOWDOWN}") as server:
        gaps_ms, e2es_ms = zip(*asyncio.run(load(server.url)), strict=True)
    lengths = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    result = simulate({"concurrency": clients, "requests": clients, **lengths}, slowdown=SLOWDOWN)
    assert median(gaps_ms) == pytest.approx(result.itl_ms.p50, rel=0.05)
    assert median(e2es_ms) == pytest.approx(result.e2e_ms.p50, rel=0.05)


@pytest.fixture(scope="module")
def narrow():
    flags = ("--slots", 3, "--stop-after-tokens", 5)
    with serving(*flags, max_num_seqs=1, scheduling_policy="priority") as server:
        yield server


ENDLESS = {"prompt": "a", "max_tokens": 100_000, "ignore_eos": True}


def test_a_full_ring_gives_429_and_the_smaller_priority_goes_first(narrow):
    with ExitStack() as first, ExitStack() as others:
        next(events(first.enter_context(narrow.streaming(**ENDLESS))))
        others.enter_context(narrow.streaming(**ENDLESS))
        urgent = others.enter_context(narrow.streaming(prompt="a", priority=-1))
        until(lambda: narrow.metric("vllm:num_requests_waiting") == 2)
        status, reply = narrow.call("/v1/completions", {"prompt": "a"})
        assert (status, reply["error"]["type"]) == (429, "rate_limit_error")
        first.close()
        assert len(list(events(urgent))) == 5 + 1  # It would wait for ever behind the other.
    until(lambda: narrow.metric("dryserve:ring_slots_used") == 0)


@pytest.mark.parametrize(
    ("body", "tokens", "reason"),
    [
        ({"max_tokens": 9}, 5, "stop"),
        ({"max_tokens": 3}, 3, "length"),
        ({"max_tokens": 9, "min_tokens": 7}, 7, "stop"),
        ({"max_tokens": 9, "ignore_eos": True}, 9, "length"),
    ],
)
def test_the_model_may_stop_by_itself(narrow, body, tokens, reason):
    reply = narrow.complete(**body)
    assert reply["usage"]["completion_tokens"] == tokens
    assert reply["choices"][0]["finish_reason"] == reason


@pytest.mark.parametrize(
    ("part", "counter"),
    [("engine", "engine_late_steps_total"), ("front end", "front_end_late_reads_total")],
)
def test_a_process_that_falls_behind_is_told_of_and_no_token_is_lost(narrow, part, counter):
    pid = narrow.engine_pid if part == "engine" else narrow.process.pid
    before = narrow.metric(f"dryserve:{counter}")
    whole = narrow.complete(**ENDLESS | {"max_tokens": 40})["choices"][0]["text"]
    with narrow.streaming(**ENDLESS) as response:
        words = (chunk["choices"][0]["text"] for chunk in events(response))
        first = next(words)
        os.kill(pid, signal.SIGSTOP)
        time.sleep(0.3)
        os.kill(pid, signal.SIGCONT)
        assert first + "".join(islice(words, 39)) == whole
        until(lambda: narrow.metric(f"dryserve:{counter}") > before)
        assert until(lambda: f"The {part} fell" in narrow.log())


def test_a_client_that_does_not_read_holds_no_slot_and_later_gets_everything():
    tokens, name = 300, "long" * 10_000  # 12 MB of events, more than the kernel buffers.
    flags = ("--slots", 1, "--served-model-name", name)
    with (
        serving(*flags, model="Qwen/Qwen2.5-0.5B") as server,
        server.sending("/v1/completions", ENDLESS | {"max_tokens": tokens, "stream": True}) as slow,
    ):
        slow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
        until(lambda: server.metric("vllm:request_success_total", '"length"') == 1)
        assert server.complete()["usage"]["completion_tokens"] == 16
        with slow.getresponse() as response:
            assert len(list(events(response))) == tokens + 1
