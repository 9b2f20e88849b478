"""One row for each request. The file is also a trace, which replays all but its adapters."""

import csv
from collections.abc import Sequence
from typing import TextIO

from dryserve.results.latency import US_PER_MS
from dryserve.textfile import GUARDED_COLUMN, as_text_cell
from dryserve.workload.request import US_PER_S, Request

_ASKED = ("request_id", "stream_name", "priority", "arrival_s", "input_tokens", "output_tokens")
_SERVED = ("served_tokens", "cached_tokens", "preemptions", "ttft_ms", "tpot_ms", "e2e_ms")
_WHERE = ("session_id", "replica", "reason")


def write_requests_csv(requests: list[Request], file: TextIO, replicas: Sequence[str] = ()) -> None:
    """`replicas` are their names, in the order in which they were started."""
    writer = csv.writer(file, lineterminator="\n")
    names = {name for request in requests for name in (request.stream_name, request.session)}
    # The column tells a replay to take the apostrophes off. An older file's names stay whole.
    guarded = [GUARDED_COLUMN] if any(as_text_cell(name) != name for name in names) else []
    split = ["prefill_replica"] * any(request.prefill for request in requests)
    lora = ["lora_adapter"] * any(request.adapter for request in requests)
    optional = (*split, *lora, *guarded)
    writer.writerow((*_ASKED, "status", *_SERVED, "prefix_segments", *_WHERE, *optional))
    origin_us, cells = requests[0].arrival_us, list(map(as_text_cell, replicas))
    for request in requests:
        seconds, microseconds = divmod(request.arrival_us - origin_us, US_PER_S)
        served = request.completed
        writer.writerow(
            (
                request.id,
                as_text_cell(request.stream_name),
                request.priority,
                f"{seconds}.{microseconds:06}",
                request.input_tokens,
                request.output_tokens,
                "completed" if served else "rejected" if request.rejected else "unfinished",
                request.served_tokens,
                request.cached_tokens,
                request.preemptions,
                f"{request.ttft_us / US_PER_MS:.3f}" if served else "",
                f"{request.tpot_us / US_PER_MS:.3f}"
                if served and request.served_tokens > 1
                else "",
                f"{request.e2e_us / US_PER_MS:.3f}" if served else "",
                " ".join(f"{segment}:{tokens}" for segment, tokens in request.segments),
                as_text_cell(request.session),
                cells[request.replica] if cells and request.replica >= 0 else "",
                as_text_cell(request.reason),
                *[cells[request.prefill.replica] if cells and request.prefill else ""] * len(split),
                *[request.adapter.id if request.adapter else ""] * len(lora),
                *["true"] * len(guarded),
            )
        )
