"""Opens a user's text file, however it was compressed or encoded."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from dryserve.errors import InputError, about_quotes, quoted
from dryserve.limits import MAX_FILE_CHARACTERS, MAX_LINE_CHARACTERS, MAX_PIPE_WAIT_S

_BINARY_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1": "a Parquet file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zX": "compressed with xz",
    b"BZh9": "compressed with bzip2",
}


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are read as Excel writes them in Western locales."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "backslashreplace"), error.end


codecs.register_error("dryserve-cp1252", _as_windows_1252)


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head[1:4:2] == b"\0\0":
        return "utf-16-le"
    if head[0:4:2] == b"\0\0":
        return "utf-16-be"
    return "utf-8-sig"


def _open_pipe(name: str, flags: int) -> int:
    """A plain open would wait for ever on a named pipe that has no writer."""
    import select  # Kept out of start-up.

    descriptor = os.open(name, flags | os.O_NONBLOCK)
    select.select([descriptor], [], [], MAX_PIPE_WAIT_S)
    os.set_blocking(descriptor, True)
    return descriptor


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file as text with Unix line ends. A failure while reading is an `InputError` too."""
    if "\0" in str(path):
        raise InputError(f"{str(path)!r} is not a file's name.")
    try:
        with ExitStack() as stack:
            is_pipe = path.is_fifo()
            file = stack.enter_context(open(path, "rb", opener=_open_pipe if is_pipe else None))
            if is_pipe and not file.peek(1):
                raise InputError(
                    f"{path} is a pipe with nothing left to read, or with no writer after "
                    f"{MAX_PIPE_WAIT_S} s. Give a file."
                )
            data: io.BufferedReader | gzip.GzipFile = file
            if file.peek(2).startswith(b"\x1f\x8b"):
                data = stack.enter_context(gzip.GzipFile(fileobj=file))
            head = data.peek(4)[:4]
            if head in _BINARY_FORMATS:
                raise InputError(
                    f"{path} is {_BINARY_FORMATS[head]}. Save it as text, plain or gzipped."
                )
            encoding = _encoding(head)
            errors = "dryserve-cp1252" if encoding == "utf-8-sig" else "strict"
            yield stack.enter_context(io.TextIOWrapper(data, encoding, errors))
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"{path} is damaged or cut short: {error}.") from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}.{about_quotes(path.name)}"
        ) from None


def read_text(path: Path, max_characters: int = MAX_FILE_CHARACTERS) -> str:
    pieces, characters = [], 0
    with open_text(path) as file:
        # In pieces, since one read would set aside memory for the whole limit.
        while piece := file.read(2**20):
            characters += len(piece)
            if characters > max_characters:
                raise InputError(
                    f"{path} is too large: the limit is {max_characters:,} characters of text."
                )
            pieces.append(piece)
    return "".join(pieces)


def bounded_lines(
    file: TextIO, path: Path, max_characters: int = MAX_LINE_CHARACTERS
) -> Iterator[str]:
    """The lines of a file from `open_text`, with their ends, which the limit does not count."""
    number = 0
    while line := file.readline(max_characters + 1):
        number += 1
        if len(line) > max_characters and not line.endswith("\n"):
            raise InputError(
                f"{path}, line {number} is too long: the limit is {max_characters:,} characters."
            )
        yield line


def check_letters(data: object, place: str) -> None:
    """Half a surrogate pair, from an escape or a foreign locale, can be neither shown nor saved."""
    if isinstance(data, dict | list):
        for item in (*data, *data.values()) if isinstance(data, dict) else data:
            check_letters(item, place)
    elif isinstance(data, str) and not data.isascii():
        try:
            data.encode()
        except UnicodeEncodeError:
            raise InputError(f"{place} has {quoted(data)}, which is not valid Unicode.") from None


GUARDED_COLUMN = "formulas_guarded"


def as_text_cell(text: str) -> str:
    """A spreadsheet runs a CSV cell that looks like a formula, unless an apostrophe leads."""
    return f"'{text}" if _is_like_formula(text) else text


def from_text_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_like_formula(cell) else cell


def _is_like_formula(text: str) -> bool:
    return text.lstrip("' \t\r\n").startswith(("=", "+", "-", "@"))
