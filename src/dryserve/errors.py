"""The one error that bad input raises."""

from collections.abc import Iterable


class InputError(ValueError):
    """Input that cannot be simulated. The message names the cause and the place."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest choices; empty if none is near."""
    import difflib  # Kept out of start-up.

    if hint := about_quotes(word):
        return hint
    by_lower = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(word.lower(), by_lower, n=1)
    near = [name for name in by_lower if word and name.startswith(word.lower())][:4] or near
    return f" Did you mean {' or '.join(by_lower[name] for name in near)}?" if near else ""


def about_quotes(word: str) -> str:
    """A sentence, with a leading space, if a word processor has curled the word's quotes."""
    is_curled = any("\u2018" <= letter <= "\u201e" for letter in word[:1] + word[-1:])
    return " Its quotes are curly ones: type straight quotes, or none." * is_curled


def quoted(value: object) -> str:
    """A user's value, cut to fit in a message."""
    try:
        text = repr(value)
    except (ValueError, RecursionError):  # Thousands of digits, or of levels.
        return f"a huge {type(value).__name__}"
    return text if len(text) <= 60 else text[:57] + "..."
