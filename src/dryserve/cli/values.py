"""Lists and ranges, as flags give them."""

import json
import re
from collections import Counter
from typing import Any

from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_POINTS
from dryserve.scenario.keys import takes_text
from dryserve.scenario.load import parse_assignment

# Not compiled here, which every command's start-up would pay for.
_NUMBER = r"[-+]?(?:\d{1,99}(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_RANGE = rf"({_NUMBER})\s*\.\.(?!\.)\s*({_NUMBER})"  # 0.1...5 could end at 0.5 or at 5.
_PLAIN = r"-?(0|[1-9]\d{0,17})(\.\d+)?([eE][-+]?\d{1,2})?"
_THOUSANDS = r"\d,0\d\d(?![\d.])"


def by_key(assignments: list[str]) -> dict[str, str]:
    """Of --vary."""
    texts: dict[str, str] = {}
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text):
            raise InputError(
                f"--vary {quoted(assignment)} is not KEY=A,B, as in workload.rate=5,10."
            )
        if key in texts:
            raise InputError(f"--vary names {key} twice. List all its values at once.")
        texts[key] = text
    return texts


def values_of(key: str, text: str) -> list[Any]:
    """YAML values between commas. A range of whole numbers stands for all of them."""
    if re.search(_THOUSANDS, text) and not takes_text(key):
        raise InputError(
            f"{key} is {quoted(text)}: commas part the values, so write 1024 for 1,024."
        )
    if re.search(r"^,|,\s*,", text) and not re.search("['\"]", text):
        raise InputError(f"{key} is {quoted(text)}, in which a value is empty.")
    if re.search("[\udc80-\udcff]", text):
        raise InputError(f"{key} has letters that this locale lacks. Try it with PYTHONUTF8=1.")
    values: list[Any] = []
    is_list = text.startswith("[") and text.endswith("]") and text.count("[") == 1
    listed = parse_assignment(f"{key}={text if is_list else f'[{text}]'}")[1]
    for value in listed if isinstance(listed, list) else [listed]:
        if takes_text(key):
            values.append(str(value) if type(value) is int else value)
        elif isinstance(value, str) and re.fullmatch(_RANGE, value):
            values += _whole_numbers(key, value)
        else:
            values.append(_number(value))
        if len(values) > MAX_POINTS:
            raise InputError(f"{key} has too many values: the limit is {MAX_POINTS:,}.")
    for value, count in Counter(map(repr, values)).most_common(1):
        if count > 1:
            raise InputError(
                f"{key} lists {value} twice. Commas part values, not thousands or decimals."
            )
    return values


def range_of(key: str, text: str) -> tuple[float, float]:
    if not (match := re.fullmatch(_RANGE, text)):
        raise InputError(f"{key} is {quoted(text)}. To be tuned it needs a range, as in 0.0..5.0.")
    low, high = (int(end) if end.lstrip("+-").isdigit() else float(end) for end in match.groups())
    return low, high


def rates_of(key: str, text: str) -> object:
    """A range of them, or a list."""
    if match := re.fullmatch(_RANGE, text.strip()):
        return dict(zip(("min", "max"), map(float, match.groups()), strict=True))
    if ".." in text or not text.strip():
        cure = " Decimals take a point." * ("," in text)
        raise InputError(
            f"{key} is {quoted(text)}. Give a range or a list: 0.01..50 or 1,5,20.{cure}"
        )
    return values_of(key, text)


def _whole_numbers(key: str, text: str) -> range:
    low, high = range_of(key, text)
    if not (isinstance(low, int) and isinstance(high, int) and 0 <= high - low < MAX_POINTS):
        raise InputError(
            f"{key} is {text}. A range that is listed needs whole numbers, the lower first, and "
            f"at most {MAX_POINTS:,} of them. To tune it instead, add --minimise or --maximise."
        )
    return range(low, high + 1)


def _number(value: object) -> object:
    """Scenario syntax leaves numbers as text. Those that could mean nothing else become numbers."""
    is_plain = isinstance(value, str) and re.fullmatch(_PLAIN, value) and not value.endswith(".000")
    return json.loads(str(value)) if is_plain else value
