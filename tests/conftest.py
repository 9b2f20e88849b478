from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import dryserve
from dryserve.cli.build import version_line

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_report_header():
    return version_line()


def pytest_sessionstart():
    source = Path(__file__).parent.parent / "src" / "dryserve"
    installed = Path(dryserve.__file__).parent
    for pattern in ("*.py", "*.csv", "*.toml", "*.json", "*.jsonl", "*.html", "*.css", "*.js"):
        for path in source.rglob(pattern):
            copy = installed / path.relative_to(source)
            if not copy.exists() or copy.read_bytes() != path.read_bytes():
                pytest.exit(f"The installed dryserve is stale ({path.name}). Run `make test`.", 1)
