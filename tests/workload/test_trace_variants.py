"""A file as people really save it gives the clean file's requests, or a message with the line."""

import gzip
import json
import tracemalloc
from collections import deque

import pytest

from dryserve.workload.traces.trace import Trace

from support import drawn, refusal, rows

HEADER = "arrival_s,input_tokens,output_tokens"
CLEAN = f"{HEADER}\n0.0,1200,30\n0.25,800,45\n1.5,64,7\n"
EXPECTED = [(0, 1200, 30), (250_000, 800, 45), (1_500_000, 64, 7)]
LINES = CLEAN.splitlines()
RECORDS = [{"arrival_s": t / 1e6, "input_tokens": i, "output_tokens": o} for t, i, o in EXPECTED]
JSONL = "".join(json.dumps(record) + "\n" for record in RECORDS)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(*stamps):
    cells = (line.partition(",")[2] for line in LINES[1:])
    return "time,input_tokens,output_tokens\n" + "".join(
        f"{s},{c}\n" for s, c in zip(stamps, cells, strict=True)
    )


def on(day):
    return dated(f"{day} 9:00:00", f"{day} 9:00:00.25", f"{day} 09:00:01.5")


SAME = {
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas and thousands points": GERMAN.replace("1200", "1.200"),
    "quoted decimal commas": '"' + GERMAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "thousands spaces": GERMAN.replace("1200", "1\N{NO-BREAK SPACE}200"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "whole numbers as floats": CLEAN.replace("1200", "1.2E+03").replace("800", "800.0"),
    "capitals": CLEAN.upper(),
    "names as words": CLEAN.replace(HEADER, "Arrival (s),Input Tokens,Output Tokens"),
    "column order": "\n".join(",".join(line.split(",")[::-1]) for line in LINES),
    "row order": "\n".join([HEADER, *LINES[:0:-1]]),
    "an unknown column": "\n".join(
        f'"a, b\nc",{line}' if i else f"note,{line}" for i, line in enumerate(LINES)
    ),
    "a title": "Input and output tokens, March 2024\n\nExported by: ops\n" + CLEAN,
    "excel's hint": "sep=;\n" + GERMAN,
    "titles that look like more": "{prod}\nExport,2024,10\nRun, isl, osl\n" + CLEAN,
    "comments": f"# {HEADER}\n" + CLEAN.replace("30\n", '30\n# a note, with "marks\n'),
    "numpy's header": "# " + CLEAN,
    "spaces and blank rows": CLEAN.replace(",", " ").replace("\n", " \n\n"),
    "joined files": "\n".join([*LINES[:2], "\N{BYTE ORDER MARK}" + HEADER, *LINES[2:]]),
    "a markdown table": "".join(f"| {x.replace(',', ' | ')} |\n" for x in LINES).replace(
        "\n", "\n|---|---|---|\n", 1
    ),
    "the day in its own column": on("2024-01-31").replace("time", "date,time").replace(" ", ","),
    "json keys in mixed case": JSONL.replace("input_tokens", "Input_Tokens", 1),
    "json as python writes it": JSONL.replace("}", ', "score": NaN, "text": "\\ud83d"}'),
    "a code fence": f"```csv\n{CLEAN}```\n",
    "dates with slashes": on("2024/01/31"),
    "dates with the day first": on("31/01/2024"),
    "dates with the month first": on("1/31/2024"),
    "a 12-hour clock": dated(
        *(f"1/31/2024 {t}" for t in ("11:59:59 AM", "11:59:59.25 AM", "12:00:00.5 PM"))
    ),
    "dates with dots": on("31.01.2024"),
    "dates with a month's name": on("31 Jan 2024"),
    "json lines": JSONL,
    "json lines with a title": "My trace\n\n" + JSONL.replace("\n", "\r\n\n"),
    "json numbers as text": "\n".join(
        json.dumps({k: str(v) for k, v in r.items()}) for r in RECORDS
    ),
    "a json array": json.dumps(RECORDS, indent=1),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "windows-1252": ("Données\n" + CLEAN).encode("cp1252"),
    "gzip under any name": gzip.compress(CLEAN.encode("utf-16")),
}


def saved(tmp_path, content):
    path = tmp_path / "trace.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {"trace": str(path)}


@pytest.mark.parametrize("name", SAME)
def test_same_requests(tmp_path, name):
    requests, warnings = drawn(saved(tmp_path, SAME[name]))
    assert (rows(requests), warnings) == (EXPECTED, [])


def test_a_typeset_minus_is_a_minus(tmp_path):
    content = f"{HEADER},priority\n0,100,5,\N{MINUS SIGN}1\n1,100,5,2\n"
    requests, warnings = drawn(saved(tmp_path, content))
    assert ([request.priority for request in requests], warnings) == ([-1, 2], [])


def test_simultaneous_rows_arrive_in_one_order_whatever_the_files(tmp_path):
    lines = [f"{i // 10},{100 + i},5" for i in range(30)]
    forward, backward = (
        rows(drawn(saved(tmp_path, "\n".join([HEADER, *order])))[0])
        for order in (lines, lines[::-1])
    )
    assert forward == backward
    assert forward != sorted(forward)  # Shortest first would flatter the server.
    numbered = [f"{i},{line}" for i, line in enumerate(lines)][::-1]
    assert rows(
        drawn(saved(tmp_path, "\n".join([f"request_id,{HEADER}", *numbered])))[0]
    ) == sorted(forward)


REFUSED = {
    "line 3: input_tokens is 'n/a'": CLEAN.replace("800", "n/a"),
    "line 3: input_tokens is empty": CLEAN.replace("800", ""),
    "line 3: input_tokens is 'NaN'": CLEAN.replace("800", "NaN"),
    "line 3: input_tokens is '-5'": CLEAN.replace("800", "-5"),
    "line 3: input_tokens is '80.5'": CLEAN.replace("800", "80.5"),
    "line 3: output_tokens is '0'": CLEAN.replace("45", "0"),
    "line 3: arrival_s is '-1'": CLEAN.replace("0.25", "-1"),
    "line 3: arrival_s is 'inf'": CLEAN.replace("0.25", "inf"),
    "line 3: 2 cells, under 3 names": CLEAN.replace(",45", ""),
    "line 2: 4 cells, under 3 names": CLEAN.replace("1200", "1,200"),
    "line 3: its quotes do not pair up": CLEAN.replace("800", '"800'),
    "line 5: a last row marked Total": CLEAN + "Total,2064,82\n",
    "line 3: a last row marked Sum:": f"{HEADER},note\n1,2,3,\n1,2,3,Sum:",
    "line 3: this starts like a comment": CLEAN.replace("0.25", "#0.25"),
    "line 4: this starts like a comment": CLEAN.replace("1.5", "#DIV/0!"),
    "line 2: this starts like a comment": "isl,osl,note\n#N/A,5,x\n7,5,y",
    "line 2: a quote opens here": f'text,{HEADER}\n"a,0,1,1\nb,1,2,2\nc",2,3,3\n',
    "line 2: input_tokens is '8.000'; its mark": HEADER.replace(",", "\t") + "\n0\t8.000\t5",
    "line 1003: hash_ids first appears": JSONL * 334 + json.dumps(RECORDS[0] | {"hash_ids": [1]}),
    "line 9: input_tokens is 'x'": "A title\n\n" + CLEAN.replace("\n", "\n\r\n").replace("64", "x"),
    "line 1: this looks like a request": "9,9,9\n" + CLEAN,
    "line 1: two columns are called input_tokens": f"{HEADER},input_tokens\n1,2,3,4",
    "line 2: input_tokens is '1.200'; its mark could": HEADER.replace(",", ";") + "\n0;1.200;5",
    "line 2: time is '01/02/2024 9:00:00'": on("01/02/2024"),
    "line 3: time is '2024-01-31 09:00:01'; give a time zone": dated(
        "2024-01-31 09:00:00Z", *["2024-01-31 09:00:01"] * 2
    ),
    "line 2: not one JSON object": JSONL.replace("45}", "45"),
    "line 3: output_tokens is empty": JSONL.replace("7}", "null}"),
    "line 3: output_tokens is True": JSONL.replace("7}", "true}"),
    "line 7: input_tokens is -1": json.dumps(RECORDS, indent=1).replace("800", "-1"),
    "has no header": "\n".join(LINES[1:]),
    "needs a key for input tokens": '{"conversations": []}',
    "has no rows": HEADER,
    "is empty": "\n",
    "damaged or cut short": gzip.compress(CLEAN.encode())[:-9],
    "Excel workbook": b"PK\x03\x04....",
}


@pytest.mark.parametrize("words", REFUSED)
def test_refused(tmp_path, words):
    message = refusal(saved(tmp_path, REFUSED[words]))
    assert words in message
    assert "trace.txt" in message


def test_a_bad_row_outside_the_window_is_still_found(tmp_path):
    assert "line 5" in refusal(saved(tmp_path, CLEAN + "soon,1,1\n") | {"duration_s": 1})


def test_a_sorted_file_is_never_held_in_memory(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text(HEADER + "\n" + "".join(f"{i},100,10\n" for i in range(40_000)))
    tracemalloc.start()
    try:
        (last,) = deque(Trace(path, None, lambda *_: None).replay(None, None, None), maxlen=1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert last.arrival_us == 39_999_000_000
    assert peak < 40_000 * 50  # A request alone takes over 100 bytes.
