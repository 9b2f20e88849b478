"""What a page is made of. Every string is plain text, which the template escapes."""

from typing import Any, Literal

from msgspec import Struct

Tone = Literal["", "good", "bad", "muted"]


class Tile(Struct, frozen=True):
    """One key figure."""

    label: str
    value: str
    detail: str = ""
    tone: Tone = ""


class Chart(Struct, frozen=True):
    title: str  # Says what to see.
    figure: dict[str, Any]  # Plotly's `data` and `layout`.
    caption: str = ""
    size: Literal["short", "medium", "tall", "full"] = "medium"


class Cell(Struct, frozen=True):
    text: str
    tone: Tone = ""
    detail: str = ""  # In small print, below.


class Table(Struct, frozen=True):
    """A row with fewer cells than there are headings stretches its last."""

    headings: list[str]
    rows: list[list[Cell]]
    figures: range = range(0)  # The columns that hold numbers.
    caption: str = ""


class Section(Struct, frozen=True):
    """Its parts are shown in this order. With none, it is left out."""

    title: str
    text: str = ""
    charts: list[Chart] = []
    facts: dict[str, str] = {}
    tables: list[Table] = []
    commands: dict[str, str] = {}
    notes: list[str] = []
    tiles: list[Tile] = []  # Shown first.

    @property
    def is_empty(self) -> bool:
        parts = (self.tiles, self.charts, self.facts, self.tables, self.commands, self.notes)
        return not any(parts)


class Page(Struct, frozen=True, kw_only=True):
    command: str
    verdict: tuple[str, str, str]  # Its lead, the rest of its sentence, and a colour.
    summary: list[str] = []  # Sentences under the verdict.
    tiles: list[Tile] = []
    warnings: list[str] = []
    sections: list[Section]


def cells(*texts: str) -> list[Cell]:
    return [Cell(text) for text in texts]
