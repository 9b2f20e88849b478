"""`dryserve measure`."""

import json
import math
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from dryserve.cli.answering import INTERRUPTED, then_printing, working
from dryserve.cli.output import check_not_streams, check_outputs, write_text, write_whole
from dryserve.cli.scenario_flags import add_scenario_flags, input_files, keys_from
from dryserve.cli.values import by_key, values_of
from dryserve.errors import InputError, quoted
from dryserve.scenario.totals import check_points

_NOT_SERVED = 1
# They hold the load, and how it is timed.
_OWN_FIELDS = ("model", "prompt", "messages", "stream", "n", "max_tokens", "max_completion_tokens")


def add_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the server")
    group.add_argument("--url", help="an OpenAI-compatible endpoint, with or without /v1")
    group.add_argument(
        "--served-model", metavar="NAME", help="as the endpoint calls it (default: its /v1/models)"
    )
    group.add_argument(
        "--api-key-env",
        metavar="NAME",
        help="the environment variable that holds the key (default OPENAI_API_KEY)",
    )
    group.add_argument("--api-key", help=SUPPRESS)  # Only so that no error repeats it.
    group.add_argument(
        "--prompts",
        choices=("ids", "text", "chat"),
        help="token ids, text or chat messages (default: the first that the server takes)",
    )
    group.add_argument("--extra-body", metavar="JSON", help="more fields for each request")
    add_scenario_flags(parser)
    group = parser.add_argument_group("several loads (with no load, a sweep for `calibrate` runs)")
    group.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="a key of the workload and its values; may be repeated",
    )
    group.add_argument(
        "--budget-s", metavar="S", help="about the most that the default sweep takes (default 150)"
    )
    group = parser.add_argument_group("output")
    group.add_argument("--compare", action="store_true", help="set simulate's figures beside them")
    group.add_argument("--json", action="store_true", help="print the answer as JSON")
    group.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it as JSON")
    group.add_argument(
        "--requests-csv", type=Path, metavar="FILE", help="write a row for each request of one load"
    )


def execute(args: Namespace) -> int:
    if args.api_key is not None:
        raise InputError(
            "Others can read a command line. Put the key in OPENAI_API_KEY, or in a variable that "
            "--api-key-env names."
        )
    if args.url is None:
        raise InputError("measure needs --url, the server's address: --url http://localhost:8000.")
    if args.file and str(args.file).startswith(("http:", "https:")):
        raise InputError("FILE is a scenario. The server's address goes only after --url.")
    if args.served_model and not args.served_model.isprintable():
        raise InputError(f"--served-model: {quoted(args.served_model)} is not printable.")
    keys, points = keys_from(args), _points(args.vary)
    outputs = [path for path in (args.output, args.requests_csv) if path]
    check_not_streams(outputs)
    check_outputs(outputs, input_files(args, [keys, points]))

    # Kept out of the other commands' start-up.
    from dryserve.cli.stop_signals import StopSignals
    from dryserve.live.measure.loads import asks_for_sweep
    from dryserve.live.measure.measure import Options, measure
    from dryserve.report.measure_view import show
    from dryserve.report.requests_csv import write_requests_csv

    is_default = not points and asks_for_sweep(keys)
    if args.requests_csv and (points or is_default):
        raise InputError("--requests-csv is for one load. Give it, with no --vary.")
    if args.budget_s is not None and not is_default:
        raise InputError("--budget-s sizes the default sweep. For a load, use --duration-s.")
    options = Options(
        served_model=args.served_model,
        api_key_env=args.api_key_env,
        prompts=args.prompts,
        extra_body=_extra_body(args.extra_body),
        budget_s=Options.budget_s if args.budget_s is None else _budget_s(args.budget_s),
        compare=args.compare,
        keep_segments=bool(args.requests_csv),
    )
    with StopSignals() as stop:
        try:
            with working() as progress:
                done = measure(
                    args.url, keys, options, points=points, progress=progress, run_async=stop.run
                )
                stop.disarm()
        except KeyboardInterrupt:
            print("Interrupted before anything was measured.", file=sys.stderr)
            raise

        with then_printing(args, done, partial(show, done)):
            if args.output:
                write_text(args.output, json.dumps(done.to_dict(), indent=2) + "\n")
            if args.requests_csv:
                requests = done.runs[0].record.requests
                write_whole(args.requests_csv, partial(write_requests_csv, requests))
    if args.output:
        sys.stdout.flush()
        print(f"Wrote {args.output}.", file=sys.stderr)
    if done.interrupted:
        return INTERRUPTED
    is_served = any(run.streams.whole.requests.completed for run in done.runs)
    return 0 if is_served and not done.runs[-1].record.lost_server else _NOT_SERVED


def _points(assignments: list[str]) -> list[dict[str, object]]:
    vary = {key: values_of(key, text) for key, text in by_key(assignments).items()}
    for key in vary:
        if not key.startswith(("workload", "seed")):
            raise InputError(f"--vary {key}: a client can vary only the workload and the seed.")
    check_points([len(values) for values in vary.values()])
    combinations = product(*vary.values()) if vary else ()
    return [dict(zip(vary, values, strict=True)) for values in combinations]


def _budget_s(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise InputError(f"--budget-s is {quoted(text)}; it must be a number of seconds above 0.")
    return seconds


def _extra_body(text: str | None) -> dict[str, Any]:
    try:
        fields = {} if text is None else msgspec.json.decode(text)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise InputError("""--extra-body must be a JSON object, as in '{"temperature": 0}'.""")
    for key in _OWN_FIELDS:
        if key in fields:
            raise InputError(f"--extra-body may not set {key}: it follows from the load.")
    return fields
