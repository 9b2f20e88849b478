"""The `timed_trace` dataset, which replays a trace's own file."""

import json
from collections import Counter
from itertools import islice
from pathlib import Path

from dryserve.planning.commands.traffic.draft import StreamDraft
from dryserve.scenario.schema import Workload
from dryserve.workload.request import Request
from dryserve.workload.traces.layout import Layout

_TIMED_TRACES = (0, 27, 1)
_PROMPTS_AS_IDS = (0, 35, 0)
_LONGEST_WAIT_S = 60  # A replay idles until the first timestamp.
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def add_replay(draft: StreamDraft) -> bool:
    """Returns whether the benchmark can replay the stream. If not, it adds nothing."""
    stream = draft.stream
    if not stream.trace or stream.start_s or not draft.has(_TIMED_TRACES):
        return False
    flags = _replay_flags(Path(stream.trace), stream, draft.sent())
    draft.words += flags
    if flags and not draft.has(_PROMPTS_AS_IDS):
        draft.notes.append("this release sends prompts as text, so they can be longer in tokens.")
    if flags:
        draft.longest_tokens = max(r.input_tokens + r.output_tokens for r in draft.sent())
    return bool(flags)


def _replay_flags(path: Path, stream: Workload, sent: list[Request]) -> list[object]:
    """Empty unless vLLM's timed_trace dataset would read from the file what was simulated."""
    try:
        with path.open(encoding="utf-8") as file:
            rows = [dict(json.loads(line)) for line in islice(file, len(sent))]
        layout = Layout(rows, None, stream.trace_time_unit)
        if not (layout.time_unit and layout.hash_ids) or layout.segments:
            return []
        multiplier = _SECONDS[layout.time_unit] / (stream.rate_scale or 1)
        times_s = [float(row[layout.time]) * multiplier for row in rows]
        # Of simultaneous requests at the end, the simulation may have taken others.
        lengths = Counter(
            (row[layout.input], row[layout.output])
            for row, time_s in zip(rows, times_s, strict=True)
            if time_s < times_s[-1]
        )
        # It makes a prompt from its ids alone.
        are_whole = all(
            isinstance(ids := row[layout.hash_ids], list)
            and len(ids) * layout.hash_block >= row[layout.input]
            for row in rows
        )
    except (ValueError, TypeError, KeyError):
        return []
    earlier = [request for request in sent if request.arrival_us < sent[-1].arrival_us]
    is_same = lengths == Counter((r.input_tokens, r.output_tokens) for r in earlier)
    if not (are_whole and is_same and times_s == sorted(times_s) and times_s[0] <= _LONGEST_WAIT_S):
        return []
    flags: list[object] = ["--num-prompts", len(sent), "--dataset-name", "timed_trace"]
    flags += ["--dataset-path", path.absolute()]
    flags += ["--timed-trace-chunk-hash-size", layout.hash_block]
    flags += ["--timed-trace-sec-multiplier", multiplier]
    labels = {
        "timestamp": layout.time,
        "input_length": layout.input,
        "output_length": layout.output,
        "hash_ids": layout.hash_ids,
    }
    return flags + [
        f"--timed-trace-label-{usual.replace('_', '-')}={label}"
        for usual, label in labels.items()
        if label != usual
    ]
