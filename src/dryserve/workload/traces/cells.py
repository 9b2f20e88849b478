"""Reads the numbers in a trace's cells, and refuses those that could mean two things."""

import math
import re
import unicodedata
from typing import Final

from dryserve.errors import quoted
from dryserve.limits import MAX_PREFIX_IDS

_MAX_ID: Final = 2**64
_BETWEEN_ITEMS: Final = re.compile(r"""[\s,;|\[\]"']+""")
_AMBIGUOUS: Final = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NUMERIC: Final = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_SPACED: Final = re.compile(r"-?\d{1,3}([ ']\d{3})+([.,]\d+)?")
_GROUPED: Final = {
    ".": re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?"),
    ",": re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}


class CellError(Exception):
    """What is wrong with a row. Whoever knows the file and the line adds them."""


def bad_cell(column: str, cell: object, problem: str) -> CellError:
    shown = "empty" if is_blank(cell) else quoted(cell)
    return CellError(f"{column} is {shown}; {problem}")


def check_id_count(column: str, ids: int) -> None:
    if ids > MAX_PREFIX_IDS:
        raise CellError(f"{column} has too many ids; the limit is {MAX_PREFIX_IDS:,}")


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_numeric(cell: object) -> bool:
    return not isinstance(cell, str) or _NUMERIC.fullmatch(_tidy(cell)) is not None


class Numbers:
    """Reads one file's numbers. Its first cells may show which mark is the decimal one."""

    def __init__(self, times: list[object], counts: list[object], separator: str | None) -> None:
        texts = [
            _tidy(cell) for cell in times + counts if isinstance(cell, str) and is_numeric(cell)
        ]
        marks = {_mark_shown_by(text) for text in texts}
        self.mark = "." if "." in marks else "," if "," in marks else ""
        # Spreadsheets that write 1.234 for a thousand and more never separate with commas.
        all_decimal = separator != ";" and all("." in str(cell) for cell in times)
        if not self.mark and (separator in (",", None) or all_decimal):
            self.mark = "."

    def read(self, column: str, cell: object) -> object:
        """An int, where that keeps all the digits, or a finite float."""
        value = cell
        if isinstance(cell, str):
            try:
                value = int(cell) if cell.isdigit() else float(self._with_point(column, cell))
            except ValueError:
                raise bad_cell(column, cell, "it must be a number") from None
        if type(value) is int or (isinstance(value, float) and math.isfinite(value)):
            return value
        raise bad_cell(column, cell, "it must be a number")

    def whole(self, column: str, cell: object, lowest: int, highest: int) -> int:
        value = self.read(column, cell)
        if isinstance(value, float) and value == math.floor(value):
            value = int(value)
        if isinstance(value, int) and lowest <= value <= highest:
            return value
        raise bad_cell(column, cell, f"it must be a whole number from {lowest:,} to {highest:,}")

    def wholes(self, column: str, cell: object) -> list[int]:
        """A list, in JSON or as a table holds one."""
        if is_blank(cell):
            return []
        if isinstance(cell, str):
            cell = [word for word in _BETWEEN_ITEMS.split(cell, MAX_PREFIX_IDS + 1) if word]
        if not isinstance(cell, list):
            raise bad_cell(column, cell, "it must be a list of whole numbers")
        check_id_count(column, len(cell))
        return [n if type(n) is int else self.whole(column, n, -_MAX_ID, _MAX_ID) for n in cell]

    def _with_point(self, column: str, cell: str) -> str:
        if self.mark == "." and "," not in cell and " " not in cell and cell.isascii():
            return cell.replace("'", "") if "'" in cell and _SPACED.fullmatch(cell) else cell
        text = _tidy(cell)
        mark = self.mark or _mark_shown_by(text)
        if not mark and _AMBIGUOUS.fullmatch(text):
            problem = "its mark could be for decimals or thousands. Save it without thousands marks"
            raise bad_cell(column, cell, problem)
        mark = mark or "."
        thousands = "," if mark == "." else "."
        if thousands in text and not _GROUPED[mark].fullmatch(text):
            raise bad_cell(column, cell, f"it must be a number, with '{mark}' as the decimal mark")
        return text.replace(thousands, "").replace(mark, ".")


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-")
    return text.replace(" ", "").replace("'", "") if _SPACED.fullmatch(text) else text


def _mark_shown_by(text: str) -> str:
    """The decimal mark that this number must be using, or nothing."""
    marks = [character for character in text if character in ".,"]
    if not marks or _AMBIGUOUS.fullmatch(text):
        return ""
    if marks.count(marks[-1]) == 1:
        return marks[-1]
    return "." if marks[-1] == "," else ","
