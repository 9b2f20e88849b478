"""Reads a delimited or JSON file as numbered rows of named cells, one at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_LINE_CHARACTERS, MAX_LINES_BETWEEN_ROWS
from dryserve.textfile import bounded_lines, open_text
from dryserve.workload.traces import columns
from dryserve.workload.traces.json_rows import (
    NOTES,
    Row as Row,
    Rows as Rows,
    array_rows,
    gap_error,
    line_error,
    line_rows,
)

_SEPARATORS = ",;\t| "
_MAX_LINES_ABOVE_HEADER = 100
_HEAD_CHARACTERS = 2**18  # A JSON array may be one line, far too long to look through.
_SUMMARY_LABELS = ("total", "totals", "grandtotal", "sum", "average", "mean")
_ERROR_CELL = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_DIGIT = re.compile(r"\d")
_ARRAY_START = re.compile(r"\s*\[\s*(\{|$)")
_OBJECT_START = re.compile(r"\s*\{\s*([\"'}]|$)")

_HIDDEN_REQUEST = "this starts like a comment but has a request's cells; mend or remove it"
_ENDLESS_ROW = (
    f"a quote opens here, and its row passes the limit of {MAX_LINE_CHARACTERS:,} characters or "
    f"{MAX_LINES_BETWEEN_ROWS:,} lines"
)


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
            head = list(islice(io.StringIO(file.read(_HEAD_CHARACTERS)), _MAX_LINES_ABOVE_HEADER))
        self._find_start(head)
        for number, line in enumerate(head[: self._lines_above], start=1):
            if not line.startswith(NOTES) and self._looks_like_a_request(line):
                start = self._lines_above + 1
                raise self._error(
                    number, f"this looks like a request, but the table starts at line {start}"
                )
        used = columns.matching(self._header, [*columns.INPUT, *columns.OUTPUT, *columns.TIME])
        for name in used:
            if used.count(name) > 1:
                raise self._error(self._lines_above + 1, f"two columns are called {name}")

    def rows(self, from_line: int = 0) -> Rows:
        """`from_line` is one that it has given. The rows above it may then be passed over."""
        if self._is_array:
            yield from array_rows(self.path, self._lines_above)
            return
        first_line = from_line or self._lines_above + (2 if self.separator else 1)
        with open_text(self.path) as file:
            lines = islice(bounded_lines(file, self.path), first_line - 1, None)
            if self.separator:
                yield from self._delimited_rows(lines, first_line, self.separator)
            else:
                yield from line_rows(self.path, lines, first_line)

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
                (x for x in head[index + 1 :] if x.strip() and not x.startswith(NOTES)), ""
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
        is_cut = sum(map(len, head)) == _HEAD_CHARACTERS
        if first is None and len(head) < _MAX_LINES_ABOVE_HEADER and not is_cut:
            raise InputError(f"{self.path} is empty.")
        start = f"{_HEAD_CHARACTERS:,} characters" if is_cut else f"{_MAX_LINES_ABOVE_HEADER} lines"
        also = " and one of output tokens (such as output_tokens)" * self._needs_output
        raise InputError(
            f"{self.path} has no header, in its first {start}, that names a column of input tokens "
            f"(such as input_tokens or prompt_tokens){also}. It starts with {quoted(first or '')}."
        )

    def _looks_like_a_request(self, line: str) -> bool:
        if not self.separator:
            return '":' in line
        return all(self._numbers_in(line))

    def _hides_a_request(self, note: str) -> bool:
        """It has been commented out, or starts with a spreadsheet's error such as #N/A."""
        if not (_DIGIT.search(note) or _ERROR_CELL.match(note)):
            return False
        numbers = self._numbers_in(note.lstrip("#/ "))
        if len(numbers) == 1:
            return numbers[0] or bool(_ERROR_CELL.match(note))
        return numbers.count(False) <= 1

    def _numbers_in(self, line: str) -> list[bool]:
        """For the input, the output and any time: whether its cell starts with a digit."""
        row = dict(zip(self._header, _split(line, self.separator or ","), strict=False))
        names = _main_columns(tuple(self._header), self._needs_output)
        return [row.get(name, "")[:1].isdigit() for name in names]

    def _error(self, line: int, problem: str) -> InputError:
        return line_error(self.path, line, problem)

    def _delimited_rows(self, lines: Iterable[str], first_line: int, separator: str) -> Rows:
        # A long prompt's prefix_segments pass the csv module's own limit.
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_CHARACTERS))
        header, width = self._header, len(self._header)
        line = first_line  # Where the next row starts.
        last_line, last_cells = first_line - 1, []
        number = first_line  # Of the line that was read last.

        def without_notes() -> Iterator[str]:
            nonlocal number
            characters = 0  # Of a row's later lines.
            for number, text in enumerate(lines, first_line):
                if number != line:
                    characters = len(text) + (characters if number > line + 1 else 0)
                    if characters > MAX_LINE_CHARACTERS or number - line > MAX_LINES_BETWEEN_ROWS:
                        raise self._error(line, _ENDLESS_ROW)
                elif text.startswith(NOTES):
                    if self._hides_a_request(text):
                        raise self._error(line, _HIDDEN_REQUEST)
                    text = "\n"
                yield text.lstrip("\N{BYTE ORDER MARK}")

        reader = csv.reader(
            without_notes(), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for cells in reader:
                if number > line and any(_holds_rows(cell, separator, width) for cell in cells):
                    raise self._error(line, "a quote opens here and swallows the rows below")
                if "".join(cells).strip() and cells != header:  # Joined files repeat it.
                    if len(cells) != width and (len(cells) < width or any(cells[width:])):
                        raise self._error(line, f"{len(cells)} cells, under {width} names")
                    last_line, last_cells = line, cells
                    yield line, dict(zip(header, cells))  # noqa: B905 (the keyword is slow)
                elif line - last_line > MAX_LINES_BETWEEN_ROWS:
                    raise gap_error(self.path, line)
                line = number + 1
        except csv.Error as error:
            raise self._error(line, f"its quotes do not pair up ({error})") from None
        for cell in last_cells:
            if columns.plain(cell) in _SUMMARY_LABELS:
                problem = f"a last row marked {cell.strip()[:30]} is not a request; remove it"
                raise self._error(last_line, problem)


@lru_cache(maxsize=1)
def _main_columns(header: tuple[str, ...], needs_output: bool) -> list[str]:
    roles = (columns.INPUT, columns.OUTPUT if needs_output else [], columns.TIME)
    return [found[0] for known in roles if (found := columns.matching(header, known))]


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
