"""Reads the catalogue's own files."""

import csv
from pathlib import Path
from typing import TypeVar

import msgspec

Row = TypeVar("Row")
DATA = Path(__file__).parent / "data"


def read_rows(name: str, row_type: type[Row], folder: Path = DATA) -> tuple[Row, ...]:
    """An empty cell takes its field's default."""
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return tuple(
            msgspec.convert(
                {key: cell for key, cell in row.items() if cell}, row_type, strict=False
            )
            for row in csv.DictReader(file)
        )


def read_lines(name: str, row_type: type[Row]) -> tuple[Row, ...]:
    """One JSON object a line, for rows with nested fields."""
    return tuple(msgspec.json.Decoder(row_type).decode_lines((DATA / name).read_bytes()))
