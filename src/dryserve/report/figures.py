"""Numbers as a terminal shows them."""


def figure(value: float | None) -> str:
    """Three digits, or all those before the point."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"
