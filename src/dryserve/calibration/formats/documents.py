"""A benchmark's file as the JSON objects in it, and those as typed records."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from dryserve.errors import InputError, quoted
from dryserve.limits import (
    MAX_BENCHMARK_CHARACTERS,
    MAX_BENCHMARK_RECORDS,
    MAX_BENCHMARK_VALUES,
    MAX_FILE_CHARACTERS,
)
from dryserve.scenario.extent import too_deep
from dryserve.textfile import read_text
from dryserve.workload.traces.cells import CellError, Numbers
from dryserve.workload.traces.json_rows import check_nesting

Whole = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
_Record = TypeVar("_Record")
_SPACE = re.compile(r"[\s\ufeff]*")  # Files joined by `cat` may each bring a byte order mark.
_DELIMITERS = ",;\t"
_NUMERIC_COLUMN = re.compile(
    r"n_(prompt|gen|depth|u?batch|threads|gpu_layers)|(avg|stddev)_ns|avg_ts|model_(size|n_params)|build_number"
)


class Document(NamedTuple):
    name: str  # The file, and the place in it if it holds several.
    data: dict[str, Any]

    def as_a(self, kind: type[_Record]) -> _Record:
        """Not strict: a CSV file quotes its numbers, and vLLM writes a rate of "inf"."""
        try:
            return msgspec.convert(self.data, kind, strict=False)
        except (ValueError, OverflowError) as error:
            problem = str(error).replace("`$.", "`").replace(" - at ", " at ")
            if len(problem) > 300:  # It quotes the value.
                problem = f"{problem[:150]}...{problem[-150:]}"
            raise InputError(f"{self.name}: {problem}.") from None


class Contents(NamedTuple):
    path: Path
    documents: list[Document]
    cut_at_line: int | None = None  # Of JSON lines whose writer was stopped in the last one.


def read_contents(path: Path) -> Contents:
    """One JSON value, several in a row, or llama-bench's CSV. An array stands for its items."""
    text = read_text(path, MAX_BENCHMARK_CHARACTERS)
    start = _past_space(text, 0)
    if start == len(text):
        raise InputError(f"{path} is empty.")
    if text[start] in "{[":
        check_count(path, sum(map(text.count, ",[{")), MAX_BENCHMARK_VALUES, "JSON values")
        return _from_json(path, text)
    check_count(path, len(text), MAX_FILE_CHARACTERS, "characters for a file that is not JSON")
    check_count(path, text.count("\n"), MAX_BENCHMARK_RECORDS, "lines")
    lines = text.split("\n")
    for number, line in enumerate(lines):  # A title or a log may come before the header.
        if "avg_ns" in line.lower() and "n_prompt" in line.lower() and "{" not in line:
            return _from_csv(path, lines, number)
    if re.search(r"^\| *model .*\| *t/s *\|", text, re.MULTILINE):
        raise InputError(f"{path} is llama-bench's table, which is rounded. Run it with -o json.")
    raise InputError(
        f"{path} does not start as JSON does, and has no header of llama-bench's CSV. Give the "
        ".json or .jsonl file that the benchmark wrote, with none of its log. It starts with "
        f"{quoted(next(line for line in lines if line.strip()))}."
    )


def check_count(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"{path} has too many {what}: the limit is {limit:,}.")


def _from_json(path: Path, text: str) -> Contents:
    decoder = json.JSONDecoder()  # Unlike msgspec's, it takes the NaN and Infinity of Python tools.
    values: list[tuple[int, object]] = []
    start, line, end, cut_at_line = 0, 1, 0, None
    records = 0
    while (following := _past_space(text, end)) < len(text):
        line += text.count("\n", start, following)
        start = following
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            if values and text[start] == "{" and "\n" not in text[start:].rstrip():
                cut_at_line = line
                break
            place = f"{path}, line {error.lineno}, column {error.colno}"
            raise InputError(f"{place}: the JSON is damaged or cut short ({error.msg}).") from None
        except RecursionError:
            raise too_deep(f"{path}, line {line}") from None
        except ValueError:
            raise InputError(f"{path}, line {line}: a number has too many digits.") from None
        values.append((line, value))
        records += max(1, len(value)) if isinstance(value, list) else 1
        check_count(path, records, MAX_BENCHMARK_RECORDS, "records")

    documents = []
    for line, value in values:
        name = str(path) if len(values) == 1 and not cut_at_line else f"{path}, line {line}"
        if isinstance(value, list):
            documents += [_document(f"{name}, item {n}", item) for n, item in enumerate(value, 1)]
        else:
            documents.append(_document(name, value))
    if not documents:
        raise InputError(f"{path} holds no results.")
    return Contents(path, documents, cut_at_line)


def _past_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def _document(name: str, value: object) -> Document:
    if not isinstance(value, dict):
        raise InputError(f"{name} is not a JSON object, so it is no benchmark's result.")
    check_nesting(value, name)
    return Document(name, value)


def _from_csv(path: Path, lines: list[str], start: int) -> Contents:
    delimiter = max(_DELIMITERS, key=lines[start].count)
    table = io.StringIO("\n" * start + "\n".join(lines[start:]))
    rows = csv.reader(table, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    documents = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            name = f"{path}, line {rows.line_num}"
            if "avg_ns" in map(str.lower, cells):  # Each run that is appended has a header.
                header = [cell.lower() for cell in cells]
            elif any(cells):
                if len(cells) != len(header):
                    raise InputError(f"{name} has {len(cells)} cells, not {len(header)}.")
                documents.append(Document(name, dict(zip(header, cells, strict=True))))
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}.") from None
    if not documents:
        raise InputError(f"{path} holds no results.")
    _read_numbers(documents, delimiter)
    return Contents(path, documents)


def _read_numbers(rows: list[Document], delimiter: str) -> None:
    """A spreadsheet may have saved them with decimal commas, or with marks for thousands."""
    places = [(row, key) for row in rows for key in row.data if _NUMERIC_COLUMN.fullmatch(key)]
    numbers = Numbers([], [row.data[key] for row, key in places], delimiter)
    for row, key in places:
        try:
            row.data[key] = numbers.read(key, row.data[key])
        except CellError as error:
            raise InputError(f"{row.name}: {error}.") from None
