"""Puts a trace's requests in order of arrival, holding only those that a later row may precede."""

from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from pathlib import Path

from dryserve.errors import InputError
from dryserve.limits import MAX_HELD_FOR_SORTING, MAX_IDS_HELD_FOR_SORTING
from dryserve.workload.request import Request


def in_order(
    requests: Iterable[Request], start_us: int, end_us: int, lag_us: int, path: Path
) -> Iterator[Request]:
    """Those in the window. No row is more than `lag_us` earlier than one above it.

    Simultaneous ones go by request_id, if there is one, whatever the order of the rows. Otherwise a
    hash shuffles them, since sorting by length would favour short prompts. Python's hash of
    integers is the same in every process.
    """
    heap: list[tuple[int, int, int, str, int, Request]] = []
    ids = 0
    for number, request in enumerate(requests):
        time_us = request.arrival_us
        while heap and heap[0][0] < time_us - lag_us:
            ids -= len(heap[0][-1].segments)
            yield heappop(heap)[-1]
        if time_us - lag_us >= end_us:
            break
        if start_us <= time_us < end_us:
            segments = request.segments
            content = hash(
                (request.input_tokens, request.output_tokens, request.priority, segments)
            )
            heappush(heap, (time_us, request.id, content, request.stream_name, number, request))
            ids += len(segments)
            if len(heap) > MAX_HELD_FOR_SORTING or ids > MAX_IDS_HELD_FOR_SORTING:
                raise _too_many(path, lag_us)
    while heap:
        yield heappop(heap)[-1]


def _too_many(path: Path, lag_us: int) -> InputError:
    cause, cure = "has too many requests at one time", "Check its column of times"
    if lag_us:
        cause, cure = "is too far out of order", "Sort it by time, or set a shorter duration_s"
    return InputError(
        f"{path} {cause}: the limit is {MAX_HELD_FOR_SORTING:,} requests, or "
        f"{MAX_IDS_HELD_FOR_SORTING:,} prefix ids, held for sorting. {cure}."
    )
