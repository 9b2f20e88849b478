"""`dryserve validate`."""

import json
import sys
from argparse import ArgumentParser, Namespace

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.progress import ProgressLine
from dryserve.errors import InputError, did_you_mean, quoted


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        action="append",
        metavar="NAME",
        help="replay only this source's runs, such as blis; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print the errors as JSON")


def execute(args: Namespace) -> None:
    # Kept out of the other commands' start-up.
    from rich.console import Console

    from dryserve.calibration.runs import measured_runs
    from dryserve.calibration.validation import validate
    from dryserve.report.accuracy import show

    sources = sorted({run.source for run in measured_runs()})
    for name in args.source or ():
        if name not in sources:
            hint = did_you_mean(name, sources) or f" There are {', '.join(sources)}."
            raise InputError(f"--source: no runs are from {quoted(name)}.{hint}")
    runs = [run for run in measured_runs() if run.source in (args.source or sources)]
    if not COMPILED:
        print(SLOW_NOTICE, file=sys.stderr)
    progress = ProgressLine()
    try:
        found = validate(runs, progress)
    finally:
        progress.clear()
    if args.json:
        print(json.dumps(found.to_dict(), indent=2))
    else:
        show(found, Console(highlight=False))
