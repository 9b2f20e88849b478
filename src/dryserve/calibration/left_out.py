"""Refits with each model left out in turn, and replays that model's runs."""

from functools import partial

from dryserve.calibration.recording import Recording
from dryserve.calibration.replay import Outcome, on_all_cores, replay
from dryserve.calibration.run_fit import as_constants, first_guess, fit_runs
from dryserve.calibration.runs import MeasuredRun
from dryserve.calibration.validation import errors_of
from dryserve.catalog.models import find_model
from dryserve.hardware.gpu.constants import Constants, Kernels
from dryserve.results.schema import ErrorSeen
from dryserve.workload.streams import Progress

Shape = tuple[int, int, int]

# Their settings are known, so an error there is the simulator's own.
_SCORED_SOURCES = ("blis", "inferencex")


def replay_left_out(
    recorded: list[Recording],
    open_runs: list[MeasuredRun],
    table: Constants,
    progress: Progress,
) -> dict[str, list[Outcome]]:
    """By model. `table` is the whole fit's, and serves the models that only open runs have."""
    by_shape: dict[Shape, list[MeasuredRun]] = {}
    for run in [*(recording.measured for recording in recorded), *open_runs]:
        by_shape.setdefault(_shape(run), []).append(run)
    fitted = list(dict.fromkeys(_shape(recording.measured) for recording in recorded))
    others = [[each for each in recorded if _shape(each.measured) != own] for own in fitted]
    refits = on_all_cores(partial(_refit, kernels=table.kernels), others, lambda *_: None)
    tables = dict(zip(fitted, refits, strict=True))
    return {
        min((run.model.partition("/")[2] for run in runs), key=len): replay(
            runs, progress, tables.get(shape, table)
        )
        for shape, runs in by_shape.items()
    }


def left_out_tpot(by_model: dict[str, list[Outcome]]) -> dict[str, ErrorSeen]:
    """On the `fit` runs: for all models together, then for each."""
    scored = {
        name: [o for o in outcomes if o.run.split == "fit" and o.run.source in _SCORED_SOURCES]
        for name, outcomes in sorted(by_model.items())
    }
    scored = {"all": [outcome for own in scored.values() for outcome in own], **scored}
    return {name: errors_of(own)["tpot"] for name, own in scored.items() if own}


def _shape(run: MeasuredRun) -> Shape:
    """Checkpoints of one shape, such as fine-tunes and formats, are one model."""
    model = find_model(run.model)[0]
    return model.layers, model.hidden, model.vocab


def _refit(recorded: list[Recording], kernels: dict[str, Kernels]) -> Constants:
    """From the priors, so that the full fit leaves no trace where the others say nothing."""
    return as_constants(fit_runs(recorded, first_guess(), kernels), kernels)
