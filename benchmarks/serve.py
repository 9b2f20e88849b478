"""Holds `serve` against `simulate`: the openai package's pace, then ever more open streams.

    python benchmarks/serve.py [--streams N ...]

Each line starts a server, runs a client on the same machine, and then simulates requests sent at
the same times. The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from urllib.parse import urlsplit

import openai
from measure import report

import dryserve
from dryserve.cli.build import version_line
from dryserve.results.schema import Result

MODEL = "meta-llama/Llama-3.1-8B-Instruct"
TOLERANCE = 0.05
TARGET_STREAMS = 1000
# A B200, whose cache holds all the streams at once.
B200 = {"device": "B200", "engine": {"max_num_seqs": 4096, "kv_cache_dtype": "fp8"}}
# vLLM's simulated front end limits its tokens a second. Blink's asks more of ours.
DEPLOYMENTS = {"vllm": B200, "blink": B200 | {"host": {"control": "blink"}}}


class Load(NamedTuple):
    deployment: str
    concurrency: int
    requests: int
    input_tokens: int
    output_tokens: int


class Timing(NamedTuple):
    sent_s: float
    first_s: float
    last_s: float
    reads: int = 0  # That brought tokens, where the client can tell.


@contextmanager
def serving(load: Load) -> Iterator[str]:
    command = [sys.executable, "-m", "dryserve", "serve", "--port", "0", "--model", MODEL]
    command += ["--set", f"deployment={json.dumps(DEPLOYMENTS[load.deployment])}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


async def with_openai(url: str, load: Load) -> list[Timing]:
    async def ask(index: int, output_tokens: int) -> Timing:
        # The chat template adds seven tokens, and the index keeps the prompt out of the cache.
        text = f"{index}" + " word" * (load.input_tokens - 8)
        sent_s = time.monotonic()
        chunks = await client.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": text}],
            max_completion_tokens=output_tokens,
            stream=True,
        )
        times_s = [time.monotonic() async for chunk in chunks if chunk.choices[0].delta.content]
        assert len(times_s) == output_tokens
        return Timing(sent_s, times_s[0], times_s[-1])

    async def in_turn(first: int) -> list[Timing]:
        indexes = range(first, load.requests, load.concurrency)
        return [await ask(index, load.output_tokens) for index in indexes]

    async with openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="any") as client:
        await ask(load.requests, 1)  # The package's first call is slow.
        clients = await asyncio.gather(*map(in_turn, range(load.concurrency)))
    return [timing for timings in clients for timing in timings]


class Counter(asyncio.Protocol):
    """Counts events and does not parse them, which leaves the machine to the server."""

    def __init__(self, tokens: int) -> None:
        self.tokens = tokens
        self.events = 0
        self.reads = 0
        self.first_s = 0.0
        self.last_s: asyncio.Future[float] = asyncio.Future()
        self._tail = b""

    def data_received(self, data: bytes) -> None:
        data = self._tail + data
        self._tail = data[-6:]  # One byte short of the mark, which a read may cut.
        events = data.count(b"data: {")
        self.events += events
        self.reads += events > 0
        if self.events and not self.first_s:
            self.first_s = time.monotonic()
        if self.events == self.tokens and not self.last_s.done():
            self.last_s.set_result(time.monotonic())

    def connection_lost(self, error: Exception | None) -> None:
        if not self.last_s.done():
            self.last_s.set_exception(RuntimeError(f"A stream ended after {self.events} tokens."))


async def with_sockets(url: str, load: Load) -> list[Timing]:
    """A request on each connection, all sent at once."""
    loop, address = asyncio.get_running_loop(), urlsplit(url)
    assert address.hostname
    assert address.port
    connections = [
        await loop.create_connection(
            lambda: Counter(load.output_tokens), address.hostname, address.port
        )
        for _ in range(load.concurrency)
    ]
    sent_s = []
    for index, (transport, _) in enumerate(connections):
        prompt = [index] * load.input_tokens
        body = json.dumps({"prompt": prompt, "max_tokens": load.output_tokens, "stream": True})
        head = f"POST /v1/completions HTTP/1.1\r\nHost: {address.netloc}\r\nConnection: close\r\n"
        sent_s.append(time.monotonic())
        transport.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    last_s = [await counter.last_s for _, counter in connections]
    first_s = [counter.first_s for _, counter in connections]
    assert max(first_s) < min(last_s), "The streams were not all under way at once."
    for transport, _ in connections:
        transport.close()
    return list(map(Timing, sent_s, first_s, last_s, [c.reads for _, c in connections]))


def simulated(load: Load, timings: list[Timing]) -> Result:
    start_s = min(timing.sent_s for timing in timings)
    rows = [
        f"{timing.sent_s - start_s:.6f},{load.input_tokens},{load.output_tokens}\n"
        for timing in sorted(timings)
    ]
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "sent.csv")
        trace.write_text("arrival_s,input_tokens,output_tokens\n" + "".join(rows))
        deployment = DEPLOYMENTS[load.deployment]
        return dryserve.simulate(
            {"model": MODEL, "deployment": deployment, "workload": {"trace": trace}}
        )


def compare(name: str, load: Load, timings: list[Timing]) -> tuple[float, bool]:
    """Prints a line. Gives the tokens a second, and whether the pace held."""
    result = simulated(load, timings)
    span_s = max(t.last_s for t in timings) - min(t.sent_s for t in timings)
    tokens_per_s = load.requests * load.output_tokens / span_s
    ttft_ms = 1000 * median(t.first_s - t.sent_s for t in timings)
    tpot_ms = 1000 * median(t.last_s - t.first_s for t in timings) / (load.output_tokens - 1)
    e2e_ms = 1000 * median(t.last_s - t.sent_s for t in timings)
    assert result.ttft_ms.p50
    assert result.tpot_ms.p50
    assert result.e2e_ms.p50
    errors = (
        tokens_per_s / result.throughput.output_tokens_per_s - 1,
        tpot_ms / result.tpot_ms.p50 - 1,
        e2e_ms / result.e2e_ms.p50 - 1,
    )
    reads = sum(timing.reads for timing in timings)
    print(
        f"{name:<8}{load.deployment:<6}{load.concurrency:8,}{tokens_per_s:10,.0f} {errors[0]:+6.1%}"
        f"{tpot_ms:9.2f} {errors[1]:+6.1%}{e2e_ms:9,.0f} {errors[2]:+6.1%}"
        f"{ttft_ms:9,.1f} {ttft_ms - result.ttft_ms.p50:+7.1f}"
        + (f"{load.requests * load.output_tokens / reads:15.2f}" if reads else ""),
        flush=True,
    )
    return tokens_per_s, max(map(abs, errors)) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--streams", type=int, nargs="+", default=[250, 1000, 2000, 4000])
    args = parser.parse_args()
    files, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (max(files, max(TARGET_STREAMS, *args.streams) + 64), most_files)
    )

    print(version_line())
    print("Medians, each with its difference from simulate's")
    titles = f"{'tokens/s':>10}{'TPOT ms':>16}{'E2E ms':>16}{'TTFT ms':>16}{'tokens a read':>23}"
    print(f"client  engine streams{titles}")
    paces = []
    for load in (Load("vllm", 1, 5, 1024, 256), Load("vllm", 8, 40, 1024, 256)):
        with serving(load) as url:
            paces.append(compare("openai", load, asyncio.run(with_openai(url, load)))[1])
    held = [(0, 0.0)]
    for name, streams in [("vllm", TARGET_STREAMS), *(("blink", n) for n in args.streams)]:
        load = Load(name, streams, streams, 32, 400)
        with serving(load) as url:
            tokens_per_s, holds = compare("sockets", load, asyncio.run(with_sockets(url, load)))
        held += [(streams, tokens_per_s)] * holds
    streams, tokens_per_s = max(held)
    line = f"{streams:,} streams at pace, {tokens_per_s:,.0f} tokens/s"
    met = [
        report("The openai package's pace", f"within {TOLERANCE:.0%}", all(paces)),
        report(line, f"{TARGET_STREAMS:,}", streams >= TARGET_STREAMS),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
