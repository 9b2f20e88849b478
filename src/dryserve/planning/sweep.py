"""Runs every mix of some keys' values."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice, permutations, product
from typing import Any, cast

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_POINTS
from dryserve.planning.answers import Row, Sweep
from dryserve.planning.trial import Keys, run_whole
from dryserve.planning.workers import Interrupted, WorkerLostError, start_workers
from dryserve.scenario.load import load, plain, read
from dryserve.scenario.policies import DEFAULT_WEIGHTS
from dryserve.scenario.schema import ScenarioSource
from dryserve.scenario.totals import check_points
from dryserve.workload.streams import Progress

MOST_POINTS = MAX_POINTS


def sweep(
    scenario: ScenarioSource,
    vary: Mapping[str, Iterable[Any]],
    *,
    processes: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """`vary` gives each dotted key its values. After Ctrl-C it returns the rows that finished."""
    base, values = read(scenario), _listed(vary)
    for key in values:
        read(base, [(key, None)])  # A key that does not exist is no fault of one point.
    check_apart(list(values))
    notes = keep_default_scorers(base, values)
    points = [dict(zip(values, mix, strict=True)) for mix in product(*values.values())]
    count = len(points)

    rows: dict[int, Row] = {}
    try:
        with start_workers(processes, ray, progress, [base, values]) as workers:
            for index, row in workers.each(partial(_row, base), points, count):
                rows[index] = Row(values=points[index], **row)
        errors = {row.error for row in rows.values()}
        if count > 1 and len(errors) == 1 and None not in errors:
            raise InputError(*errors)  # So it is not the fault of any value.
        notes += _idle_keys(values, [rows[index] for index in range(count)])
    except WorkerLostError as error:
        lost = [index for index in range(count) if index not in rows]
        rows |= {index: Row(values=points[index], result=None, error=str(error)) for index in lost}
    except KeyboardInterrupt:
        note = f"Interrupted: the sweep has only {len(rows):,} of its {count:,} rows."
        warnings.warn(note, Interrupted, stacklevel=2)
    return Sweep(
        keys=list(values),
        rows=[rows[index] for index in sorted(rows)],
        points=count,
        interrupted=len(rows) < count,
        model=None if "model" in values else str(base.get("model")),
        notes=notes,
    )


def keep_default_scorers(base: dict[str, Any], keys: Iterable[str]) -> list[str]:
    """`scorers` replaces llm-d's own, so to set one weight alone would drop the other scorers."""
    gateway = base.get("gateway", {})
    if not any(key.startswith("gateway.scorers.") for key in keys) or not isinstance(gateway, dict):
        return []
    if gateway.keys() & {"scorers", "epp_config"}:
        return []
    base["gateway"] = gateway | {"scorers": dict(DEFAULT_WEIGHTS)}
    return ["The scenario lists no scorers, so those that do not vary keep llm-d's weights."]


def check_apart(keys: list[str]) -> None:
    for outer, inner in permutations(keys, 2):
        if inner.startswith(f"{outer}."):
            raise InputError(f"{inner} is part of {outer}, so they cannot both vary.")


def _listed(vary: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    if not isinstance(vary, Mapping):
        raise InputError(f"vary is {quoted(vary)}; it must be a dict of keys and their values.")
    if not vary:
        raise InputError("Nothing varies. Give keys and their values, as in workload.rate=5,10,20.")
    listed = {}
    for key, given in vary.items():
        values = plain(given)
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        items = islice(cast(Iterable[Any], values), MAX_POINTS + 1) if is_list else ()
        listed[str(key)] = list(map(plain, items))
        if len(listed[str(key)]) > MAX_POINTS:
            raise InputError(f"{key} has too many values: the limit is {MAX_POINTS:,}.")
        if not listed[str(key)]:
            raise InputError(f"{key} is to vary over {quoted(given)}; give it a list of values.")
        check_points([len(own) for own in listed.values()])
    return listed


def _idle_keys(values: dict[str, list[Any]], rows: list[Row]) -> list[str]:
    """Rows that differ only in one key lie a stride apart."""
    notes, stride = [], len(rows)
    for key, own in values.items():
        stride //= len(own)
        pairs = [(row, rows[at - stride]) for at, row in enumerate(rows) if at // stride % len(own)]
        if any(row.result for row, _ in pairs) and all(a.result == b.result for a, b in pairs):
            notes.append(
                f"{key} changes no result. Another key may override it, or nothing uses it."
            )
    return notes


def _row(base: dict[str, Any], point: Keys) -> dict[str, Any]:
    try:
        done = run_whole(load(base, point.items()))
    except InputError as error:
        return {"result": None, "error": str(error)}
    return {"result": done.result, "targets": done.verdict.targets}
