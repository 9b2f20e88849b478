"""The catalogue as tables."""

from typing import Any

from rich import box
from rich.console import Group
from rich.table import Table

from dryserve.catalog.models import models
from dryserve.report.device_list import device_rows as device_rows, device_tables


def model_rows() -> list[dict[str, object]]:
    return [
        {
            "name": model.name,
            "parameters_b": round(model.parameters / 1e9, 2),
            "active_parameters_b": round(model.active_parameters / 1e9, 2),
            "weight_dtype": model.weight_dtype,
            "context": model.context,
            "mechanisms": model.mechanisms + [model.pooling] * bool(model.pooling),
        }
        for model in models()
    ]


# A letter each, so that the longest name still fits in 80 columns.
_MECHANISMS = {
    "moe": ("E", "experts"),
    "mla": ("L", "latent attention"),
    "sparse": ("S", "sparse attention"),
    "window": ("W", "sliding window"),
    "chunked": ("C", "chunked attention"),
    "hybrid": ("R", "recurrent layers"),
    "vision": ("V", "vision tower"),
    "embed": ("e", "embedding model"),
    "score": ("r", "reranker"),
}


def as_table(rows: list[dict[str, object]]) -> Table | Group:
    if "mechanisms" in rows[0]:
        return _model_table(rows)
    return Group(*device_tables(rows))


def _model_table(rows: list[dict[str, Any]]) -> Table:
    legend = ", ".join(f"{letter} {words}" for letter, words in _MECHANISMS.values())
    table = Table(
        box=box.SIMPLE_HEAD,
        padding=0,
        show_edge=False,
        caption=f"Parameters in billions, context in tokens. {legend}.",
        caption_justify="left",
    )
    for heading in ("name", "total", "active", "format", "ctx", "has"):
        is_number = heading in ("total", "active", "ctx")
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(
            row["name"],
            _billions(row["parameters_b"]),
            _billions(row["active_parameters_b"]),
            row["weight_dtype"],
            _tokens(row["context"]),
            "".join(_MECHANISMS[name][0] for name in row["mechanisms"]),
        )
    return table


def _billions(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.1f}" if count >= 10 else f"{count:.2f}"


def _tokens(count: int) -> str:
    for unit, suffix in ((2**20, "M"), (2**10, "K")):
        if count % unit == 0:
            return f"{count // unit}{suffix}"
    return f"{count:,}"
