"""`dryserve validate`."""

import json
import sys
from argparse import ArgumentParser, Namespace

from dryserve.cli.build import COMPILED, SLOW_NOTICE
from dryserve.cli.progress import ProgressLine
from dryserve.errors import InputError, did_you_mean, quoted

_CALIBRATE, _CPU, _CENT, _BLINK = "calibrate", "cpu", "cent", "blink"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--source",
        action="append",
        metavar="NAME",
        help="show only these: a source of GPU runs (such as blis), calibrate, cpu, cent or blink",
    )
    parser.add_argument("--json", action="store_true", help="print the errors as JSON")


def execute(args: Namespace) -> None:
    # Kept out of the other commands' start-up.
    from rich.console import Console

    from dryserve.calibration.blink.plausibility import plausibility
    from dryserve.calibration.cent.headlines import headlines
    from dryserve.calibration.runs import measured_runs
    from dryserve.calibration.sweep_scores import sweep_scores
    from dryserve.calibration.validation import validate
    from dryserve.report import accuracy, blink_plausibility, cent_headlines
    from dryserve.report.cpu_accuracy import show_cpu_accuracy
    from dryserve.results.cpu_trust import cpu_accuracy

    wanted = _wanted(args.source, sorted({run.source for run in measured_runs()}))
    runs = [run for run in measured_runs() if run.source in wanted]
    if not COMPILED:
        print(SLOW_NOTICE, file=sys.stderr)
    progress = ProgressLine()
    try:
        gpus = validate(runs, progress) if runs else None
        sweeps = sweep_scores() if _CALIBRATE in wanted else None
        cpus = cpu_accuracy() if _CPU in wanted else None
        cent = headlines() if _CENT in wanted else None
        blink = plausibility(progress) if _BLINK in wanted else None
    finally:
        progress.clear()
    if args.json:
        sections = ((_CALIBRATE, sweeps), (_CPU, cpus), (_CENT, cent), (_BLINK, blink))
        others = {name: found.to_dict() for name, found in sections if found}
        print(json.dumps((gpus.to_dict() if gpus else {}) | others, indent=2))
        return
    console = Console(highlight=False)
    if gpus:
        accuracy.show(gpus, console)
    if sweeps:
        accuracy.show_sweeps(sweeps, console)
    if cpus:
        show_cpu_accuracy(cpus, console)
    if cent:
        cent_headlines.show(cent, console)
    if blink:
        blink_plausibility.show(blink, console)


def _wanted(given: list[str] | None, gpu_sources: list[str]) -> list[str]:
    sources = [*gpu_sources, _CALIBRATE, _CPU, _CENT, _BLINK]
    for name in given or ():
        if name not in sources:
            hint = did_you_mean(name, sources) or f" There are {', '.join(sources)}."
            raise InputError(f"--source: no runs are from {quoted(name)}.{hint}")
    return given or sources
