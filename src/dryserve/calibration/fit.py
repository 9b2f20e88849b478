"""`make fit`: rebuilds the shipped constants, and the evidence for them, from the measurements."""

import json
import re
import sys
from argparse import ArgumentParser
from functools import partial
from itertools import groupby
from pathlib import Path

import msgspec

from dryserve.calibration.cpu.rebuild import CPU_TOLERANCES, TABLES, rebuild_cpu
from dryserve.calibration.evidence import gather_evidence
from dryserve.calibration.kernel_fit import fit_kernels
from dryserve.calibration.left_out import left_out_tpot, replay_left_out
from dryserve.calibration.plot import draw
from dryserve.calibration.priors import PRIORS
from dryserve.calibration.recording import record
from dryserve.calibration.replay import on_all_cores
from dryserve.calibration.run_fit import Values, as_constants, first_guess, fit_runs
from dryserve.calibration.runs import LEFT_OUT_FILE, measured_runs
from dryserve.hardware.gpu.constants import FITTED_FILE, KERNELS_FILE, Kernels
from dryserve.results.trust import EVIDENCE_FILE

_ROUNDS = 3
_PACKAGE = Path(__file__).parent.parent
_NUMBER = re.compile(r'(?<![\w."])\d+\.\d+(?![\w."])')  # Counts and versions must match exactly.
# Another machine's rounding may end a search a step earlier or later. P90s of few runs move most.
_TOLERANCES = {KERNELS_FILE: 0.02, FITTED_FILE: 0.05, LEFT_OUT_FILE: 0.1, EVIDENCE_FILE: 0.3}
_TOLERANCES |= CPU_TOLERANCES
_HEADLINE_POINTS = 0.2  # How far the left-out error of all models together may move.


def main() -> None:
    parser = ArgumentParser(prog="make fit", description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    parser.add_argument(
        "--tables",
        type=Path,
        default=Path("../shared/data"),
        metavar="FOLDER",
        help=f"holds the share-alike measurements, {' and '.join(TABLES)}",
    )
    parser.add_argument("--only", choices=("gpu", "cpu"), help="leave the other's files alone")
    args = parser.parse_args()
    checks = args.check
    source = Path("src/dryserve")
    if not source.is_dir():
        sys.exit("Run this from the top of dryserve's repository.")

    texts = {} if args.only == "cpu" else rebuild(None if checks else Path("docs/accuracy.png"))
    if args.only != "gpu":
        texts |= _rebuild_cpu(args.tables, is_required=args.only == "cpu")
    stale = []
    for installed, text in texts.items():
        path = source / installed.relative_to(_PACKAGE)
        if not checks:
            path.write_text(text, encoding="utf-8")
        elif is_stale(installed, path.read_text(encoding="utf-8"), text):
            stale.append(str(path))
    if stale:
        sys.exit(f"The fit no longer gives {', '.join(stale)}. Run `make fit`.")
    print("The shipped files are what the fit gives." if checks else "Written. Run `make test`.")


def _rebuild_cpu(folder: Path, is_required: bool) -> dict[Path, str]:
    if missing := [name for name in TABLES if not (folder / name).is_file()]:
        problem = f"{folder} has no {' or '.join(missing)}. Give --tables."
        if is_required:
            sys.exit(problem)
        print(f"Skipping the CPU fit: {problem}")
        return {}
    print("Fitting the CPU constants, then leaving out each family and model", flush=True)
    return rebuild_cpu(folder)


def rebuild(plot: Path | None) -> dict[Path, str]:
    """The text of each shipped file."""
    kernels, values = fit_kernels(), first_guess()
    runs = [run for run in measured_runs() if run.is_sound]
    fitted = [run for run in runs if run.split == "fit"]
    for number in range(1, _ROUNDS + 1):
        print(f"Round {number} of {_ROUNDS}: simulating {len(fitted)} runs", flush=True)
        table = as_constants(values, kernels)
        recorded = on_all_cores(partial(record, table=table), fitted, _silent)
        values = fit_runs(recorded, values, kernels)

    print("Leaving each model out in turn", flush=True)
    open_runs = [run for run in runs if run.split == "open"]
    by_model = replay_left_out(recorded, open_runs, as_constants(values, kernels), _silent)
    left_out = left_out_tpot(by_model)
    for name, error in left_out.items():
        print(f"  {name}: median TPOT error {error.median_pct}% on {error.runs} runs", flush=True)
    unseen = [outcome for outcomes in by_model.values() for outcome in outcomes]
    if plot:
        draw(unseen, plot)
    return {
        KERNELS_FILE: _kernels_text(kernels),
        FITTED_FILE: _fitted_text(values),
        LEFT_OUT_FILE: _json_lines(msgspec.to_builtins(left_out), ""),
        EVIDENCE_FILE: msgspec.json.Encoder().encode_lines(gather_evidence(unseen)).decode(),
    }


def is_stale(file: Path, old: str, new: str) -> bool:
    if file == LEFT_OUT_FILE:
        before, after = (json.loads(text)["all"]["median_pct"] for text in (old, new))
        if round(abs(after - before), 1) > _HEADLINE_POINTS:
            return True
    return not agree(old, new, _TOLERANCES[file])


def agree(old: str, new: str, tolerance: float) -> bool:
    """Whether they differ only in their numbers, and those by no more than that share."""
    if _NUMBER.sub("", old) != _NUMBER.sub("", new):
        return False
    pairs = zip(map(float, _NUMBER.findall(old)), map(float, _NUMBER.findall(new)), strict=True)
    return all(abs(a - b) <= tolerance * max(a, b) for a, b in pairs)


def _fitted_text(values: Values) -> str:
    lines = ["# Written by `make fit`. docs/model.md gives the formulas."]
    for section, names in groupby(values, lambda name: name.rpartition(".")[0]):
        lines += ["", f"[{section}]"]
        lines += [
            f"{name.rpartition('.')[2]} = {values[name]}  # {PRIORS[name].meaning}."
            for name in names
        ]
    return "\n".join(lines) + "\n"


def _kernels_text(kernels: dict[str, Kernels]) -> str:
    gpus = [
        f'  "{name}": {_json_lines(parts, "  ").rstrip()}'
        for name, parts in msgspec.to_builtins(kernels).items()
    ]
    return "{\n" + ",\n".join(gpus) + "\n}\n"


def _json_lines(data: dict[str, object], indent: str) -> str:
    """An object with a line for each key."""
    lines = [f'{indent}  "{key}": {json.dumps(value)}' for key, value in data.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}\n"


def _silent(label: str, done: int, total: int | None) -> None:
    pass


if __name__ == "__main__":
    main()
