"""The steps of a run in Chrome's Trace Event format, which Perfetto opens."""

from collections.abc import Iterator
from typing import TextIO

import msgspec

from dryserve.cluster.pool import Pool
from dryserve.engine.tally import Step
from dryserve.hardware.step import LIMIT_NAMES
from dryserve.simulation import Run


def write_timeline(run: Run, file: TextIO) -> None:
    """Each replica is a process."""
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    pods = [(pool, pod) for pool in run.pools for pod in pool.pods]
    separator = "\n"
    for number, (pool, pod) in enumerate(pods, start=1):
        title = run.model.name if len(pods) == 1 else pod.endpoint.name
        for event in _events(title, pool, pod.tally.steps or []):
            file.write(separator + msgspec.json.encode({"pid": number, "tid": 1} | event).decode())
            separator = ",\n"
    file.write("\n]}\n")


def _events(title: str, pool: Pool, steps: list[Step]) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": title}}
    # A pipeline has a step in flight for each stage, and slices on one track may not overlap.
    tracks = pool.server.layout.pp
    for track in range(1, tracks + 1):
        name = pool.server.label + (f", batch {track}" if tracks > 1 else "")
        yield {"ph": "M", "name": "thread_name", "tid": track, "args": {"name": name}}
    shown: dict[str, int] = {}
    for index, step in enumerate(steps):
        shape = step.shape
        decodes = shape.sequences - shape.prefills
        yield {
            "ph": "X",
            "tid": 1 + index % tracks,
            "name": "mixed" if decodes and shape.prefills else "decode" if decodes else "prefill",
            "ts": step.start_us,
            "dur": step.end_us - step.start_us,
            "args": {
                "tokens": shape.tokens,
                "prefills": shape.prefills,
                "decodes": decodes,
                "preempted": step.preempted,
                "limit": LIMIT_NAMES[step.limit],
            },
        }
        counters = {
            "batch": shape.sequences,
            "waiting": step.waiting,
            "KV usage %": round(step.kv_usage * 100),
        }
        for name, value in counters.items():
            if shown.get(name) != value:
                yield {"ph": "C", "name": name, "ts": step.start_us, "args": {"value": value}}
        shown = counters
