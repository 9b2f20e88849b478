"""Strategies that damage good data, and good text."""

import copy
import json
import math

import yaml
from hypothesis import strategies as st
from msgspec import inspect

ODD_VALUES = st.sampled_from(
    [
        *(None, True, False, 0, 1, -1, 2, 3, 7, 64, 4096, 2**24, 2**31, 2**63, 10**400),
        *(0.5, -0.0, 1e-3, 5e-324, 1e308, math.inf, -math.inf, math.nan),
        *("", " ", "a", "0", "8k", "0,9", "1e999", "nan", "²", "\0", "\ud800", "x" * 300),
        *(".", "/", "~none", "a.json", "a:b", ":", "[/]", "{}", "`$.a", "re:(", "*"),
        *([], [[]], [None], [0], [1, 1], ["a"], [{}], {}, {"": 1}, {"name": []}, {"0": {}}),
        *(2**62, -(2**64), 1e18, "inf", "1,5", "9" * 5000, "5:0", "[/b]", [10**400]),
        *("0001-01-01 00:00:00+23:59", "9999-12-31 23:59:59", "31.2.2024 25:00", {"mean": 1e308}),
    ]
)
_PIECES = [*" \t\n\r\0:,-#&*!|>%@?'\"[]{}\\09.e\x85\ufeff\u2028“²", "&a ", "*a", "<<: ", "---\n"]
_PIECES += ["? ", "- ", ": ", "null", "9" * 5000, '"\\U99999999"', '"\\ud800"', "%YAML 1.1\n"]


def _places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


@st.composite
def mutated(draw, seeds):
    """One of the seeds, with a few parts dropped, replaced, renamed or taken from any seed."""
    data = copy.deepcopy(draw(st.sampled_from(seeds)))
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(data))):
            break
        node, key = draw(st.sampled_from(places))
        other, other_key = draw(st.sampled_from(list(_places(draw(st.sampled_from(seeds))))))
        how = draw(st.sampled_from(["replace", "replace", "drop", "borrow", "add", "add odd"]))
        value = copy.deepcopy(other[other_key] if how in ("borrow", "add") else draw(ODD_VALUES))
        if how == "drop":
            del node[key]
        else:
            node[str(other_key) if "add" in how and isinstance(node, dict) else key] = value
    return data


@st.composite
def garbled(draw, texts, pieces=_PIECES):
    text = draw(texts)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.sampled_from(range(len(text) + 1)))
        end = start + draw(st.sampled_from([0, 0, 1, 4, 40]))
        text = text[:start] + draw(st.sampled_from(["", *pieces])) + text[end:]
    return text


def damaged_files(seeds, dump=yaml.safe_dump):
    texts = mutated(seeds).map(json.dumps) | garbled(st.sampled_from(list(map(dump, seeds))))
    return texts.map(str.encode)


def edge_values(kind):
    """Those that a type of the schema takes, at its ends and between them."""
    match kind:
        case inspect.UnionType(types=members):
            return st.one_of(*map(edge_values, members))
        case inspect.IntType() | inspect.FloatType():
            above = None if kind.gt is None else math.nextafter(kind.gt, math.inf)
            below = None if kind.lt is None else math.nextafter(kind.lt, -math.inf)
            usual = (1, 2, 8, 1000) if isinstance(kind, inspect.IntType) else (1, 0.5, 1e-9, 100)
            return st.sampled_from([*usual, *{kind.ge, kind.le, above, below} - {None}])
        case inspect.LiteralType(values=values):
            return st.sampled_from(values)
        case inspect.BoolType():
            return st.booleans()
        case inspect.NoneType():
            return st.none()
        case inspect.ListType(item_type=item):
            return st.lists(edge_values(item), min_size=1, max_size=2)
        case inspect.StructType(fields=fields):
            keys = {
                needed: {f.name: edge_values(f.type) for f in fields if f.required == needed}
                for needed in (True, False)
            }
            some = keys[False] if len(fields) < 8 else {}
            return st.fixed_dictionaries(keys[True], optional=some)
    return ODD_VALUES
