"""Which server the runs were made on: what the user says, and then what the files record."""

import re
from typing import Any

from msgspec import Struct

from dryserve.calibration.formats.observation import Observation
from dryserve.catalog.any_device import devices, find_device
from dryserve.catalog.models import find_model
from dryserve.errors import InputError, quoted
from dryserve.scenario.files import names_profile

MODEL, DEVICE = "model", "deployment.device"
# Runs that differ in one of these are not of one server.
IDENTITY = (
    MODEL,
    DEVICE,
    "deployment.engine.name",
    "deployment.engine.version",
    "deployment.weight_dtype",
    "deployment.tp",
    "deployment.pp",
    "deployment.ep",
    "deployment.cpu.cores",
)
_VARIANTS = {"laptop", "mobile", "nvl", "max", "ti", "super", "d", "mig"}  # Make another product.
_SPELLINGS = {"sxm4": "sxm", "sxm5": "sxm", "hbm3": "sxm"}  # As in "NVIDIA H100 80GB HBM3".
_SAME_SIZE = 0.1  # A GGUF file may count a tied head twice, or not at all.


class Question(Struct, frozen=True):
    key: str
    why: str
    file: str | None = None  # If it is about one file alone.


class Settled(Struct, frozen=True):
    keys: dict[str, Any]  # Those that the files add.
    others: dict[str, str]  # Runs of another server, by name, and why.
    warnings: list[str]
    questions: list[Question]


def value_at(data: object, key: str) -> Any:
    for part in key.split("."):
        data = data.get(part) if isinstance(data, dict) else None
    return data


def settle(runs: list[Observation], given: dict[str, Any]) -> Settled:
    found = Settled({}, _of_other_sizes(runs, value_at(given, MODEL)), [], [])
    for key in IDENTITY:
        recording = [run for run in runs if key in run.keys and run.name not in found.others]
        values = {run.name: _known_as(key, run.keys[key]) for run in recording}
        if (own := value_at(given, key)) is None:
            _take(key, values, found)
        elif key != MODEL or not all(run.model_params for run in recording):
            _compare(key, own, values, found)
    return found


def _take(key: str, values: dict[str, Any], found: Settled) -> None:
    distinct = list({_plain(value): value for value in values.values()}.values())
    if len(distinct) > 1:
        found.questions.append(Question(key, f"the files have {_listed(distinct)}: choose one"))
    elif distinct and _is_usable(key, distinct[0]):
        found.keys[key] = distinct[0]
    elif distinct:
        why = f"the files call it {quoted(distinct[0])}, which dryserve cannot look up"
        found.questions.append(Question(key, why))
    elif key in (MODEL, DEVICE):
        found.questions.append(Question(key, "no file records it"))


def _compare(key: str, own: object, values: dict[str, Any], found: Settled) -> None:
    """A name that cannot be looked up may be an alias, so it rejects no run."""
    differing = {name: value for name, value in values.items() if _plain(value) != _plain(own)}
    if len(differing) < len(values):
        for name, value in list(differing.items()):
            if _is_usable(key, value):
                found.others[name] = f"Its {key} is {quoted(value)}, not {quoted(own)}."
                del differing[name]
    distinct = list({_plain(value): value for value in differing.values()}.values())
    if distinct and not (key == DEVICE and len(distinct) == 1 and names_profile(str(own))):
        found.warnings.append(
            f"{key} is taken to be {own}, as given, although the files have {_listed(distinct)}."
        )


def _of_other_sizes(runs: list[Observation], model: object) -> dict[str, str]:
    sized = {run.name: run.model_params for run in runs if run.model_params}
    if not sized or not isinstance(model, str):
        return {}
    own = find_model(model)[0].parameters
    nearest = min(sized.values(), key=lambda size: abs(size - own))
    return {
        name: f"Its model has {size / 1e9:.3g} billion parameters, not {own / 1e9:.3g}."
        for name, size in sized.items()
        if size != nearest or abs(size / own - 1) > _SAME_SIZE
    }


def _known_as(key: str, value: Any) -> Any:
    """A driver says "NVIDIA L40S" where the catalogue says "L40S"."""
    if key != DEVICE or not isinstance(value, str):
        return value
    said = _words(value)
    names = [each.name for each in devices() if said & _VARIANTS <= _words(each.name) <= said]
    return names[0] if len(names) == 1 else value


def _is_usable(key: str, value: object) -> bool:
    if key not in (MODEL, DEVICE):
        return True
    try:
        find_model(str(value)) if key == MODEL else find_device(str(value))
    except InputError:
        return False
    return True


def _words(name: str) -> set[str]:
    return {_SPELLINGS.get(word, word) for word in re.findall(r"[a-z0-9]+", name.lower())}


def _plain(value: object) -> str:
    """A model goes by its name with or without its owner's, or by its folder."""
    return str(value).lower().removesuffix("/config.json").rstrip("/").rpartition("/")[2]


def _listed(values: list[Any]) -> str:
    return ", ".join(map(quoted, values))
