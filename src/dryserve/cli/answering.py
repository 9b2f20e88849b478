"""What the commands that answer a scenario share: their flags, and their two output streams."""

import json
import sys
from argparse import ArgumentParser, Namespace, _ArgumentGroup
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.progress import ProgressLine

if TYPE_CHECKING:
    from rich.console import Console

NOTHING_HOLDS = 1
INTERRUPTED = 130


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
    with working() as progress:
        yield {"processes": args.processes, "ray": args.ray, "progress": progress}


def print_json(answer: dict[str, Any]) -> None:
    print(json.dumps(answer, indent=2))


def console() -> "Console":
    from rich.console import Console  # Kept out of start-up.

    return Console(highlight=False)
