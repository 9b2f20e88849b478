"""Tells shtab what each flag takes. The parsers leave that to the scenario's schema."""

from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

import shtab

from dryserve.report.json_schema import Schema, scenario_schema


def completion_script(
    parser: ArgumentParser, commands: Iterable[ArgumentParser], shell: str
) -> str:
    schema = scenario_schema()
    for command in commands:
        for flag in command._actions:
            if flag.type is Path or flag.metavar in ("FILE", "RESULT", "NAME_OR_PATH"):
                flag.complete = shtab.FILE  # type: ignore[attr-defined]
            elif flag.metavar in ("NAME", "A,B"):
                key = f"search.{flag.dest}" if flag.metavar == "A,B" else flag.dest
                flag.choices = _names(schema, key.split("."), schema["$defs"]) or flag.choices
    return shtab.complete(parser, shell)


def _names(node: Schema, key: list[str], defs: Schema) -> list[str]:
    """Those that the schema lists or suggests for a key below the node."""
    if "$ref" in node:
        return _names(defs[node["$ref"].rpartition("/")[2]], key, defs)
    if forms := node.get("anyOf"):  # The first is the plain one, as a name is beside a section.
        return next(filter(None, (_names(form, key, defs) for form in forms)), [])
    if "items" in node:
        return _names(node["items"], key, defs)
    if key:
        return _names(node.get("properties", {}).get(key[0], {}), key[1:], defs) if node else []
    return list(node.get("enum") or node.get("examples", ()))
