"""The errors of the shipped constants on the measured runs."""

from collections.abc import Callable, Iterable, Sequence
from statistics import median, quantiles
from typing import Any

import msgspec
from msgspec import Struct

from dryserve.calibration.replay import Outcome, replay
from dryserve.calibration.runs import ASSUMED_INPUT_TOKENS, LEFT_OUT_FILE, METRICS, MeasuredRun
from dryserve.results.schema import ErrorSeen
from dryserve.workload.streams import Progress

Errors = dict[str, ErrorSeen]  # By metric.

_PROMPT_SCALES = (0.25, 4.0)
_GROUPINGS: dict[str, Callable[[Outcome], str]] = {
    "source": lambda outcome: outcome.run.source,
    "gpu": lambda outcome: outcome.run.device,
    "engine": lambda outcome: outcome.run.engine,
    "kind": lambda outcome: outcome.likeness.kind,
}


class Split(Struct, frozen=True):
    all: Errors
    by: dict[str, dict[str, Errors]]


class PromptLength(Struct, frozen=True):
    """Power on the open runs, if their prompts were `scale` times as long as assumed."""

    scale: float
    error: ErrorSeen
    median_change_pct: float


class Validation(Struct, frozen=True, kw_only=True):
    open: Split
    fit: Split
    blis_evaluation: dict[str, Errors]  # By tool.
    left_out_tpot: dict[str, ErrorSeen]  # By model, as the last fit recorded it.
    assumed_input_tokens: dict[str, int]
    prompt_lengths: list[PromptLength]
    not_counted: dict[str, int]  # How many runs, and why.

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data


def validate(runs: Sequence[MeasuredRun], progress: Progress) -> Validation:
    outcomes = replay([run for run in runs if run.is_sound or run.blis_eval], progress)
    sound = [outcome for outcome in outcomes if outcome.run.is_sound]
    unseen = [outcome for outcome in sound if outcome.run.split == "open"]
    aggregates = sum(run.has("aggregate") for run in runs)
    return Validation(
        open=_split(unseen),
        fit=_split([outcome for outcome in sound if outcome.run.split == "fit"]),
        blis_evaluation=_beside_blis([outcome for outcome in outcomes if outcome.run.blis_eval]),
        left_out_tpot=msgspec.json.decode(LEFT_OUT_FILE.read_bytes(), type=Errors),
        assumed_input_tokens=ASSUMED_INPUT_TOKENS,
        prompt_lengths=_prompt_lengths([each for each in unseen if each.run.watts], progress),
        not_counted={"aggregate": aggregates, "bad": len(runs) - len(sound) - aggregates},
    )


def errors_of(outcomes: Iterable[Outcome], metrics: Sequence[str] = METRICS) -> Errors:
    each = [outcome.errors_pct() for outcome in outcomes]
    found = {metric: [own[metric] for own in each if metric in own] for metric in metrics}
    return {metric: summarised(errors) for metric, errors in found.items() if errors}


def summarised(errors_pct: list[float]) -> ErrorSeen:
    sizes = [abs(error) for error in errors_pct]
    p90 = quantiles(sizes, n=10, method="inclusive")[-1] if len(sizes) > 1 else sizes[0]
    return ErrorSeen(len(sizes), round(median(sizes), 1), round(p90, 1))


def _split(outcomes: list[Outcome]) -> Split:
    return Split(
        errors_of(outcomes),
        {
            grouping: {
                name: errors_of(outcome for outcome in outcomes if key(outcome) == name)
                for name in sorted({key(outcome) for outcome in outcomes})
            }
            for grouping, key in _GROUPINGS.items()
        },
    )


def _beside_blis(outcomes: list[Outcome]) -> dict[str, Errors]:
    if not outcomes:
        return {}
    metrics = ("ttft", "e2e", "ttft_p99")
    theirs = [
        msgspec.structs.replace(
            outcome,
            predicted=outcome.predicted
            | {metric: getattr(outcome.run, f"blis_{metric}_ms") for metric in metrics},
        )
        for outcome in outcomes
    ]
    return {"dryserve": errors_of(outcomes, metrics), "BLIS": errors_of(theirs, metrics)}


def _prompt_lengths(assumed: list[Outcome], progress: Progress) -> list[PromptLength]:
    if not assumed:
        return []
    runs = [outcome.run for outcome in assumed]
    by_scale = {scale: replay(runs, progress, prompt_scale=scale) for scale in _PROMPT_SCALES}
    rows = []
    for scale, outcomes in sorted({**by_scale, 1.0: assumed}.items()):
        changes = [
            100 * (new.predicted["power"] / old.predicted["power"] - 1)
            for new, old in zip(outcomes, assumed, strict=True)
        ]
        rows.append(PromptLength(scale, errors_of(outcomes)["power"], round(median(changes), 1)))
    return rows
