"""Reads JSON lines, or one JSON array, as numbered rows whose keys are in lower case."""

import json
import re
import sys
from collections.abc import Generator, Iterable
from pathlib import Path

import msgspec

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_DEPTH, MAX_LINES_BETWEEN_ROWS, MAX_TRACE_ARRAY_CHARACTERS
from dryserve.scenario.extent import check_extent, too_deep
from dryserve.textfile import read_text

Row = dict[str, object]
Rows = Generator[tuple[int, Row], None, None]

NOTES = ("```", "#", "//", "--", "|-", "| -", "|:")  # A code fence, a comment or a ruled line.


def line_error(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}.")


def gap_error(path: Path, line: int) -> InputError:
    problem = f"no request starts in the {MAX_LINES_BETWEEN_ROWS:,} lines above, which is the limit"
    return line_error(path, line, problem)


def line_rows(path: Path, lines: Iterable[str], first_line: int) -> Rows:
    decode, last_line = msgspec.json.Decoder().decode, first_line - 1
    for line, text in enumerate(lines, first_line):
        if text[0] != "{" and (text.isspace() or text.startswith(NOTES)):
            if line - last_line > MAX_LINES_BETWEEN_ROWS:
                raise gap_error(path, line)
            continue
        try:
            try:
                row = decode(text)
            except ValueError:  # The slower one takes Python's NaN, and half a surrogate pair.
                row = json.loads(text.lstrip("\N{BYTE ORDER MARK}"))
        except RecursionError:
            raise too_deep(f"{path}, line {line}") from None
        except ValueError as error:
            reason = getattr(error, "msg", error)
            raise line_error(path, line, f"not one JSON object ({reason})") from None
        last_line = line
        yield line, _row(row, text, path, line)


def array_rows(path: Path, lines_above: int) -> Rows:
    """The array's text is held whole."""
    text = read_text(path, MAX_TRACE_ARRAY_CHARACTERS)
    position = 0
    for _ in range(lines_above):
        position = text.index("\n", position) + 1
    position = text.index("[", position) + 1
    line, counted = 1, 0
    between, decoder = re.compile(r"[\s,]*"), json.JSONDecoder()
    while True:
        position = gap.end() if (gap := between.match(text, position)) else position
        line, counted = line + text.count("\n", counted, position), position
        if text.startswith("]", position):
            if text[position + 1 :].strip() not in ("", "```"):
                raise line_error(path, line, "there is more after the end of the JSON array")
            return
        try:
            row, position = decoder.raw_decode(text, position)
        except RecursionError:
            raise too_deep(f"{path}, line {line}") from None
        except ValueError as error:
            raise line_error(path, line, f"not valid JSON ({error})") from None
        yield line, _row(row, text[counted:position], path, line)


def check_nesting(value: object, place: str) -> None:
    """What the parser only just reads would overflow the stack when it is quoted."""

    def inside(outer: object) -> list[object]:
        items = outer.values() if isinstance(outer, dict) else outer if type(outer) is list else ()
        return [item for item in items if type(item) in (dict, list)]

    check_extent(value, place, inside, sys.maxsize)


def _row(row: object, text: str, path: Path, line: int) -> Row:
    if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        check_nesting(row, f"{path}, line {line}")
    if not isinstance(row, dict):
        raise line_error(path, line, f"{quoted(row)} is not a JSON object")
    return {key.lower(): value for key, value in row.items()}
