"""A trace of any length is a stream, and no file gives anything but requests or a message."""

import csv
import io
import json
import tracemalloc
from collections import deque

import pytest
from damage import examples, expanding, refusal_under_caps, spoilt
from hypothesis import given, strategies as st

from dryserve.errors import InputError
from dryserve.workload.traces import trace as trace_module
from dryserve.workload.traces.trace import Trace

HEADER = "arrival_s,input_tokens,output_tokens\n"
OPEN_ROW = '{"arrival_s": 0, "input_tokens": 9, "output_tokens": 1'
FORMATS = {
    "azure": {"TIMESTAMP": "2023-11-16 18:15:46.68", "ContextTokens": 9, "GeneratedTokens": 4},
    "spreadsheet": {"date": "1/31/2024", "time": "9:00:00 AM", "isl": 9, "osl": 4},
    "mooncake": {"timestamp": 5, "input_length": 600, "output_length": 4, "hash_ids": [0, 1]},
    "bailian": {"chat_id": 1, "timestamp": 0.5, "isl": 30, "osl": 4, "hash_ids": [0, 1]},
    "vidur": {"arrived_at": 0.5, "num_prefill_tokens": 9, "num_decode_tokens": 4},
    "burstgpt": {"Timestamp": 5, "Request tokens": 9, "Response tokens": 4, "Total tokens": 13},
    "blis": {"arrival_time_us": 5, "prefix_group": "g", "prefix_length": 32, "isl": 9, "osl": 4},
    "own": {"request_id": 0, "stream_name": "s", "priority": 1, "arrival_s": 0, "session_id": "a"}
    | {"input_tokens": 64, "output_tokens": 4, "prefix_segments": "7:32 9:16"},
}


def opened(tmp_path, content):
    path = tmp_path / "trace"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Trace(path, None, lambda *_: None)


def as_csv(rows):
    text = io.StringIO()
    lines = [row.values() if isinstance(row, dict) else [row] for row in rows]
    csv.writer(text).writerows([rows[0] if rows and isinstance(rows[0], dict) else [], *lines])
    return text.getvalue()


def as_lines(rows):
    return "\n".join(map(json.dumps, rows))


WRITERS = (as_csv, as_lines, json.dumps)


@examples(200)
@given(st.one_of(spoilt([r, dict(r)], write) for r in FORMATS.values() for write in WRITERS))
def test_a_spoilt_trace_gives_sound_requests_or_a_message(tmp_path, content):
    try:
        requests, message = list(opened(tmp_path, content).replay(None, None, None)), ""
    except InputError as error:
        requests, message = [], str(error)
    assert requests or str(tmp_path) in message
    assert len(message) < 1000
    times_us = [request.arrival_us for request in requests]
    assert times_us == sorted(times_us)
    assert all(0 < r.input_tokens <= 2**25 and 0 < r.output_tokens <= 2**24 for r in requests)


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("name", FORMATS)
def test_the_traces_that_are_spoilt_start_sound(tmp_path, name, write):
    assert opened(tmp_path, write([FORMATS[name]] * 2)).rows == 2


IDS = '{"timestamp": %d, "input_length": %d, "output_length": 1, "hash_ids": %s}\n'
PAST_A_LIMIT = {
    "line 2 is too long: the limit is 67,108,864": lambda: expanding(HEADER, "1", 4000),
    "line 2: a quote opens here, and its row passes": lambda: expanding(
        HEADER + '"', "x" * 9999 + '\n","', 4000
    ),
    "line 1100002: no request starts in the 1,100,000": lambda: expanding(HEADER, "\n#\n", 4000),
    "too large: the limit is 268,435,456": lambda: expanding("[", OPEN_ROW + "},", 4000),
    "line 1 is nested too deeply": lambda: expanding(OPEN_ROW + ', "a": ', "[", 10),
    "line 1: hash_ids has too many ids": lambda: expanding(
        OPEN_ROW + ', "hash_ids": [1', ",1", 2, "]}"
    ),
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused_within_caps_on_memory_and_time(tmp_path, words):
    path = tmp_path / "trace.gz"
    path.write_bytes(PAST_A_LIMIT[words]())
    flags = ("--model", "Qwen3-8B", "--device", "L40S", "--trace", path)
    assert words in refusal_under_caps("simulate", *flags)


@pytest.mark.parametrize(
    ("words", "content"),
    [
        ("line 1998: too many columns", "".join(f'{OPEN_ROW}, "k{n}": 0}}\n' for n in range(3000))),
        ("too many columns", OPEN_ROW + "".join(f', "k{n}": 0' for n in range(1998)) + "}"),
        ("no header, in its first 262,144 characters", "x" * 2**19),
        ("line 1100002: no request starts", OPEN_ROW + "}\n" + "\n" * 1_100_001),
        ("line 2: hash_ids has too many", "isl,osl,hash_ids\n9,1," + "1 " * (2**20 + 1)),
        (
            "line 2: prefix_segments has too many",
            "isl,osl,prefix_segments\n9,1," + "1 " * (2**20 + 1),
        ),
        ("line 1 is nested too deeply", OPEN_ROW + ', "a": ' + "[" * 99 + "]" * 99 + "}"),
        ("line 2 is nested too deeply", f'[\n{OPEN_ROW}, "a": {"[" * 99}{"]" * 99}}}]'),
    ],
    ids=range(8),
)
def test_other_limits(tmp_path, words, content):
    with pytest.raises(InputError, match=words):
        opened(tmp_path, content)


def test_rows_are_limited_and_so_are_simultaneous_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("dryserve.workload.traces.trace.MAX_TRACE_ROWS", 4)
    monkeypatch.setattr("dryserve.workload.traces.order.MAX_HELD_FOR_SORTING", 3)
    with pytest.raises(InputError, match="line 6: the limit is 4 rows"):
        opened(tmp_path, HEADER + "0,9,1\n" * 5)
    with pytest.raises(InputError, match="too many requests at one time"):
        list(opened(tmp_path, HEADER + "0,9,1\n" * 4).replay(None, None, None))


def test_prefix_ids_held_for_sorting_have_a_limit_of_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr("dryserve.workload.traces.order.MAX_HELD_FOR_SORTING", 3)
    monkeypatch.setattr("dryserve.workload.traces.order.MAX_IDS_HELD_FOR_SORTING", 5)

    def replayed(last_ids):
        rows = IDS % (1, 32, [1, 2]) * 2 + IDS % (0, 16 * len(last_ids), last_ids)
        return list(opened(tmp_path, rows).replay(None, None, None))

    assert len(replayed([1])) == 3
    with pytest.raises(InputError, match="too far out of order"):
        replayed([1, 2])


@pytest.mark.parametrize("swap", [0, 1], ids=["sorted", "neighbours swapped"])
def test_memory_does_not_grow_with_the_rows_or_their_ids(tmp_path, monkeypatch, swap):
    monkeypatch.setattr(trace_module, "_IDS_REMEMBERED", 100)
    rows = "".join(f"{n},{n ^ swap},100,10\n" for n in range(5000))
    trace = opened(tmp_path, "request_id," + HEADER + rows)
    tracemalloc.start()
    try:
        (last,) = deque(trace.replay(None, None, None), maxlen=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert last.arrival_us == 4_999_000_000
    assert peak < 5000 * 40  # An id in a set takes over 60 bytes, and a request over 100.


@pytest.mark.parametrize(("ids", "warnings"), [("0123", 0), ("0122", 1), ("0120", 1)])
def test_a_doubled_row_or_a_joined_file_is_noticed(tmp_path, monkeypatch, ids, warnings):
    monkeypatch.setattr(trace_module, "_IDS_REMEMBERED", 1)
    rows = "".join(f"{number},{time},9,1\n" for time, number in enumerate(ids))
    trace = opened(tmp_path, "request_id," + HEADER + rows)
    list(trace.replay(None, None, None))
    assert sum("ids repeat" in warning for warning in trace.warnings) == warnings


@examples(40)
@given(st.lists(st.integers(0, 12), min_size=1, max_size=20), st.sampled_from(WRITERS), st.data())
def test_a_window_has_its_own_rows_in_any_order(tmp_path, monkeypatch, times, write, data):
    monkeypatch.setattr(trace_module, "_ROWS_BETWEEN_REPORTS", 3)
    times = data.draw(st.sampled_from([times, sorted(times)]))
    start, duration = data.draw(st.sampled_from(times)), data.draw(st.integers(1, 5))
    rows = [
        {"request_id": n, "arrival_s": time, "isl": 1 + n, "osl": 1, "text": "two\nlines"}
        for n, time in enumerate(times)
    ]
    requests = opened(tmp_path, write(rows)).replay(start - min(times), duration, None)
    wanted = [
        (10**6 * (t - start), 1 + n) for n, t in enumerate(times) if 0 <= t - start < duration
    ]
    assert [(request.arrival_us, request.input_tokens) for request in requests] == sorted(wanted)


def test_the_replay_of_a_late_window_does_not_parse_the_rows_far_above_it(tmp_path, monkeypatch):
    monkeypatch.setattr(trace_module, "_ROWS_BETWEEN_REPORTS", 10)
    rows = [f"{n},9,1\n" for n in range(100)]
    trace = opened(tmp_path, HEADER + "".join(rows))
    (tmp_path / "trace").write_text(HEADER + "spoilt\n" * 80 + "".join(rows[80:]))
    assert len(list(trace.replay(95, None, None))) == 5
