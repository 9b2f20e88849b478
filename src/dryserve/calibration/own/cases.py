"""From the runs in a user's files, and what the user adds, to cases that can be replayed."""

from pathlib import Path
from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.observation import Observation
from dryserve.calibration.own.case import METRICS, Case, ModelCase
from dryserve.calibration.own.server_keys import IDENTITY, Question, settle, value_at
from dryserve.catalog.pims import Pim
from dryserve.engine.any_server import start_any_server
from dryserve.errors import InputError
from dryserve.scenario.load import load

_SLOWDOWN = "deployment.slowdown"
_LOADS = {"rate", "concurrency", "stages", "trace"}
_LENGTHS_OF_RUN = {"requests", "duration_s", "stages"}
_USUALLY_UNRECORDED = {
    "deployment.tp": "tp",
    "deployment.weight_dtype": "weight_dtype",
    "deployment.engine.name": "name",
    "deployment.engine.version": "version",
    "deployment.engine.max_num_seqs": "max_num_seqs",
    "deployment.engine.max_num_batched_tokens": "max_num_batched_tokens",
}


class Given(Struct, frozen=True):
    """What the user adds."""

    server: dict[str, Any]  # A scenario as plain data, with no workload.
    workload: dict[str, Any] = {}  # For every run that does not record these keys.
    by_file: dict[Path, dict[str, Any]] = {}  # Dotted keys, which replace any others.
    notes: list[str] = []


class UnansweredError(InputError):
    def __init__(self, questions: list[Question]) -> None:
        super().__init__(" ".join(f"{each.key} is needed: {each.why}." for each in questions))
        self.questions = questions


class Cases(Struct, frozen=True):
    usable: list[Case]
    rejected: dict[str, str]  # Why, by name.
    warnings: list[str]
    assumptions: list[str]


def cases_of(files: dict[Path, list[Observation]], given: Given) -> Cases:
    if isinstance(given.server.get("deployment"), list):
        raise InputError("deployment is a list, and a calibration is of one pool. Give that one.")
    runs = [(path, run) for path, own in files.items() for run in own]
    found = Cases([], _unsound([run for _, run in runs]), [], [])
    settled = settle([run for _, run in runs if run.name not in found.rejected], given.server)
    found.rejected.update(settled.others)
    found.warnings.extend(settled.warnings)
    runs = [(path, run) for path, run in runs if run.name not in found.rejected]
    if not runs:
        return found
    if questions := settled.questions + _about_loads(runs, given):
        raise UnansweredError(questions)

    shared = list(settled.keys.items())
    defaults = _server_defaults(given, shared, [run for _, run in runs])
    for path, run in runs:
        recorded = {key: value for key, value in run.keys.items() if key not in IDENTITY}
        keys = [(k, v) for k, v in recorded.items() if value_at(given.server, k) is None]
        keys += [*shared, ("workload", _workload(run, given.workload))]
        keys += [(_SLOWDOWN, 1.0)]
        try:
            scenario = load(given.server, [*keys, *given.by_file.get(path, {}).items()])
        except InputError as error:
            raise InputError(f"{run.name}: {error}") from None
        kind = Case if run.has_server else ModelCase
        found.usable.append(kind(run.name, scenario, _means_ms(run)))
    found.warnings.extend(
        f"workload.{key} is not used: every run records its own."
        for key in given.workload
        if not any(_fills(key, run) for _, run in runs)
    )
    slowdowns = [value_at(given.server, _SLOWDOWN), *(run.keys.get(_SLOWDOWN) for _, run in runs)]
    if any(slowdown not in (None, 1) for slowdown in slowdowns):
        found.warnings.append(
            f"{_SLOWDOWN} is not used: the factors take its place. Leave it out beside them."
        )
    found.assumptions.extend([*given.notes, *defaults, *_notes([run for _, run in runs])])
    return found


def _means_ms(run: Observation) -> dict[str, float]:
    means = {metric: ms for metric in METRICS if (ms := getattr(run, f"{metric}_ms"))}
    if run.ttft_ms and run.tpot_ms and run.output_tokens:  # vLLM saves no E2E unless it is asked.
        means.setdefault("e2e", run.ttft_ms + run.tpot_ms * (run.output_tokens - 1))
    return means


def _unsound(runs: list[Observation]) -> dict[str, str]:
    faults, first_with = {}, dict[object, str]()
    for run in runs:
        # A tool's summary and its per-request file may differ in the last digits.
        figures = (run.completed, *(f"{ms:.6g}" for ms in _means_ms(run).values()))
        if run.fault:
            faults[run.name] = run.fault
        elif (first := first_with.setdefault(figures, run.name)) != run.name:
            faults[run.name] = f"It is a copy of {first}."
    return faults


def _about_loads(runs: list[tuple[Path, Observation]], given: Given) -> list[Question]:
    """A flag for the load is no answer for several runs, whose loads differ."""
    loadless = sum(bool(_LOADS & set(run.lacks)) for _, run in runs)
    questions = []
    for path, run in runs:
        own = {key.split(".")[1] for key in given.by_file.get(path, {}) if "workload." in key}
        for key in run.lacks:
            is_shared = key not in _LOADS or loadless == 1
            answers = own | given.workload.keys() if is_shared else own
            if not answers & (_LOADS if key in _LOADS else {key}):
                why = f"{run.name} does not record it"
                questions.append(Question(f"workload.{key}", why, str(path)))
    return questions


def _fills(key: str, run: Observation) -> bool:
    if key == "preset":
        return _fills("input_tokens", run) or _fills("output_tokens", run)
    rivals = next((group for group in (_LOADS, _LENGTHS_OF_RUN) if key in group), {key})
    return isinstance(run.workload, dict) and not rivals & run.workload.keys()


def _workload(run: Observation, given: dict[str, Any]) -> object:
    if isinstance(run.workload, list):
        return run.workload
    return run.workload | {key: value for key, value in given.items() if _fills(key, run)}


def _server_defaults(
    given: Given, shared: list[tuple[str, Any]], runs: list[Observation]
) -> list[str]:
    """Raises for a server that cannot be calibrated, before any run is blamed for it."""
    scenario = load(given.server, [*shared, ("workload", {"concurrency": 1})])
    server = start_any_server(scenario)[0]
    if isinstance(server.device, Pim):
        raise InputError(
            f"deployment.device: {server.device.name} is unbuilt, so no run can have been "
            "measured on it."
        )
    known = {*dict(shared), *(key for own in given.by_file.values() for key in own)}
    known |= {key for run in runs for key in run.keys if key not in IDENTITY}
    values = {"tp": server.layout.tp, "weight_dtype": server.model.weight_dtype}
    taken = [
        f"{key.removeprefix('deployment.')} {values.get(name) or getattr(server.settings, name)}"
        for key, name in _USUALLY_UNRECORDED.items()
        if key not in known and value_at(given.server, key) is None
    ]
    note = f"The server had {', '.join(taken)}. No file records these: give any that differ."
    return [note] * bool(taken)


def _notes(runs: list[Observation]) -> list[str]:
    names_by_note: dict[str, list[str]] = {}
    for run in runs:
        for note in run.notes:
            names_by_note.setdefault(note, []).append(run.name)
    return [
        f"{'Every run' if len(names) == len(runs) > 1 else ', '.join(names)}: {note}"
        for note, names in names_by_note.items()
    ]
