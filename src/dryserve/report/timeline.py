"""The steps of a run in Chrome's Trace Event format, which Perfetto opens."""

from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import TextIO

import msgspec

from dryserve.cluster.pool import Pool
from dryserve.engine.tally import Step
from dryserve.hardware.step import LIMIT_NAMES
from dryserve.report.host_spans import HostSpans, Span, newcomers_of, step_kind
from dryserve.simulation import Run
from dryserve.workload.request import NEVER, Request

_Event = dict[str, object]


def write_timeline(run: Run, file: TextIO) -> None:
    """Each replica is a process."""
    file.write('{"displayTimeUnit":"ms","traceEvents":[')
    pods = [(pool, pod) for pool in run.pools for pod in pool.pods]
    newcomers = newcomers_of(run.requests)
    loads = _load_events(run.requests)
    separator = "\n"
    for number, (pool, pod) in enumerate(pods, start=1):
        title = run.model.name if len(pods) == 1 else pod.endpoint.name
        events: Iterable[_Event] = _events(title, pool, pod.tally.steps or [])
        if run.result.pools[pool.name].host:
            events = chain(events, _host_events(pool, HostSpans(pool, pod, newcomers)))
        for event in chain(events, loads.get(pod.endpoint.index, ())):
            file.write(separator + msgspec.json.encode({"pid": number, "tid": 1} | event).decode())
            separator = ",\n"
    file.write("\n]}\n")


def _events(title: str, pool: Pool, steps: list[Step]) -> Iterator[_Event]:
    yield {"ph": "M", "name": "process_name", "args": {"name": title}}
    # A pipeline has a step in flight for each stage, and slices on one track may not overlap.
    tracks = pool.server.layout.pp
    for track in range(1, tracks + 1):
        yield _track_name(track, pool.server.label + (f", batch {track}" if tracks > 1 else ""))
    shown: dict[str, int] = {}
    for index, step in enumerate(steps):
        shape = step.shape
        yield {
            "ph": "X",
            "tid": 1 + index % tracks,
            "name": step_kind(step),
            "ts": step.start_us,
            "dur": step.end_us - step.start_us,
            "args": {
                "tokens": shape.tokens,
                "prefills": shape.prefills,
                "decodes": shape.sequences - shape.prefills,
                "preempted": step.preempted,
                "limit": LIMIT_NAMES[step.limit],
            }
            | ({"drafts": shape.drafts} if shape.drafts else {}),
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


def _load_events(requests: list[Request]) -> dict[int, list[_Event]]:
    """By the replica that takes the KV in. They overlap, which only asynchronous events may."""
    events: dict[int, list[_Event]] = {}
    for request in requests:
        for leg in filter(None, (request.prefill, request)):
            if (load := leg.load) and load.end_us != NEVER:
                name = "KV transfer" if leg.prefill else "KV from offload"
                event = {"cat": name, "name": name, "id": request.id}
                events.setdefault(leg.replica, []).extend(
                    [
                        {**event, "ph": "b", "ts": load.start_us},
                        {**event, "ph": "e", "ts": load.end_us},
                    ]
                )
    return events


def _host_events(pool: Pool, spans: HostSpans) -> Iterator[_Event]:
    tids = count(pool.server.layout.pp + 1)
    if pool.host.schedules_on_device:
        names = ("GPU waits for its scheduler or the DPU", spans.engine_name, "DPU: stream")
    else:
        names = ("GPU waits for the host", f"host: {spans.engine_name}", "host: stream")
    for name, own in zip(names, (spans.waits(), spans.engine(), spans.stream()), strict=True):
        yield from _slices(name, own, tids)


def _slices(name: str, spans: Iterable[Span], tids: Iterator[int]) -> Iterator[_Event]:
    """As pairs of B and E, so that a program may take every X for a step.

    A pipeline's stages can wait at once, and each such overlap takes a further track.
    """
    free_us: dict[int, int] = {}
    for start_us, end_us, job in spans:
        for tid in free_us:
            if free_us[tid] <= start_us:
                break
        else:
            tid = next(tids)
            yield _track_name(tid, f"{name}, {len(free_us) + 1}" if free_us else name)
        free_us[tid] = end_us
        yield {"ph": "B", "tid": tid, "name": job, "ts": start_us, "args": {}}
        yield {"ph": "E", "tid": tid, "name": job, "ts": end_us, "args": {}}


def _track_name(tid: int, name: str) -> _Event:
    return {"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": name}}
