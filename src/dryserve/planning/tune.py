"""Tunes numeric keys for a metric under the SLO, with Optuna's TPE."""

import math
import statistics
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import optuna
from msgspec.structs import replace

from dryserve.errors import InputError, quoted
from dryserve.planning.answers import Score, Tuning
from dryserve.planning.given_values import given_values
from dryserve.planning.metrics import metric_of
from dryserve.planning.sweep import check_apart, keep_default_scorers
from dryserve.planning.trial import Draw, Keys, judged, run_whole
from dryserve.planning.workers import Interrupted, Workers, start_workers
from dryserve.scenario.keys import checked_value
from dryserve.scenario.load import as_written, load, plain, read
from dryserve.scenario.schema import Count, ScenarioSource
from dryserve.scenario.totals import check_trials
from dryserve.workload.streams import Progress

_TUNING_SEEDS = range(3)
_HELD_OUT_SEEDS = range(20_000, 20_008)
_STUDENT_T = 2.365  # Two-sided, 95%, for those eight.
_TRIALS_AT_ONCE = 4  # Fixed, so that the answer does not depend on the number of cores.
_LOG_SCALE_FROM = 100  # A range's high end over its low one.
_MISSES = 1000.0  # Above the asinh of any float, so a trial that misses ranks below all that hold.

Outcome = tuple[float | None, str | None, float]  # The metric, why it fails, and its strain.


def tune(
    scenario: ScenarioSource,
    ranges: Mapping[str, tuple[float, float]],
    *,
    minimise: str | None = None,
    maximise: str | None = None,
    trials: int = 40,
    processes: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Tuning:
    """The metric is a dotted key of a result. A range of two ints is of whole numbers."""
    if (minimise is None) == (maximise is None):
        raise InputError("Give one metric, to minimise or to maximise, such as ttft_ms.p99.")
    base, spans = read(scenario), _checked(ranges)
    check_apart(list(spans))
    notes = keep_default_scorers(base, spans)
    if "seed" in spans:
        raise InputError("seed cannot be tuned: the gain is judged on seeds of its own.")
    lowest = load(base, [(key, low) for key, (low, _) in spans.items()])
    load(base, [(key, high) for key, (_, high) in spans.items()])
    tuning = Tuning(
        metric=str(maximise if minimise is None else minimise),
        maximise=minimise is None,
        ranges=spans,
        trials=[],
        tuning_seeds=[lowest.seed + offset for offset in _TUNING_SEEDS],
        held_out_seeds=[lowest.seed + offset for offset in _HELD_OUT_SEEDS],
        model=lowest.model,
        notes=notes,
    )
    count = checked_value(plain(trials), Count, "trials")
    check_trials(count)
    with suppress(KeyboardInterrupt), start_workers(processes, ray, progress, base) as workers:
        return _on_held_out_seeds(tuning, _search(tuning, count, base, workers), base, workers)
    warnings.warn(f"Interrupted after {len(tuning.trials):,} trials.", Interrupted, stacklevel=2)
    return replace(tuning, interrupted=True)


def _checked(ranges: Mapping[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
    if not isinstance(ranges, Mapping) or not ranges:
        raise InputError("Nothing varies. Give keys and their ranges.")
    spans = {}
    for key, span in ranges.items():
        match plain(span):
            case [int() | float() as low, int() | float() as high] if (
                -math.inf < low < high < math.inf
            ):
                spans[str(key)] = (low, high)
            case _:
                raise InputError(
                    f"{key} has the range {quoted(span)}; give a low and a higher number."
                )
    return spans


def _search(tuning: Tuning, count: int, base: dict[str, Any], workers: Workers) -> Keys | None:
    """Adds to `tuning.trials`, and gives the values of the best that holds."""
    with _quiet_optuna():
        sampler = optuna.samplers.TPESampler(seed=tuning.tuning_seeds[0] % 2**32)
        study = optuna.create_study(sampler=sampler)
        given = given_values(base, tuning.ranges)  # Often the one to beat.
        study.enqueue_trial(given)
        while left := count - len(tuning.trials):
            asked = [study.ask() for _ in range(min(left, _TRIALS_AT_ONCE))]
            points = [
                {k: _suggest(t, k, *span) for k, span in tuning.ranges.items()} for t in asked
            ]
            if not tuning.trials:
                points[0] |= given  # Not rounded.
            scored = _scores(tuning, points, tuning.tuning_seeds, base, workers)
            for trial, (score, loss) in zip(asked, scored, strict=True):
                tuning.trials.append(score)
                study.tell(trial, loss)
    if all(score.mean is None for score in tuning.trials):
        raise InputError(f"No trial gave a {tuning.metric}: {tuning.trials[-1].why_not}.")
    return tuning.trials[study.best_trial.number].values if study.best_value < _MISSES else None


def _suggest(trial: optuna.Trial, key: str, low: float, high: float) -> float:
    log = low > 0 and high >= low * _LOG_SCALE_FROM
    if isinstance(low, int) and isinstance(high, int):
        return trial.suggest_int(key, low, high, log=log)
    return min(high, max(low, float(f"{trial.suggest_float(key, low, high, log=log):.4g}")))


def _scores(
    tuning: Tuning, points: list[Keys], seeds: list[int], base: dict[str, Any], workers: Workers
) -> list[tuple[Score, float]]:
    """Each with the loss that the optimiser is told."""
    jobs = [point | {"seed": seed} for point in points for seed in seeds]
    outcomes = iter(workers.map(partial(_outcome, base, tuning.metric), jobs))
    scored = []
    for point in points:
        values, reasons, strains = zip(*(next(outcomes) for _ in seeds), strict=True)
        mean = None if None in values else statistics.fmean(values)
        why_not = next(filter(None, reasons), None)
        loss = _MISSES + math.asinh(min(max(strains), 1e300))
        if mean is not None and why_not is None:
            loss = math.asinh(-mean if tuning.maximise else mean)
        scored.append((Score(values=point, mean=mean, by_seed=list(values), why_not=why_not), loss))
    return scored


def _outcome(base: dict[str, Any], metric: str, keys: Keys) -> Outcome:
    try:
        scenario = load(base, keys.items())
        done = run_whole(scenario)
    except InputError as error:
        return None, str(error).rstrip("."), math.inf
    value, trial = metric_of(done.result, metric), judged(done, scenario, Draw())
    return value, trial.why_not or (f"{metric} is null" if value is None else None), trial.strain


def _on_held_out_seeds(
    tuning: Tuning, values: Keys | None, base: dict[str, Any], workers: Workers
) -> Tuning:
    """Both get the same traffic, so the interval is that of their differences."""
    if values is None:
        return tuning
    (given, _), (tuned, _) = _scores(tuning, [{}, values], tuning.held_out_seeds, base, workers)
    scenario = load(base, [*values.items(), ("seed", tuning.held_out_seeds[0])])
    result = run_whole(scenario).result
    tuning = replace(
        tuning, baseline=given, tuned=tuned, scenario=as_written(scenario), result=result
    )
    if given.mean is None or tuned.mean is None:
        return tuning
    sign = 1 if tuning.maximise else -1
    pairs = zip(given.by_seed, tuned.by_seed, strict=True)
    gains = [((after or 0.0) - (before or 0.0)) * sign for before, after in pairs]
    gain = statistics.fmean(gains) + 0.0  # Not minus zero.
    margin = _STUDENT_T * statistics.stdev(gains) / math.sqrt(len(gains))
    low, high = gain - margin, gain + margin
    tuning = replace(tuning, tuned_is="better" if low > 0 else "worse" if high < 0 else "unclear")
    if not (unit := abs(given.mean)):
        return tuning
    return replace(tuning, gain=gain / unit, gain_interval=(low / unit, high / unit))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)
