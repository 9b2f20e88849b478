"""`dryserve calibrate`."""

import json
import os
import shlex
import sys
from argparse import ArgumentParser, Namespace
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from dryserve.cli.answering import then_printing, working
from dryserve.cli.output import check_not_streams, check_outputs, holds_earlier, write_text
from dryserve.cli.scenario_flags import add_scenario_flags, flag_of, input_files, keys_from
from dryserve.errors import InputError
from dryserve.scenario.load import parse_assignment, written
from dryserve.scenario.schema import Scenario

if TYPE_CHECKING:
    from rich.console import Console

    from dryserve.calibration.formats.observation import Observation
    from dryserve.calibration.own.cases import Cases, Given
    from dryserve.calibration.own.server_keys import Question

_UNUSED_FLAGS = (
    "deployment.calibration",
    "deployment.buy",
    "slo.ttft_p99_ms",
    "slo.tpot_p99_ms",
    "slo.e2e_p99_ms",
    "prices.provider",
)
_OF_A_FLEET = ("replicas", "autoscaling", "losses", "overflow", "buy", "spot", "owned")
_OF_ONE_RUN = ("workload.", "deployment.engine.", "seed")


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULT",
        help="of vllm bench serve, GuideLLM, inference-perf, AIPerf, llama-bench or measure",
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="save the calibration")
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    parser.add_argument("--list", action="store_true", help="show the files' runs, and fit nothing")
    parser.add_argument(
        "--for",
        dest="for_file",
        nargs=2,
        action="append",
        default=[],
        metavar=("RESULT", "KEY=VALUE"),
        help="set a key of the workload or the engine for one file's runs",
    )
    add_scenario_flags(parser, _UNUSED_FLAGS, file_flag="--scenario")


def execute(args: Namespace) -> None:
    files = _read(args.results)
    if args.list:
        _list(args, [run for runs in files.values() for run in runs])
        return
    # Kept out of the other commands' start-up.
    from dryserve.calibration.own.calibrate import calibrate
    from dryserve.report.calibration_view import show_calibration

    output: Path | None = args.output
    check_not_streams([output])
    check_outputs([output] if output else [], [*files, *input_files(args, _given(args).server)])
    replaces = output is not None and holds_earlier(output, "calibration_version", "a calibration")
    cases = _cases(files, args)
    with working() as progress:
        report = calibrate(cases, progress)

    saved = "Nothing was saved. To keep it, add -o calibration.json."

    def show(console: "Console") -> None:
        show_calibration(report, console)
        console.print(f"\n{saved}", markup=False, soft_wrap=True)

    with then_printing(args, report, show):
        if output:
            write_text(output, json.dumps(msgspec.to_builtins(report.calibration), indent=2) + "\n")
            fitted = next(case for case in cases.usable if case.name == report.runs[0].name)
            flags = [*_server_flags(fitted.scenario), "--calibration", str(output)]
            saved = (
                f"{'Replaced the calibration in' if replaces else 'Wrote'} {output}. Name it as "
                f"deployment.calibration, or use these flags:\n{shlex.join(flags)}"
            )


def _server_flags(scenario: Scenario) -> list[str]:
    def flags(key: str, value: object) -> list[str]:
        if isinstance(value, dict):
            return [word for name, item in value.items() for word in flags(f"{key}.{name}", item)]
        if flag := flag_of(key):
            return [flag.split()[0], str(value)]
        return ["--set", f"{key}={json.dumps(value)}"]

    return flags("model", scenario.model) + flags("deployment", written(scenario.pools()[0][1]))


def _read(paths: list[Path]) -> dict[Path, list["Observation"]]:
    """A folder's glob brings files that are no results. Among others, they are rejected by name."""
    from dryserve.calibration.formats.observation import Observation
    from dryserve.calibration.formats.reader import read_observations

    files, errors = {}, []
    for path in dict.fromkeys(paths):
        try:
            files[path] = read_observations(path)
        except InputError as error:
            if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
                raise
            errors.append(error)
            fault = str(error).replace(str(path), "The file", 1)
            files[path] = [
                Observation(name=str(path), tool="", workload={}, completed=0, fault=fault)
            ]
    if len(errors) == len(files):
        raise errors[0]
    return files


def _list(args: Namespace, runs: list["Observation"]) -> None:
    from rich.console import Console

    from dryserve.report.calibration_view import show_observations

    if args.output:
        raise InputError("--list fits nothing, so there is nothing for --output to save.")
    if args.json:
        print(msgspec.json.format(msgspec.json.encode({"schema": 1, "runs": runs})).decode())
    else:
        show_observations(runs, Console(highlight=False))


def _cases(files: dict[Path, list["Observation"]], args: Namespace) -> "Cases":
    """What is missing is asked for at a terminal, and elsewhere named with its flags."""
    from dryserve.calibration.own.cases import UnansweredError, cases_of

    while True:
        try:
            return cases_of(files, _given(args))
        except UnansweredError as error:
            if not (sys.stdin and sys.stdin.isatty() and _ask(error.questions[0], args)):
                lines = (f"\n  {_how_to_give(each)}: {each.why}" for each in error.questions)
                raise InputError(f"Give what the files leave open.{''.join(lines)}") from None


def _ask(question: "Question", args: Namespace) -> bool:
    print(f"{question.key} ({question.why}): ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip()
    assignment = f"{question.key}={answer}"
    if answer and question.file:
        args.for_file.append([question.file, assignment])
    elif answer:
        args.set.append(assignment)
    return bool(answer)


def _how_to_give(question: "Question") -> str:
    if question.file:
        return f"--for {shlex.quote(question.file)} {question.key}=N"
    return flag_of(question.key) or f"--set {question.key}=VALUE"


def _given(args: Namespace) -> "Given":
    """A scenario's workload and fleet are those to be predicted, and say nothing of the runs."""
    from dryserve.calibration.own.cases import Given
    from dryserve.calibration.own.server_keys import value_at

    server, flags_alone = keys_from(_without_workload(args)), copy(args)
    flags_alone.file = None
    flagged = keys_from(flags_alone)
    for key in ("workload", "slo", "search"):
        server.pop(key, None)
    dropped = []
    if "gateway" not in flagged and server.pop("gateway", None):
        dropped.append("gateway")
    if isinstance(deployment := server.get("deployment"), dict):
        deployment.pop("calibration", None)  # It may be the very file that is being made.
        for key in _OF_A_FLEET:
            if value_at(flagged, f"deployment.{key}") is None and deployment.pop(key, None):
                dropped.append(f"deployment.{key}")
    note = (
        f"The scenario's {', '.join(dropped)} did not apply to the runs. If they went through a "
        "gateway, give --replicas and --routing."
    )
    workload = flagged.get("workload") or {}
    if not isinstance(workload, dict):
        raise InputError("workload must be one stream's keys, as in --set workload.rate=20.")
    return Given(server, workload, _by_file(args), [note] * bool(dropped))


def _without_workload(args: Namespace) -> Namespace:
    """Its flags would not fit a scenario that has a list of streams."""
    rest = Namespace(**{k: v for k, v in vars(args).items() if not k.startswith("workload.")})
    rest.set = [text for text in args.set if not text.strip().startswith("workload")]
    return rest


def _by_file(args: Namespace) -> dict[Path, dict[str, Any]]:
    found: dict[Path, dict[str, Any]] = {}
    for name, assignment in args.for_file:
        path = next((path for path in args.results if path.resolve() == Path(name).resolve()), None)
        key, value = parse_assignment(assignment)
        if path is None:
            raise InputError(f"--for: {name} is not among the results.")
        if not key.startswith(_OF_ONE_RUN) or key.endswith(("engine.name", "engine.version")):
            raise InputError(
                f"--for cannot set {key}: all the runs must be of one server. It takes the "
                "workload's keys, the engine's flags and the seed."
            )
        found.setdefault(path, {})[key] = value
    return found
