"""What users' programs and files rely on, a line each. As a program, it pins what is new."""

import inspect
import re
from pathlib import Path
from unittest.mock import AsyncMock

from live.serve.servers import serving
from msgspec import inspect as types

import dryserve
from dryserve.calibration.blink.plausibility import Plausibility
from dryserve.calibration.cent.headlines import Headlines
from dryserve.calibration.own.calibrate import Report
from dryserve.calibration.sweep_scores import SweepScores
from dryserve.calibration.validation import Validation
from dryserve.cli.main import parsers
from dryserve.live.measure.measure import measure
from dryserve.live.serve.api import Api
from dryserve.planning import answers
from dryserve.report.catalog import device_rows, model_rows
from dryserve.report.json_schema import scenario_schema
from dryserve.results.cpu_trust import CpuAccuracy
from dryserve.scenario.profile import Profile

RELEASED = Path(__file__).with_name("surface.txt")
# Each is listed once, under this name. Where it is nested, only the name is.
ANSWERS = {
    dryserve.Result: "result",
    answers.Capacity: "capacity",
    answers.Plan: "plan",
    answers.Candidate: "candidate",
    answers.Sweep: "sweep",
    answers.Tuning: "tuning",
    Report: "calibrate",
    Profile: "probe",
    Validation: "validate",
    SweepScores: "validate.calibrate",
    CpuAccuracy: "validate.cpu",
    Headlines: "validate.cent",
    Plausibility: "validate.blink",
}


def python():
    for name in dryserve.__all__:
        thing = getattr(dryserve, name)
        yield f"dryserve.{name}"
        if inspect.isfunction(thing):
            arguments = inspect.signature(thing).parameters.values()
            needed = ", ".join(a.name for a in arguments if a.default is a.empty)
            yield f"dryserve.{name} needs only {needed}"
            for index, argument in enumerate(arguments):
                yield f"dryserve.{name} takes {argument.name}="
                if argument.kind is argument.POSITIONAL_OR_KEYWORD:
                    yield f"dryserve.{name} takes {argument.name} at {index}"
    for kind in (dryserve.Query, dryserve.Endpoint):
        # From the source: a compiled class lists its fields, and an interpreted one does not.
        source = Path(dryserve.__file__).with_name("cluster") / "policies" / "view.py"
        body = re.search(rf"^class {kind.__name__}\b.*?(?=^\S|\Z)", source.read_text(), re.M | re.S)
        names = re.findall(r"(?:self\.|def )([a-z]\w*)", body[0])
        yield from (f"dryserve.{kind.__name__}.{name}" for name in names)


def flags():
    parser, commands = parsers()
    for command in (parser, *commands.values()):
        for flag in command._actions:
            for name in flag.option_strings or [flag.dest.upper()]:
                yield f"{command.prog} {name}"
                yield from (f"{command.prog} {name} {choice}" for choice in flag.choices or ())


def routes():
    with_any_handlers = AsyncMock(_options=AsyncMock(max_body_bytes=1))
    for route in Api.application(with_any_handlers).router.routes():
        yield f"{route.method} {route.resource.canonical}"


def scenario():
    root = scenario_schema()

    def below(node, place):
        if "$ref" in node:
            node = root["$defs"][node["$ref"].rpartition("/")[2]]
        for value in node.get("enum", ()):
            yield f"{place}: {value}"
        for form in [*node.get("anyOf", ()), *filter(None, [node.get("items")])]:
            yield from below(form, place)
        for name, key in node.get("properties", {}).items():
            yield f"{place}.{name}"
            yield from below(key, f"{place}.{name}")

    return below(root, "scenario")


def keys():
    for kind, name in ANSWERS.items():
        yield from declared_keys(types.type_info(kind), name, is_nested=False)
    for name, rows in (("models", model_rows()), ("devices", device_rows())):
        yield from (f"list {name}[].{key}" for row in rows for key in row)
    with serving() as server:
        load = {"concurrency": 1, "requests": 2, "input_tokens": 8, "output_tokens": 2}
        measured = measure(server.url, {"workload": load}).to_dict()
    yield from (f"measure.{key}" for key in measured)
    yield from (f"measure.measured.{key}" for key in measured["measured"])


def declared_keys(kind, place, is_nested=True):
    match kind:
        case types.StructType(cls=struct) if is_nested and struct in ANSWERS:
            yield f"{place} is a {ANSWERS[struct]}"
        case types.StructType() | types.DataclassType():
            for field in kind.fields:
                yield f"{place}.{field.encode_name}"
                yield from declared_keys(field.type, f"{place}.{field.encode_name}")
        case types.UnionType():
            for member in kind.types:
                yield from declared_keys(member, place)
        case types.CollectionType():
            yield from declared_keys(kind.item_type, f"{place}[]")
        case types.DictType():
            yield from declared_keys(kind.value_type, f"{place}.*")


PARTS = {part.__name__: part for part in (python, flags, routes, scenario, keys)}


def released(part):
    lines = (line.partition(" ") for line in RELEASED.read_text().splitlines())
    return {text for name, _, text in lines if name == part}


if __name__ == "__main__":
    lines = [
        f"{name} {t}\n" for name, part in PARTS.items() for t in sorted({*released(name), *part()})
    ]
    RELEASED.write_text("".join(lines))
