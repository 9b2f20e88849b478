"""`dryserve capacity`."""

from argparse import ArgumentParser, Namespace
from functools import partial

import dryserve
from dryserve.cli import answering
from dryserve.cli.output import write_text
from dryserve.cli.scenario_flags import add_scenario_flags, check_files, keys_from
from dryserve.scenario.load import load
from dryserve.simulation import run


def add_flags(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    answering.add_output_flags(parser)
    answering.add_worker_flags(parser)


def execute(args: Namespace) -> int:
    keys = keys_from(args)
    check_files(args, keys)
    with answering.searching(args) as where:
        capacity = dryserve.capacity(keys, **where)
        is_shown = capacity.scenario and (args.html or not args.json)
        done = run(load(capacity.scenario or {})) if is_shown else None

    from dryserve.report.search_view import show_capacity  # Kept out of start-up.

    with answering.then_printing(args, capacity, partial(show_capacity, capacity, done)):
        if args.html:
            from dryserve.report.html.pages import capacity_page

            write_text(args.html, capacity_page(capacity, done))
    return 0 if capacity.result else answering.NOTHING_HOLDS
