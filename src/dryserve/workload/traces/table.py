"""Reads a delimited or JSON file as numbered rows of named cells, one at a time."""

import csv
import json
import re
from collections.abc import Generator, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from dryserve.errors import InputError, quoted
from dryserve.textfile import open_text, read_text
from dryserve.workload.traces import columns

Row = dict[str, object]
Rows = Generator[tuple[int, Row], None, None]

_SEPARATORS = ",;\t| "
_MAX_LINES_ABOVE_HEADER = 100
_MAX_CELL_CHARACTERS = 2**28  # A long prompt's prefix_segments pass the csv module's own limit.
_NOTES = ("```", "#", "//", "--", "|-", "| -", "|:")  # A code fence, a comment or a ruled line.
_SUMMARY_LABELS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_ARRAY_START = re.compile(r"\s*\[\s*(\{|$)")
_OBJECT_START = re.compile(r"\s*\{\s*([\"'}]|$)")


class Table:
    """`separator` is None for JSON, whose keys are given in lower case."""

    def __init__(self, path: Path, needs_output: bool = True) -> None:
        self.path = path
        self._needs_output = needs_output
        self.separator: str | None = None
        self._header: list[str] = []
        self._is_array = False
        self._lines_above = 0
        with open_text(path) as file:
            if not path.is_file():
                raise InputError(f"{path} is not a regular file, and a trace is read twice.")
            head = list(islice(file, _MAX_LINES_ABOVE_HEADER))
        self._find_start(head)
        for number, line in enumerate(head[: self._lines_above], start=1):
            if not line.startswith(_NOTES) and self._looks_like_a_request(line):
                start = self._lines_above + 1
                raise self._error(
                    number, f"this looks like a request, but the table starts at line {start}"
                )
        used = columns.matching(self._header, [*columns.INPUT, *columns.OUTPUT, *columns.TIME])
        for name in used:
            if used.count(name) > 1:
                raise self._error(self._lines_above + 1, f"two columns are called {name}")

    def rows(self) -> Rows:
        if self.separator:
            return self._delimited_rows(self.separator)
        return self._array_rows() if self._is_array else self._json_lines()

    def _find_start(self, head: list[str]) -> None:
        """A title may name the columns too, so the best header is one with a request below it."""
        fallback = None
        for index, line in enumerate(head):
            self._lines_above = index
            self._is_array = bool(_ARRAY_START.match(line))
            if self._is_array or _OBJECT_START.match(line):
                self.separator, self._header = None, []
                return
            below = next(
                (x for x in head[index + 1 :] if x.strip() and not x.startswith(_NOTES)), ""
            )
            for separator in _SEPARATORS:
                self.separator = separator
                # NumPy writes its header as a comment.
                self._header = _split(line.removeprefix("# "), self.separator)
                if columns.is_header(self._header, self._needs_output):
                    if self._looks_like_a_request(below):
                        return
                    fallback = (index, self.separator, self._header)
        if fallback:
            self._lines_above, self.separator, self._header = fallback
            return
        first = next((line.strip() for line in head if line.strip()), None)
        if first is None and len(head) < _MAX_LINES_ABOVE_HEADER:
            raise InputError(f"{self.path} is empty.")
        also = " and one of output tokens (such as output_tokens)" * self._needs_output
        raise InputError(
            f"{self.path} has no header, in its first {_MAX_LINES_ABOVE_HEADER} lines, that names "
            f"a column of input tokens (such as input_tokens or prompt_tokens){also}. It starts "
            f"with {quoted(first or '')}."
        )

    def _looks_like_a_request(self, line: str) -> bool:
        if not self.separator:
            return '":' in line
        return all(self._numbers_in(line))

    def _hides_a_request(self, note: str) -> bool:
        """It has been commented out, or starts with a spreadsheet's error such as #N/A."""
        numbers = self._numbers_in(note.lstrip("#/ "))
        if len(numbers) == 1:
            return numbers[0] or bool(_ERROR_CELL.match(note))
        return numbers.count(False) <= 1

    def _numbers_in(self, line: str) -> list[bool]:
        """For the input, the output and any time: whether its cell starts with a digit."""
        row = dict(zip(self._header, _split(line, self.separator or ","), strict=False))
        roles = (columns.INPUT, columns.OUTPUT if self._needs_output else [], columns.TIME)
        names = [found[0] for known in roles if (found := columns.matching(self._header, known))]
        return [row.get(name, "")[:1].isdigit() for name in names]

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {problem}.")

    def _delimited_rows(self, separator: str) -> Rows:
        csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
        header, skipped = self._header, self._lines_above + 1
        width = len(header)
        line = skipped + 1  # Where the next row starts.
        last_row: tuple[int, list[str]] = (0, [])

        def without_notes(file: TextIO) -> Iterator[str]:
            for number, text in islice(enumerate(file, start=1), skipped, None):
                if number != line or not text.startswith(_NOTES):
                    yield text.lstrip("\N{BYTE ORDER MARK}")
                elif self._hides_a_request(text):
                    raise self._error(
                        line,
                        "this starts like a comment but has a request's cells; mend or remove it",
                    )
                else:
                    yield "\n"

        with open_text(self.path) as file:
            reader = csv.reader(
                without_notes(file), delimiter=separator, skipinitialspace=True, strict=True
            )
            try:
                for cells in reader:
                    breaks = skipped + reader.line_num - line
                    if breaks and any(_holds_rows(cell, separator, width) for cell in cells):
                        raise self._error(line, "a quote opens here and swallows the rows below")
                    if "".join(cells).strip() and cells != header:  # Joined files repeat it.
                        if len(cells) != width and (len(cells) < width or any(cells[width:])):
                            raise self._error(line, f"{len(cells)} cells, under {width} names")
                        last_row = line, cells
                        yield line, dict(zip(header, cells, strict=False))
                    line += breaks + 1
            except csv.Error as error:
                raise self._error(line, f"its quotes do not pair up ({error})") from None
        for cell in last_row[1]:
            if columns.plain(cell) in _SUMMARY_LABELS:
                raise self._error(
                    last_row[0], f"a last row marked {cell} is not a request; remove it"
                )

    def _json_lines(self) -> Rows:
        with open_text(self.path) as file:
            for line, text in islice(enumerate(file, start=1), self._lines_above, None):
                if text.isspace() or text.startswith(_NOTES):
                    continue
                try:
                    row = json.loads(text)
                except (ValueError, RecursionError) as error:
                    reason = getattr(error, "msg", error)
                    raise self._error(line, f"not one JSON object ({reason})") from None
                yield line, self._json_row(row, line)

    def _json_row(self, row: object, line: int) -> Row:
        if not isinstance(row, dict):
            raise self._error(line, f"{quoted(row)} is not a JSON object")
        return {key.lower(): value for key, value in row.items()}

    def _array_rows(self) -> Rows:
        """One JSON array, which is loaded whole."""
        text = read_text(self.path)
        position = sum(len(line) + 1 for line in text.split("\n", self._lines_above)[:-1])
        position = text.index("[", position) + 1
        line, counted = 1, 0
        between, decoder = re.compile(r"[\s,]*"), json.JSONDecoder()
        while True:
            position = gap.end() if (gap := between.match(text, position)) else position
            line, counted = line + text.count("\n", counted, position), position
            if text.startswith("]", position):
                if text[position + 1 :].strip() not in ("", "```"):
                    raise self._error(line, "there is more after the end of the JSON array")
                return
            try:
                row, position = decoder.raw_decode(text, position)
            except (ValueError, RecursionError) as error:
                raise self._error(line, f"not valid JSON ({error})") from None
            yield line, self._json_row(row, line)


def _split(line: str, separator: str) -> list[str]:
    """Its cells, without empty ones at the end."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Two stray quotes in one column enclose exactly a row's separators for each line break."""
    return "\n" in cell and cell.count(separator) == (width - 1) * cell.count("\n")
