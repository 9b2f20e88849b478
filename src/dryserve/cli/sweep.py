"""`dryserve sweep`."""

import sys
import warnings
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dryserve
from dryserve.cli import answering
from dryserve.cli.output import write_text, write_whole
from dryserve.cli.scenario_flags import add_scenario_flags, check_files, keys_from
from dryserve.cli.values import by_key, range_of, values_of
from dryserve.errors import InputError
from dryserve.scenario.load import load
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Scenario

if TYPE_CHECKING:
    from dryserve.planning.answers import Sweep, Tuning


def add_flags(parser: ArgumentParser) -> None:
    add_scenario_flags(parser)
    group = parser.add_argument_group("what varies")
    group.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="any key and its values, or a range such as 1..8; may be repeated",
    )
    for word, goal in (("minim", "lowest"), ("maxim", "highest")):
        group.add_argument(
            f"--{word}ise",
            f"--{word}ize",
            metavar="METRIC",
            help=f"tune the ranges for the {goal} value of a result's key, under the SLO",
        )
    group.add_argument("--trials", metavar="N", help="how many settings to tune with (default 40)")
    group = answering.add_output_flags(parser)
    group.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each point")
    group.add_argument(
        "--export-epp", type=Path, metavar="FILE", help="write the tuned EndpointPickerConfig"
    )
    answering.add_worker_flags(parser)


def execute(args: Namespace) -> int:
    keys, texts = keys_from(args), by_key(args.vary)
    tunes = args.minimise is not None or args.maximise is not None
    for flag, value in (("--trials", args.trials), ("--export-epp", args.export_epp)):
        if value is not None and not tunes:
            raise InputError(f"{flag} is for tuning. Add --minimise or --maximise, and a metric.")
    vary = {key: (range_of if tunes else values_of)(key, text) for key, text in texts.items()}
    check_files(args, [keys, vary], args.csv, args.export_epp)

    from dryserve.planning.workers import Interrupted  # Kept out of start-up.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Interrupted)  # The answer's first line says it.
        return (_tune if tunes else _enumerate)(args, keys, vary)


def _enumerate(args: Namespace, keys: dict[str, Any], vary: dict[str, Any]) -> int:
    with answering.searching(args) as where:
        sweep = dryserve.sweep(keys, vary, **where)
        if not sweep.rows:
            raise KeyboardInterrupt  # With nothing to write over the files of an earlier sweep.
    _deliver(args, sweep)
    if not sweep.interrupted and not any(row.result for row in sweep.rows):
        raise InputError("Every point was refused.")
    return answering.INTERRUPTED * sweep.interrupted


def _tune(args: Namespace, keys: dict[str, Any], ranges: dict[str, Any]) -> int:
    if args.export_epp:  # So that a gateway with no such file is refused before the search.
        _epp_config(load(keys, [(key, low) for key, (low, _) in ranges.items()]))
    goal = {"minimise": args.minimise, "maximise": args.maximise}
    goal |= {} if args.trials is None else {"trials": args.trials}
    with answering.searching(args) as where:
        tuning = dryserve.tune(keys, ranges, **goal, **where)
        if not tuning.trials:
            raise KeyboardInterrupt
    holds = tuning.tuned is not None and tuning.tuned.why_not is None
    _deliver(args, tuning, tuning.scenario if holds else None)
    if tuning.interrupted:
        return answering.INTERRUPTED
    return 0 if holds else answering.NOTHING_HOLDS


def _deliver(
    args: Namespace, answer: "Sweep | Tuning", tuned: dict[str, Any] | None = None
) -> None:
    from dryserve.planning.answers import Sweep
    from dryserve.report import sweep_csv, sweep_view

    with answering.then_printing(args, answer, partial(sweep_view.show, answer)):
        if args.csv:
            write_whole(args.csv, partial(sweep_csv.write_csv, answer))
        if args.export_epp:
            notes = ["It was not written, since no tuned setting was confirmed to hold."]
            if tuned:
                text, notes = _epp_config(load(tuned))
                write_text(args.export_epp, text)
                if not isinstance(answer, Sweep) and answer.given_is_better:
                    notes = ["Its values do worse than the scenario's own.", *notes]
            for note in notes:
                print(f"{args.export_epp}: {note}", file=sys.stderr)
        if args.html:
            from dryserve.report.html.pages import sweep_page, tuning_page

            page = sweep_page(answer) if isinstance(answer, Sweep) else tuning_page(answer)
            write_text(args.html, page)


def _epp_config(scenario: Scenario) -> tuple[str, list[str]]:
    from dryserve.scenario.epp.writer import epp_config_text  # Kept out of start-up.

    return epp_config_text(scenario.gateway, is_split(scenario))
