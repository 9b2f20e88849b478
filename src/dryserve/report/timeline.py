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
        file.write(("," if index else "") + "\n" + msgspec.json.encode(event | _TRACK).decode())
    file.write("\n]}\n")


def _events(run: Run) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "name": "process_name", "args": {"name": run.model.name}}
    yield {
        "ph": "M",
        "name": "thread_name",
        "args": {"name": f"{run.layout.gpus} x {run.gpu.name}"},
    }
    shown: dict[str, int] = {}
    for step in run.steps:
        shape = step.shape
        decodes = shape.sequences - shape.prefills
        yield {
            "ph": "X",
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
