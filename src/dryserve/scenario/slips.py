"""Says how to mend a value that is written as people write it. None of these is guessed at."""

import re

from dryserve.errors import about_quotes

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})"
_POWERS = {"k": 1, "m": 2, "g": 3, "t": 4}
_SECONDS = {"us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_SECONDS |= {"d": 86_400, "day": 86_400, "hr": 3600, "hour": 3600, "minute": 60, "second": 1}
_SECONDS |= {f"{word}s": _SECONDS[word] for word in ("day", "hr", "hour", "minute", "second")}
_SECONDS |= {"mins": 60, "secs": 1}
# By the end of a key's name.
_UNITS = {"gib": "GiB", "gb_per_s": "GB/s", "gbit_per_s": "Gb/s", "rate": "requests a second"}


def about_number(text: str, key: str) -> str:
    """A sentence with a leading space, or nothing. `key` takes a number, and may name its unit."""
    text = text.strip()
    digits = re.sub(r"\D", "", text)
    if match := re.fullmatch(r"([1-9]\d{0,2}),(\d{3})", text):
        return f" Write {digits} with no comma, or {match[1]}.{match[2]} if it marks decimals."
    if re.fullmatch(r"-?\d{1,15},\d{1,15}", text):
        return f" Decimals take a point: write {text.replace(',', '.')}."
    if re.fullmatch(r"[1-9]\d{0,2}([,.'\N{RIGHT SINGLE QUOTATION MARK}\s]\d{3}){1,5}", text):
        return f" Thousands take no separator: write {digits}."
    if re.fullmatch(r"0\d{1,15}", text):
        return " Drop its leading zero. In a list, a comma parts values, so write 1024 for 1,024."
    if match := re.fullmatch(rf"{_NUMBER}\s*([^\d\s.,]\D{{0,20}})", text):
        return _about_unit(match[1], match[2], key)
    if re.fullmatch(rf"[$€£]\s*{_NUMBER}", text):
        return " Write the number alone, in US dollars."
    if text.startswith(("\N{MINUS SIGN}", "\N{EN DASH}")):
        return " Its minus is a typographic one: type a plain -."
    return about_quotes(text)


def about_file(text: str) -> str:
    """Of one that does not parse."""
    if text.lstrip().startswith("```"):
        return " Remove the ``` lines around it."
    return " JSON takes no // comments." if re.search(r"(?m)(^|[ \t])//", text) else ""


def about_section(text: str) -> str:
    if re.match(r"\w+:\S", text):
        return " YAML needs a space after a colon."
    return " YAML writes key: value, with no =." if re.match(r"\w+ ?=", text) else ""


def _about_unit(written: str, unit: str, key: str) -> str:
    number, own = float(written), key.rpartition("_")[2]
    if unit == "%":
        return f" Percentages are not taken: {written}% is {number / 100:.12g}."
    if own in ("s", "ms", "us") and "_per_" not in key and unit.lower() in _SECONDS:
        amount = number * _SECONDS[unit.lower()] / _SECONDS[own]
        return f" The key is in {own} and takes no unit: write {amount:.12g}."
    name = next((name for end, name in _UNITS.items() if key.endswith(end)), "its own unit")
    match = re.fullmatch("([kmgt])(i?)" + "b?" * (own == "bytes"), unit.lower())
    if match and not name.startswith("G"):  # There, the unit has a prefix of its own.
        decimal, binary = (f"{number * base ** _POWERS[match[1]]:.15g}" for base in (1000, 1024))
        either = binary if match[2] else f"{decimal} or {binary}, whichever you mean"
        return f" {unit} is not taken: write {either}."
    return f" The key takes a plain number: convert {written} {unit} to {name}."
