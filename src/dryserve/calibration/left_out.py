"""Refits with each model left out in turn, and replays that model's runs."""

from functools import partial

from dryserve.calibration.recording import Recording
from dryserve.calibration.replay import Outcome, on_all_cores, replay
from dryserve.calibration.run_fit import as_constants, first_guess, fit_runs
from dryserve.calibration.validation import errors_of
from dryserve.hardware.gpu.constants import Constants, Kernels
from dryserve.results.schema import ErrorSeen
from dryserve.workload.streams import Progress

# Their settings are known, so an error there is the simulator's own.
_SCORED_SOURCES = ("blis", "inferencex")


def replay_left_out(
    recorded: list[Recording], kernels: dict[str, Kernels], progress: Progress
) -> dict[str, list[Outcome]]:
    """By model. Checkpoints of one shape, such as fine-tunes and formats, are one model."""
    shapes: dict[object, list[Recording]] = {}
    for recording in recorded:
        model = recording.server.model
        shapes.setdefault((model.layers, model.hidden, model.vocab), []).append(recording)
    groups = list(shapes.values())
    others = [[each for other in groups if other is not own for each in other] for own in groups]
    tables = on_all_cores(partial(_refit, kernels=kernels), others, lambda *_: None)
    return {
        min((each.measured.model.partition("/")[2] for each in own), key=len): replay(
            [each.measured for each in own], progress, table
        )
        for own, table in zip(groups, tables, strict=True)
    }


def left_out_tpot(by_model: dict[str, list[Outcome]]) -> dict[str, ErrorSeen]:
    """For all models together, then for each."""
    scored = {
        name: [outcome for outcome in outcomes if outcome.run.source in _SCORED_SOURCES]
        for name, outcomes in sorted(by_model.items())
    }
    scored = {"all": [outcome for own in scored.values() for outcome in own], **scored}
    return {name: errors_of(own)["tpot"] for name, own in scored.items() if own}


def _refit(recorded: list[Recording], kernels: dict[str, Kernels]) -> Constants:
    """From the priors, so that the full fit leaves no trace where the others say nothing."""
    return as_constants(fit_runs(recorded, first_guess(), kernels), kernels)
