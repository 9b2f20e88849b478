"""The scenario reference, from the JSON Schema. As a program, it updates both under docs/."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dryserve.report.json_schema import POLICIES, Schema, scenario_schema, schema_text

MARK = "<!-- The rest is generated: see development.md. -->\n"
_FEWEST_KEYS_OF_A_TABLE = 5  # Smaller sections are rows of their parent's.
_HEAD = ("| Key | Takes | Default | Meaning |", "|---|---|---|---|")
_NOUNS = {"string": "text", "boolean": "true or false", "object": "section"}
_LOWER = {"[": "minimum", "(": "exclusiveMinimum"}
_UPPER = {"]": "maximum", ")": "exclusiveMaximum"}


def updated(page: str) -> str:
    """With all that follows its mark written anew."""
    return page[: page.index(MARK)] + MARK + "\n".join(_Reference().lines()) + "\n"


class _Reference:
    def __init__(self) -> None:
        self.root = scenario_schema(worded=str)
        self.defs: dict[str, Schema] = self.root["$defs"]
        keys = [
            k for s in (self.root, *self.defs.values()) for k in s.get("properties", {}).values()
        ]
        self.uses = Counter(name for key in keys for name in self._sections_in(key))
        self.places: dict[str, str] = {}  # The first key that takes each section, by depth.
        pending = [("", self.root)]
        for prefix, section in pending:
            for name, key in section["properties"].items():
                for child in self._sections_in(key) - self.places.keys():
                    self.places[child] = prefix + name
                    pending.append((f"{prefix}{name}.", self.defs[child]))

    def lines(self) -> Iterator[str]:
        yield from ("", "## Top-level keys", "", *_HEAD, *self._rows(self.root, ""))
        tops = list(self.root["properties"])
        tables = [(place, name) for name, place in self.places.items() if self._has_table(name)]
        for place, name in sorted(tables, key=lambda t: (tops.index(t[0].split(".")[0]), t[0])):
            section = self.defs[name]
            yield from ("", f"{'###' if '.' in place else '##'} `{place}`", "")
            yield from (section["description"], "") if "description" in section else ()
            yield from (*_HEAD, *self._rows(section, ""))

        yield from ("", "## Settings of policies", "", "| Policy " + _HEAD[0], "|---" + _HEAD[1])
        forms = (form for title in POLICIES for form in self.defs[title]["anyOf"])
        sections = {
            f["properties"]["name"]["const"]: f for f in forms if "additionalProperties" in f
        }
        for name, section in sections.items():
            for index, row in enumerate(self._rows(section, "")):
                yield f"| {'' if index else f'`{name}` '}{row}"

    def _sections_in(self, key: Schema) -> set[str]:
        names = {_name(form.get("items", form)) for form in key["anyOf"]}
        return names - {"", "Scorers", *POLICIES}

    def _has_table(self, name: str) -> bool:
        is_large = len(self.defs[name]["properties"]) >= _FEWEST_KEYS_OF_A_TABLE
        return is_large or self.uses[name] > 1 or "." not in self.places[name]

    def _rows(self, section: Schema, prefix: str) -> Iterator[str]:
        for name, key in section["properties"].items():
            if "description" not in key:  # A policy's `name` and `weight`.
                continue
            meaning, _, default = key["description"].partition(" Default: ")
            if name in section.get("required", ()):
                default = "required"
            elif "default" in key:
                default = _value(key["default"])
            elif parts := key["anyOf"][0].get("properties"):
                default = ", ".join(f"`{k}` {_value(part['default'])}" for k, part in parts.items())
            forms = [form for form in key["anyOf"] if form.get("type") != "null"]
            forms.sort(key=lambda form: "items" in form)
            takes = "; or ".join(self._takes(form) for form in forms if "const" not in form)
            cells = (f"`{prefix}{name}`", takes, default.rstrip("."), meaning.rstrip("."))
            yield f"| {' | '.join(cells)} |".replace("|  |", "| |")
            for child in self._sections_in(key):
                if not self._has_table(child):
                    yield from self._rows(self.defs[child], f"{prefix}{name}.")

    def _takes(self, form: Schema) -> str:
        if (name := _name(form)) in POLICIES:
            table, takes_code = POLICIES[name]
            return ", ".join([*map(_value, table), *["[your own](policies.md)"] * takes_code])
        if name:
            if name not in self.places or not self._has_table(name):
                return "section"
            return f"[section](#{self.places[name].replace('.', '')})"
        if "enum" in form:
            return ", ".join(map(_value, form["enum"]))
        kind = form["type"] if isinstance(form["type"], str) else form["type"][0]
        if kind == "array":
            return f"list of {self._takes(form['items'])}"
        return _NOUNS.get(kind, kind) + _range(form)


def _name(form: Schema) -> str:
    return str(form.get("$ref", "")).rpartition("/")[2]


def _range(form: Schema) -> str:
    """As an interval, with a round bracket at an end that is left out."""
    low = next((b + _bound(form[k]) for b, k in _LOWER.items() if k in form), None)
    high = next((_bound(form[k]) + b for b, k in _UPPER.items() if k in form), "∞)")
    return f" {low}, {high}" if low else ""


def _bound(number: float) -> str:
    for base in (10, 2):
        if abs(number) > 5000 and base ** (power := round(math.log(abs(number), base))) == abs(
            number
        ):
            return f"{'-' * (number < 0)}{base}^{power}"
    return str(number)


def _value(value: object) -> str:
    if isinstance(value, str):
        return f"`{value}`"
    return json.dumps(value) if isinstance(value, bool) else f"{value:,.12g}"


if __name__ == "__main__":
    page = Path("docs/scenario.md")
    page.write_text(updated(page.read_text(encoding="utf-8")), encoding="utf-8")
    Path("docs/scenario.schema.json").write_text(schema_text(), encoding="utf-8")
