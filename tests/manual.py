"""The pages of the manual, and their fenced blocks."""

import re

from support import ROOT

PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = {path.stem: path.read_text(encoding="utf-8") for path in PATHS}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```\n", re.M | re.S)


def blocks(language):
    """Each as its page and its text."""
    found = ((page, *fence) for page, text in PAGES.items() for fence in FENCE.findall(text))
    return [(page, body) for page, kind, body in found if kind == language]
