"""The steps of a run in Chrome's Trace Event format, which Perfetto opens."""

from collections.abc import Iterator
from typing import TextIO

import msgspec

from dryserve.hardware.step import LIMIT_NAMES
from dryserve.simulation import Run

_TRACK = {"pid": 1, "tid": 1}


def write_timeline(run: Run, file: TextIO) -> None:
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    for index, event in enumerate(_events(run)):
        file.write(("," if index else "") + "\n" + msgspec.json.encode(_TRACK | event).decode())
    file.write("\n]}\n")


def _events(run: Run) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": run.model.name}}
    # A pipeline has a step in flight for each stage, and slices on one track may not overlap.
    tracks = run.layout.pp
    for track in range(1, tracks + 1):
        name = f"{run.layout.gpus} x {run.gpu.name}" + (f", batch {track}" if tracks > 1 else "")
        yield {"ph": "M", "name": "thread_name", "tid": track, "args": {"name": name}}
    shown: dict[str, int] = {}
    for index, step in enumerate(run.steps):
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
