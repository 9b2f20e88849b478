"""Checks the YAML header that BLIS writes beside its CSV."""

from pathlib import Path

from dryserve.errors import InputError, quoted
from dryserve.scenario.files import headers_beside
from dryserve.scenario.syntax import parse
from dryserve.textfile import read_text


def check_header(trace: Path) -> list[str]:
    """Warnings. A trace without its header is read by its column names alone."""
    path = next((path for path in headers_beside(trace) if path.is_file()), None)
    header = parse(read_text(path), str(path)) if path else None
    if not isinstance(header, dict) or "trace_version" not in header:
        return []
    if header.get("time_unit", "us") not in ("microseconds", "us"):
        raise InputError(
            f"{path} gives time_unit as {quoted(header['time_unit'])}, but the columns of "
            f"{trace.name} are named for microseconds. Correct the one that is wrong."
        )
    if header.get("session_context_growth"):
        raise InputError(
            f"{path} sets session_context_growth, so each row holds only a turn's new tokens. "
            "Export it with whole prompts, or describe the sessions with workload.session."
        )
    warm_up = str(header.get("warm_up_requests", 0))
    return [] if warm_up == "0" else [f"its {warm_up} warm-up requests count in the results"]
