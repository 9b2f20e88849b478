"""A scenario's JSON Schema, for editors. It checks each key alone, and not how they combine."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from dryserve.catalog.names import catalogue_names
from dryserve.catalog.pim_design import Design
from dryserve.catalog.pims import pims
from dryserve.scenario import policies
from dryserve.scenario.descriptions import descriptions
from dryserve.scenario.schema import NotNegative, Scenario, Workload

Schema = dict[str, Any]

# The built-in policies of each kind, and whether a user's Python may stand in.
POLICIES = {
    "Router": (policies.ROUTERS, True),
    "Scorer": (policies.SCORERS, True),
    "Filter": (policies.FILTERS, False),
    "Picker": (policies.PICKERS, False),
    "Index": (policies.INDEXES, False),
    "Admission": (policies.ADMISSIONS, True),
    "Detector": (policies.DETECTORS, False),
    "Ordering": (policies.ORDERINGS, True),
}
_FROM_THE_CATALOGUE = (
    ("Scenario", "model"),
    ("Deployment", "device"),
    ("Search", "devices"),
    ("CpuShare", "instance"),
    ("Prices", "provider"),
)
_NULL = {"type": "null"}
_OWN_CODE = {"type": "string", "pattern": ":"}
_OPTIONAL = ("model", "workload", "device")  # A flag may give these, and some commands need none.


def schema_text() -> str:
    return _a_line_a_key(scenario_schema(), "") + "\n"


def _a_line_a_key(value: object, indent: str) -> str:
    """Indenting all of it would take fifteen times as many."""
    if not isinstance(value, dict) or "anyOf" in value:
        return json.dumps(value)
    inner = indent + "  "
    lines = (f"{inner}{json.dumps(k)}: {_a_line_a_key(v, inner)}" for k, v in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def _without_links(text: str) -> str:
    return re.sub(r"\[([^]]+)\]\(([^)]+)\)", r"\1 (docs/\2)", text)


def scenario_schema(worded: Callable[[str], str] = _without_links) -> Schema:
    """Every key is an `anyOf`. `worded` is given each description as Markdown."""
    given = _special_forms()
    sections = {
        kind.__name__: _section(kind, worded, given)
        for kind in _sections(inspect.type_info(Scenario))
    }
    names = catalogue_names()
    for section, key in _FROM_THE_CATALOGUE:
        form = sections[section]["properties"][key]["anyOf"][0]
        form.get("items", form)["examples"] = names[key.removesuffix("s")]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # The newest that most editors know.
        "title": "A dryserve scenario",
        **sections.pop("Scenario"),
        "$defs": sections | _policies(worded),
    }


def _sections(kind: inspect.Type) -> Iterator[type]:
    match kind:
        case inspect.StructType(cls=section, fields=fields):
            yield section
            for field in fields:
                yield from _sections(field.type)
        case inspect.UnionType(types=members):
            for member in members:
                yield from _sections(member)
        case inspect.ListType(item_type=item):
            yield from _sections(item)


def _section(
    kind: type, worded: Callable[[str], str], given: dict[tuple[str, str], list[Schema]]
) -> Schema:
    texts = descriptions(kind)
    keys: dict[str, Schema] = {}
    required = []
    for field in msgspec.structs.fields(kind):
        forms = given.get((kind.__name__, field.name)) or _forms(field.type)
        key: Schema = {"description": worded(texts[field.name]), "anyOf": forms}
        keys[field.name] = key
        if isinstance(field.default, str | int | float):
            key["default"] = field.default
        if field.required and field.name not in _OPTIONAL:
            required.append(field.name)
        else:
            key["anyOf"] = [*forms, _NULL]  # Null unsets any key.
    described = {"description": worded(texts[""])} if texts[""] else {}
    return described | _closed(keys, required)


def _closed(keys: Schema, required: list[str]) -> Schema:
    section = {"type": "object", "properties": keys, "additionalProperties": False}
    return section | ({"required": required} if required else {})


def _forms(annotation: Any) -> list[Schema]:
    (schema,), _ = msgspec.json.schema_components([annotation])
    forms = [form for form in schema.get("anyOf", [schema]) if form != _NULL]
    for form in (*forms, *(form.get("items", {}) for form in forms)):
        if form.pop("pattern", None):  # That of `Text`, in a syntax that only Python reads.
            form["minLength"] = 1
    return forms


def _or_as_text(form: Schema) -> Schema:
    """Where the structs have no type, a file's numbers stay text in the scenarios of a plan."""
    if form.get("type") not in ("integer", "number"):
        return form
    return form | {"type": [form["type"], "string"], "pattern": r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _special_forms() -> dict[tuple[str, str], list[Schema]]:
    """Of the keys that take more, or less, than their types say."""
    price = {"anyOf": [*map(_or_as_text, _forms(NotNegative)), _NULL]}
    burstiness = _forms(Workload.__annotations__["burstiness"])
    forms: dict[tuple[str, str], list[Schema]] = {
        ("Workload", "burstiness"): [*burstiness, {"const": "inf"}],  # JSON has no such number.
        ("Engine", "version"): [{"type": "string"}, {"type": "number"}],
        ("Prices", "usd_per_gpu_hour"): [{"type": "object", "additionalProperties": price}],
        ("Gateway", "routing"): [_ref("Router")],
        ("Gateway", "scorers"): [_ref("Scorers")],
        ("Gateway", "filters"): [{"type": "array", "items": _ref("Filter")}],
        ("Gateway", "picker"): [_ref("Picker")],
        ("Gateway", "prefix_index"): [_ref("Index")],
        ("Gateway", "admission"): [_ref("Admission")],
        ("Gateway", "saturation"): [_ref("Detector")],
        ("FlowControl", "ordering"): [_ref("Ordering")],
        ("Band", "ordering"): [_ref("Ordering")],
        ("Disaggregation", "prefill_scorers"): [_ref("Scorers")],
        ("Search", "routing"): [{"type": "array", "items": _ref("Router"), "minItems": 1}],
    }
    for part in msgspec.structs.fields(Design):
        listed = pims()[0].design[part.name]
        keys = {
            key.name: {
                "anyOf": [*map(_or_as_text, _forms(key.type)), _NULL],
                "default": listed[key.name],
            }
            for key in msgspec.structs.fields(part.type)
        }
        forms["PimSystem", part.name] = [_closed(keys, [])]
    return forms


def _policies(worded: Callable[[str], str]) -> dict[str, Schema]:
    found: dict[str, Schema] = {}
    weight = _or_as_text(*_forms(policies.Weight))
    for title, (table, takes_code) in POLICIES.items():
        sections = {}
        for name, kind in table.items():
            settings = _section(kind, worded, {})["properties"]
            for setting in settings.values():
                setting["anyOf"] = [*map(_or_as_text, setting["anyOf"])]
            if table is policies.SCORERS:
                settings["weight"] = {"anyOf": [weight, _NULL], "default": 1}
            sections[name] = _closed({"name": {"const": name}} | settings, ["name"])
        own = {"type": "object", "properties": {"name": _OWN_CODE}, "required": ["name"]}
        forms = [{"enum": list(table)}, *sections.values(), *[_OWN_CODE, own] * takes_code]
        found[title] = {"anyOf": forms}
        if table is policies.SCORERS:
            found["Scorers"] = _scorers(sections, weight)
    return found


def _scorers(sections: dict[str, Schema], weight: Schema) -> Schema:
    """A key names a scorer, unless its section has a `name` of its own."""
    named = {"type": "object", "allOf": [_ref("Scorer")]}
    return {
        "type": "object",
        "properties": {
            name: {"anyOf": [weight, _closed(section["properties"], []), named, _NULL]}
            for name, section in sections.items()
        },
        "patternProperties": {":": {"anyOf": [weight, {"type": "object"}, _NULL]}},
        "additionalProperties": named,
    }
