"""Points and lines as Plotly's plain dicts. Users' text enters them only through `literal`."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

Spec = dict[str, Any]

LONGEST_NAME = 56
_HOVER_WIDTH = 56
_SPECIAL = str.maketrans({"%": "&#37;", "$": "&#36;", "\n": "<br>"})


class Dot(NamedTuple):
    x: float
    y: float | None  # None breaks the line.
    hover: str
    symbol: str = "circle"


def literal(text: str) -> str:
    """Plotly reads tags, entities, `%{...}` and `$...$` in any label."""
    return html.escape(text, quote=False).translate(_SPECIAL)


def short(name: str, longest: int = LONGEST_NAME) -> str:
    """A long name would squeeze the chart out of its frame."""
    name = name.replace("\n", " ")
    half = longest // 2
    return literal(name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}")


def hover_text(text: str) -> str:
    return literal("\n".join(textwrap.fill(part, _HOVER_WIDTH) for part in text.split("\n")))


def marks(name: str, dots: Sequence[Dot], colour: str, size: int = 9) -> Spec:
    return {
        "type": "scatter",
        "mode": "markers",
        "name": short(name),
        "showlegend": bool(name),
        "x": [dot.x for dot in dots],
        "y": [dot.y for dot in dots],
        "hovertext": [hover_text(dot.hover) for dot in dots],
        "hoverinfo": "text",
        "cliponaxis": False,
        "marker": {
            "color": colour,
            "size": size,
            "symbol": [dot.symbol for dot in dots],
        },
    }


def line(
    name: str, dots: Sequence[Dot], colour: str, *, dotted: bool = False, **style: str
) -> Spec:
    """`dotted` marks each point, as is always done where one has no neighbour to join."""
    heights = [None, *(dot.y for dot in dots), None]
    triples = zip(heights, heights[1:], heights[2:], strict=False)
    has_stray = any(a is None and b is not None and c is None for a, b, c in triples)
    return marks(name, dots, colour, 6) | {
        "mode": "lines+markers" if dotted or has_stray else "lines",
        "line": {"color": colour, "width": 2, **style},
    }
