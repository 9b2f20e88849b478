"""Numbers as people read them."""


def figure(value: float | None) -> str:
    """Three digits, or all those before the point."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"


def dollars(value: float | None) -> str:
    """To the cent, except where that is too fine or too coarse."""
    if value is None:
        return "-"
    if 0 < value < 0.1:
        return f"${value:.3f}" if value >= 0.01 else f"${value:.5f}"
    return f"${value:,.0f}" if value >= 1000 else f"${value:,.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def either(names: list[str]) -> str:
    """As "a, b or c"."""
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
