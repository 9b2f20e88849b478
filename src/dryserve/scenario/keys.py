"""Checks a scenario's keys against the schema, and explains a value that does not fit."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import inspect

from dryserve.errors import InputError, about_quotes, did_you_mean, quoted
from dryserve.scenario.schema import Scenario
from dryserve.textfile import check_letters

_HOW_TO_GIVE = {
    "model": " Give a name from `dryserve list models`, a Hugging Face id or a config.json.",
    "workload": " Give it a load: rate, concurrency, stages or trace.",
    "deployment.device": " Give one from `dryserve list devices`.",
}
_VLLM_NAMES = {
    "tensor_parallel_size": "tp",
    "data_parallel_size": "dp",
    "quantization": "weight_dtype",
    "request_rate": "rate",
    "speculative_config": "speculative",
    "num_speculative_tokens": "tokens",
    "kv_offloading_size": "kv_offload",
    "enable_lora": "max_loras",
    "kv_role": "role",
}
# Paths, which the system does not hold to Unicode.
_ANY_BYTES = (
    *("model", "workload.trace", "gateway.epp_config", "search.devices"),
    *(f"deployment.{key}" for key in ("device", "calibration", "host.profile")),
    "deployment.engine.speculative.model",
)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")


def checked_keys(data: object, place: str = "") -> object:
    """A copy without the keys that are set to null. Refuses a key that the schema lacks."""
    schema_key = _schema_key(place)
    kinds = _kinds(schema_key)
    if isinstance(data, str) and schema_key not in _ANY_BYTES and inspect.AnyType not in kinds:
        check_letters(data, place)
    if inspect.AnyType in kinds or inspect.DictType in kinds:
        return data  # A policy, whose keys depend on its name.
    if isinstance(data, list):
        return [checked_keys(item, f"{place}.{index}") for index, item in enumerate(data)]
    if isinstance(data, dict) and inspect.StructType in kinds:
        keys = {name: f"{place}.{name}".removeprefix(".") for name in data}
        for name, key in keys.items():
            if not str(name).isidentifier() or _schema_key(key) not in _types():
                raise InputError(f"{key} is not a key.{_hint(str(name), schema_key)}")
        return {name: checked_keys(v, keys[name]) for name, v in data.items() if v is not None}
    if inspect.IntType in kinds and isinstance(data, str) and _MAYBE_THOUSANDS.fullmatch(data):
        raise InputError(f"{place} is {data}: write {data[:-4]} or {data.replace('.', '')}.")
    return data


def takes_text(key: str) -> bool:
    """Whether a number given for it, such as a version, is meant as text."""
    schema_key = _schema_key(key.replace("[", ".").replace("]", ""))
    return schema_key in _types() and inspect.StrType in _kinds(schema_key)


def explain(error: str, data: Any) -> str:
    """From msgspec's message, one that names the key and what it takes."""
    problem, _, location = error.rpartition(" - at `$") if " - at `$" in error else (error, "", "")
    parts = re.findall(r"\w+", location)
    if "missing required field" in problem:
        key = ".".join([*parts, problem.partition("`")[2].removesuffix("`")])
        return f"{key} is missing.{_HOW_TO_GIVE.get(_schema_key(key), '')}"

    for part in parts:
        data = data[int(part) if part.isdigit() else part]
    place = ".".join(parts)
    expected = _types()[_schema_key(place)]
    if parts[-1].isdigit():
        expected = _item_type(expected)
    message = _must_be(place, data, expected)
    if parts[-1] == "rate" and data in ("inf", float("inf")):
        message += " To send all at once, set concurrency to the number of requests."
    return message


def checked_value(value: object, annotation: Any, place: str) -> Any:
    """For a value outside the schema proper: a policy's setting, or one of llm-d's."""
    try:
        return msgspec.convert(value, annotation, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        raise InputError(_must_be(place, value, inspect.type_info(annotation))) from None


def _must_be(place: str, value: object, kind: inspect.Type) -> str:
    shown = "empty" if value == "" else quoted(value)
    return f"{place} is {shown}; it must be {_describe(kind)}.{_cure(place, value, kind)}"


def _cure(place: str, value: object, kind: inspect.Type) -> str:
    from dryserve.scenario import slips  # Kept out of start-up.

    kinds = {type(leaf) for leaf in _leaves(kind)}
    if not isinstance(value, str):
        is_word = isinstance(value, int | float) and inspect.StrType in kinds
        return " To give it as text, put it in quotes." * is_word
    if inspect.StructType in kinds and (cure := slips.about_section(value)):
        return cure
    if kinds & {inspect.IntType, inspect.FloatType}:
        return slips.about_number(value, _schema_key(place).rpartition(".")[2])
    return about_quotes(value)


def _hint(name: str, section: str) -> str:
    if ":" in name:
        return " YAML needs a space after a colon."
    if name.isdigit():
        return " Within { } a comma parts keys, so write 0.9 for 0,9 and 1000 for 1,000."
    name = name.lower().lstrip("-").replace("-", "_").replace(" ", "_")
    name = _VLLM_NAMES.get(name, name)
    siblings = [k.rpartition(".")[2] for k in _types() if k and k.rpartition(".")[0] == section]
    elsewhere = [key for key in _types() if f".{key}".endswith(f".{name}")]
    if elsewhere and f"{name}s" not in siblings:
        nearest = max(
            elsewhere,
            key=lambda key: (
                key.startswith(section),
                not key.startswith("search"),
                -key.count("."),
            ),
        )
        return f" Did you mean {nearest}?"
    return did_you_mean(name, siblings) or f" The keys there are {', '.join(siblings)}."


@cache
def _kinds(schema_key: str) -> set[type[inspect.Type]]:
    return {type(leaf) for leaf in _leaves(_types()[schema_key])}


@lru_cache(maxsize=1024)
def _schema_key(place: str) -> str:
    return ".".join(part for part in place.split(".") if not part.isdigit())


@cache
def _types() -> dict[str, inspect.Type]:
    root = inspect.type_info(Scenario)
    return {"": root, **dict(_keys(root, ""))}


def _leaves(kind: inspect.Type) -> Iterator[inspect.Type]:
    if isinstance(kind, inspect.UnionType):
        for member in kind.types:
            yield from _leaves(member)
    elif isinstance(kind, inspect.ListType):
        yield from _leaves(kind.item_type)
    else:
        yield kind


def _item_type(kind: inspect.Type) -> inspect.Type:
    """Of a key that takes a list, perhaps beside other forms."""
    members = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return next((m.item_type for m in members if isinstance(m, inspect.ListType)), kind)


def _keys(kind: inspect.Type, prefix: str) -> Iterator[tuple[str, inspect.Type]]:
    """Every dotted key below a type, with its own type."""
    for leaf in _leaves(kind):
        if isinstance(leaf, inspect.StructType):
            for field in leaf.fields:
                yield prefix + field.name, field.type
                yield from _keys(field.type, f"{prefix}{field.name}.")


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=members):
            return ", or ".join(_describe(m) for m in members if m != inspect.NoneType())
        case inspect.IntType() | inspect.FloatType():
            limits = {"above": kind.gt, "at least": kind.ge, "below": kind.lt, "at most": kind.le}
            bounds = " and ".join(f"{word} {n:,}" for word, n in limits.items() if n is not None)
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return f"{noun}, {bounds}" if bounds else noun
        case inspect.LiteralType(values=values):
            return " or ".join(map(str, values))
        case inspect.BoolType():
            return "true or false"
        case inspect.ListType(item_type=inspect.StructType(), min_length=fewest):
            return "a list of one or more sections" if fewest else "a list of sections"
        case inspect.VarTupleType():
            return "a list of texts"
        case inspect.ListType(min_length=fewest):
            return "a list of one or more values, such as [a, b]" if fewest else "a list"
        case inspect.DictType():
            return "a section of names and values"
        case inspect.StructType(fields=fields):
            return f"a section with keys such as {', '.join(f.name for f in fields[:4])}"
        case _:
            return "text"
