"""`make sweeps`: calibrates on a few points of each measured sweep, and predicts the others."""

import sys
from argparse import ArgumentParser
from pathlib import Path
from statistics import median

import msgspec

from dryserve.calibration.own.case import METRICS, Case
from dryserve.calibration.own.fit import fit_factors
from dryserve.calibration.replay import on_all_cores
from dryserve.calibration.runs import MeasuredRun, measured_runs
from dryserve.calibration.sweep_scores import SWEEPS_FILE, SweepScore, grouped, sweep_scores
from dryserve.scenario.factors import DEFAULTS
from dryserve.scenario.load import load

_FEWEST_POINTS = 3
_TOLERANCE_POINTS = 0.3  # Another machine's rounding may end a fit a step earlier or later.


def measured_sweeps() -> dict[str, list[MeasuredRun]]:
    """The runs of one experiment on one server, from the lightest load to the heaviest."""
    found: dict[str, list[MeasuredRun]] = {}
    for run in sorted((run for run in measured_runs() if run.is_sound), key=_size):
        server = f"{run.experiment} {run.weight_dtype} tp{run.tp} ep{run.ep} {run.version}"
        found.setdefault(f"{server} {run.kv_cache_dtype or ''}".strip(), []).append(run)
    return {name: runs for name, runs in sorted(found.items()) if len(runs) >= _FEWEST_POINTS}


def score(sweep: tuple[str, list[MeasuredRun]]) -> SweepScore:
    """It is fitted on the two ends, and on the middle too if that leaves a point to predict."""
    name, runs = sweep
    cases = [_case(run) for run in runs]
    fitted = [cases[0], cases[-1], *[cases[len(cases) // 2]] * (len(cases) > _FEWEST_POINTS)]
    others = [case for case in cases if case not in fitted]
    before, after = (
        round(median(abs(case.errors_pct(factors)[case.main_metric]) for case in others), 1)
        for factors in (DEFAULTS, fit_factors(fitted))
    )
    return SweepScore(
        name=name,
        source=runs[0].source,
        split=runs[0].split,
        points=len(runs),
        before_pct=before,
        after_pct=after,
    )


def main() -> None:
    parser = ArgumentParser(prog="make sweeps", description=__doc__)
    parser.add_argument("--check", action="store_true", help="compare, and write nothing")
    checks = parser.parse_args().check
    path = Path("src/dryserve/calibration/data") / SWEEPS_FILE.name
    if not path.parent.is_dir():
        sys.exit("Run this from the top of dryserve's repository.")
    sweeps = on_all_cores(score, list(measured_sweeps().items()), lambda *_: None)
    now = grouped(sweeps).by_group["all"]
    print(f"{now.sweeps} sweeps: median error {now.before_pct}% before, {now.after_pct}% after")
    if not checks:
        path.write_bytes(msgspec.json.Encoder().encode_lines(sweeps))
        return
    then = sweep_scores().by_group["all"]
    moved = max(abs(now.before_pct - then.before_pct), abs(now.after_pct - then.after_pct))
    if now.sweeps != then.sweeps or round(moved, 1) > _TOLERANCE_POINTS:
        sys.exit(f"{path} says otherwise. Run `make sweeps`.")


def _size(run: MeasuredRun) -> tuple[float, float, float]:
    clients = run.concurrency or run.mean_batch or run.requests or 0
    return clients, run.input_mean or 0, run.output_mean


def _case(run: MeasuredRun) -> Case:
    means = {metric: ms for metric, ms in run.measured().items() if metric in METRICS}
    if run.has("stream_interval"):  # Its first token came in a bunch with later ones.
        del means["ttft"]
    return Case(run.name, load(run.scenario()), means)


if __name__ == "__main__":
    main()
