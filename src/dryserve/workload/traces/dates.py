"""Reads the dates in a trace's cells."""

import re
from datetime import UTC, datetime, timedelta
from typing import Final

from dryserve.workload.traces.cells import bad_cell

_MONTHS: Final = [
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
]
_DATE: Final = re.compile(
    r"(\d{1,4})([-/. ])(\d\d?|[a-z]{3,9})\2(\d{1,4})(?:[ t,]+(\d\d?)(:[\d:.,]+) ?(.*))?",
    re.IGNORECASE | re.DOTALL,  # Or a line break would have it try every split of the digits.
)
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH: Final = datetime(1970, 1, 1)
_MICROSECOND: Final = timedelta(microseconds=1)


class Dates:
    """Reads one file's dates. Its `sample` may show whether 01/02/2024 has the day first."""

    def __init__(self, sample: list[object]) -> None:
        self.day_first: bool | None = None
        self.has_zones: bool | None = None
        for cell in sample:
            match = _DATE.fullmatch(str(cell).strip())
            if match and len(match[1]) < 3 and match[3].isdigit():
                first, second = int(match[1]), int(match[3])
                if max(first, second) > 12:
                    self.day_first = first > 12

    def epoch_us(self, column: str, cell: object) -> int:
        """A date with no zone is taken as UTC, so that it means the same on every machine."""
        text = str(cell).strip().upper()
        try:
            date = datetime.fromisoformat(text if text[4:5] == "-" else "")
        except ValueError:
            try:
                date = datetime.fromisoformat(self._as_iso(text))
            except ValueError:
                problem = (
                    "it must be a number, or a date that is clear, such as 2024-01-31 18:15:46.6"
                )
                raise bad_cell(column, cell, problem) from None
        if self.has_zones is None:
            self.has_zones = date.tzinfo is not None
        if self.has_zones != (date.tzinfo is not None):
            raise bad_cell(column, cell, "give a time zone in every row or in none")
        return (date - (_EPOCH if self.has_zones else _NAIVE_EPOCH)) // _MICROSECOND

    def _as_iso(self, text: str) -> str:
        match = _DATE.fullmatch(text)
        if not match:
            raise ValueError
        year, mark, month, day, hour, minutes, suffix = match.groups("")
        if len(year) < 4:
            year, day = day, year
            if month.isdigit() and mark != ".":  # With points, the day is always first.
                if self.day_first is None:
                    raise ValueError
                if not self.day_first:
                    month, day = day, month
        if not month.isdigit():
            month = str(_MONTHS.index(month[:3].lower()) + 1)
        if suffix.lower() in ("am", "pm"):
            hour, suffix = str(int(hour) % 12 + (12 if suffix.lower() == "pm" else 0)), ""
        return f"{year}-{month:0>2}-{day:0>2} {hour:0>2}{minutes}{suffix.replace('UTC', 'Z')}"
