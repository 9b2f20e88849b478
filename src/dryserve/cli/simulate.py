"""`dryserve simulate`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from dryserve.cli.answering import add_output_flags, then_printing, working
from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.output import check_outputs, write_text, write_whole
from dryserve.cli.scenario_flags import add_scenario_flags, input_files, scenario_from
from dryserve.simulation import MOST_STEPS_ON_A_PAGE, run

if TYPE_CHECKING:
    from rich.console import Console


def add_flags(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    group = add_output_flags(parser)
    group.add_argument(
        "--requests-csv",
        type=Path,
        metavar="FILE",
        help="write a row for each request; it replays as a trace",
    )
    group.add_argument(
        "--timeline", type=Path, metavar="FILE", help="write the steps and gaps, for Perfetto"
    )


def execute(args: Namespace) -> None:
    scenario = scenario_from(args)
    requests_csv, timeline = args.requests_csv, args.timeline
    check_outputs(
        list(filter(None, (requests_csv, timeline, args.html))), input_files(args, scenario)
    )
    with working() as progress:
        done = run(
            scenario,
            keep_segments=bool(requests_csv),
            keep_steps=bool(timeline or args.html),
            most_steps=MOST_STEPS_ON_A_PAGE if args.html and not timeline else None,
            progress=progress,
        )

    # Each report is imported only when it is asked for: start-up is most of a small run.
    def show(console: "Console") -> None:
        from dryserve.report import terminal

        terminal.show(done, console)

    with then_printing(args, done.result, show):
        if args.html:
            from dryserve.report.html.pages import simulate_page

            write_text(args.html, simulate_page(done))
        if requests_csv:
            from dryserve.report.requests_csv import write_requests_csv

            replicas = list(done.result.replicas)
            write_whole(requests_csv, lambda out: write_requests_csv(done.requests, out, replicas))
        if timeline:
            from dryserve.report.timeline import write_timeline

            write_whole(timeline, lambda out: write_timeline(done, out))
    if not COMPILED:
        print(SLOW_NOTICE, file=sys.stderr)
