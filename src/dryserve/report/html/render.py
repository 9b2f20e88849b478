"""A `Page` as one file that needs nothing else."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from dryserve.report.html.parts import Page


def render(page: Page) -> str:
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    scripts = [plotly.read_text("utf-8"), _asset("draw.js")]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(_asset("page.html"))
    text = template.render(
        page=page, style=_asset("page.css"), scripts=scripts, policy=_policy(scripts)
    )
    # An argument that was not UTF-8 holds surrogates, which no file can.
    return text.encode(errors="replace").decode() + "\n"


def _asset(name: str) -> str:
    return (files("dryserve.report.html") / name).read_text("utf-8")


def _policy(scripts: list[str]) -> str:
    """Only these scripts may run, and nothing may be fetched. Plotly sets styles inline."""
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    allowed = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )
