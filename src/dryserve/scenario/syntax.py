"""YAML or JSON text to plain data, without YAML 1.1's silent guesses."""

import json
import re
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any, ClassVar

import yaml

from dryserve.errors import InputError
from dryserve.limits import MAX_YAML_CHARACTERS
from dryserve.scenario.extent import check_extent, too_deep
from dryserve.textfile import check_letters


class _Loader(yaml.SafeLoader):
    """Leaves ordinary numbers as text, for the schema to convert.

    YAML 1.1 would read version 0.30 as 0.3, 010 as 8, 1:30 as 90 and a forgotten value as null.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def fetch_tag(self) -> None:
        raise yaml.MarkedYAMLError(None, None, "tags (!) are not taken", self.get_mark())

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                problem = "a key is a list or a section (or a template's {{ }} is not filled in)"
                raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
            if key.value in seen:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
            seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null",
    "bool": r"true|false|yes|no|on|off",
    "merge": r"<<",
    "float": r"[-+]?\.inf|[-+]?\.\d+|[-+]?\d+\.|\+\d+(\.\d+)?|-?[1-9]\d*(_\d{3})+",
}.items():
    _Loader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$", re.IGNORECASE | re.ASCII), None
    )


def parse(text: str, place: str, lines_above: int = 0) -> object:
    def without_repeats(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
        result: dict[str, object] = {}
        for key, value in pairs:
            if key in result:
                raise InputError(f"{place}: {key} is set twice.")
            result[key] = value
        return result

    text = text.replace("\N{NO-BREAK SPACE}", " ")  # Comes with text copied from web pages.
    try:
        try:
            # YAML alone would not do: it refuses JSON that is indented with tabs.
            data = json.loads(text, object_pairs_hook=without_repeats, parse_float=str)
            check_extent(data, place)
        except json.JSONDecodeError:
            data = load_yaml(text, place, _Loader)
    except yaml.MarkedYAMLError as error:
        from dryserve.scenario.slips import about_file  # Kept out of start-up.

        mark, problem = error.problem_mark, error.problem
        has_lines = lines_above or "\n" in text
        line = f", line {lines_above + mark.line + 1}" if mark and has_lines else ""
        if mark and text[mark.index : mark.index + 1] == "\t":
            problem = "it has a tab, where YAML takes only spaces"
        cure = about_file(text)
        raise InputError(f"{place}{line}: not valid YAML or JSON: {problem}.{cure}") from None
    except InputError:
        raise
    except RecursionError:
        raise too_deep(place) from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{place}: not valid YAML or JSON: {reason}.") from None
    check_letters(data, place)
    return data


def load_yaml(text: str, place: str, kind: type[yaml.SafeLoader] = yaml.SafeLoader) -> object:
    """As `yaml.safe_load`, within the limits. They come first, since merging copies aliases."""
    characters = 0

    def check_length(length: int) -> None:
        if length > MAX_YAML_CHARACTERS:
            raise InputError(
                f"{place} is too large for YAML, with every alias written out: the limit is "
                f"{MAX_YAML_CHARACTERS:,} characters."
            )

    def inside(node: yaml.Node) -> Iterable[yaml.Node]:
        nonlocal characters
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
            check_length(characters)
            return ()
        return chain.from_iterable(node.value) if isinstance(node, yaml.MappingNode) else node.value

    check_length(len(text))
    loader = kind(text)
    if (root := loader.get_single_node()) is None:
        return None
    check_extent(root, place, inside)
    return loader.construct_document(root)
