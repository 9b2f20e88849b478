"""`dryserve simulate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout
from pathlib import Path

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.output import check_outputs, write_whole
from dryserve.cli.progress import ProgressLine
from dryserve.cli.scenario_flags import add_scenario_flags, input_files, scenario_from
from dryserve.simulation import run


def add_flags(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    group = parser.add_argument_group("output")
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument(
        "--requests-csv",
        type=Path,
        metavar="FILE",
        help="write a row for each request; it replays as a trace",
    )
    group.add_argument(
        "--timeline", type=Path, metavar="FILE", help="write the steps, for Perfetto"
    )


def execute(args: Namespace) -> None:
    scenario = scenario_from(args)
    requests_csv, timeline = args.requests_csv, args.timeline
    check_outputs([path for path in (requests_csv, timeline) if path], input_files(args, scenario))
    progress = ProgressLine()
    try:
        with redirect_stdout(sys.stderr):  # A user's policy may print.
            keep_segments, keep_steps = bool(requests_csv), bool(timeline)
            done = run(
                scenario, keep_segments=keep_segments, keep_steps=keep_steps, progress=progress
            )
    finally:
        progress.clear()

    # Each report is imported only when it is asked for: start-up is most of a small run.
    if args.json:
        print(json.dumps(done.result.to_dict(), indent=2))
    else:
        from rich.console import Console

        from dryserve.report.terminal import show

        show(done, Console(highlight=False))
    if requests_csv:
        from dryserve.report.requests_csv import write_requests_csv

        replicas = list(done.result.replicas)
        write_whole(requests_csv, lambda out: write_requests_csv(done.requests, out, replicas))
    if timeline:
        from dryserve.report.timeline import write_timeline

        write_whole(timeline, lambda out: write_timeline(done, out))
    if not COMPILED:
        print(SLOW_NOTICE, file=sys.stderr)
