"""Writes output files whole or not at all, and never over an input."""

import gzip
import io
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from dryserve.errors import InputError
from dryserve.textfile import read_text


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Before the run, so that a long one is not wasted."""
    check_not_streams(outputs)
    for index, path in enumerate(outputs):
        try:
            with suppress(FileNotFoundError, NotADirectoryError):
                path.stat()  # A loop of links fails here, with its reason.
            if any(_is_same(path, other) for other in (*inputs, *outputs[:index])):
                raise InputError(f"Will not write {path}: this run also reads or writes it.")
            if path.exists() and path.resolve().suffix == ".py":  # A policy may import any.
                raise InputError(f"Will not write {path}: it is Python source.")
            if path.exists() and not path.is_file():
                raise InputError(f"Cannot write {path}: it is not a regular file.")
            if not path.parent.is_dir():
                raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
            if not os.access(path.resolve().parent, os.W_OK):
                raise InputError(f"Cannot write {path}: its folder is read-only.")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_same(path: Path, other: Path) -> bool:
    """Names alone miss hard links, and letter case where the file system ignores it."""
    with suppress(OSError):
        return path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)


def check_not_streams(outputs: Iterable[Path | None]) -> None:
    """A file is replaced whole, which would wipe out what has been redirected to it."""
    for path in filter(None, outputs):
        with suppress(OSError):
            if str(path) == "-" or any(os.path.samestat(path.stat(), os.fstat(n)) for n in (1, 2)):
                raise InputError(
                    f"Cannot write {path}: give a file other than the command's output."
                )


def holds_earlier(path: Path, key: str, kind: str) -> bool:
    """Whether it is a JSON file with that key. Nothing else that is there may be replaced."""
    if not (path.exists() and path.stat().st_size):
        return False
    with suppress(ValueError, RecursionError):
        earlier = json.loads(read_text(path))
        if isinstance(earlier, dict) and key in earlier:
            return True
    raise InputError(f"Will not write {path}: it is there already, and is not {kind}.")


def write_text(path: Path, text: str) -> None:
    write_whole(path, lambda file: file.write(text))


def write_whole(path: Path, write: Callable[[TextIO], object]) -> None:
    """A name that ends in .gz is compressed."""
    target = path.resolve()
    partial = target.with_name(f".dryserve-{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as raw:
            with suppress(OSError):  # A private file stays private.
                partial.chmod(target.stat().st_mode & 0o777 | 0o200)
            # No name or time in gzip's header, so that one seed gives the same bytes.
            data = gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix == ".gz" else raw
            with io.TextIOWrapper(data, "utf-8", "backslashreplace", newline="") as file:
                write(file)
        with partial.open("ab") as written:
            os.fsync(written)  # Or a power cut could leave the new name on an empty file.
        partial.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()
