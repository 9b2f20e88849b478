"""What the commands that answer a scenario share: their flags, and their two output streams."""

import json
import sys
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.progress import ProgressLine

if TYPE_CHECKING:
    from rich.console import Console

NOTHING_HOLDS = 1
INTERRUPTED = 130


class _Answer(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def add_output_flags(parser: ArgumentParser) -> _ArgumentGroup:
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print the answer as JSON")
    group.add_argument("--html", type=Path, metavar="FILE", help="write a page that works offline")
    return group


def add_worker_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("where to run")
    group.add_argument("--processes", metavar="N", help="local ones (default: one for each core)")
    group.add_argument("--ray", metavar="ADDRESS", help="a Ray cluster: HOST:PORT or auto")


@contextmanager
def working() -> Iterator[ProgressLine]:
    progress = ProgressLine()
    try:
        with redirect_stdout(sys.stderr):  # A user's policy may print.
            yield progress
    finally:
        progress.clear()


@contextmanager
def searching(args: Namespace) -> Iterator[dict[str, Any]]:
    """Gives the keyword arguments that every search takes."""
    if not COMPILED:
        print(SLOW_NOTICE, file=sys.stderr)
    try:
        with working() as progress:
            yield {"processes": args.processes, "ray": args.ray, "progress": progress}
    except KeyboardInterrupt:
        print("Interrupted before there was an answer.", file=sys.stderr)
        raise


@contextmanager
def then_printing(
    args: Namespace, answer: _Answer, show: Callable[["Console"], None]
) -> Iterator[None]:
    """Around the writing of files: a closed pipe loses no file, and a full disk no answer."""
    try:
        yield
    finally:
        if args.json:
            print(json.dumps(answer.to_dict(), indent=2))
        else:
            from rich.console import Console  # Kept out of start-up.

            show(Console(highlight=False))
