"""Prometheus' text format."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Histogram:
    """Unlike prometheus_client's, it takes a step's thousand equal gaps in one call."""

    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float, times: int = 1) -> None:
        self.counts[bisect_left(self.bounds, value)] += times
        self.total += value * times


class Page:
    def __init__(self, labels: Mapping[str, object]) -> None:
        self._labels = _written(labels)  # Of every sample.
        self._lines: list[str] = []

    def declare(self, name: str, kind: str, meaning: str) -> None:
        self._lines += [f"# HELP {name} {meaning}", f"# TYPE {name} {kind}"]

    def sample(self, name: str, value: float, **labels: object) -> None:
        more = f",{_written(labels)}" if labels else ""
        self._lines.append(f"{name}{{{self._labels}{more}}} {float(value)}")

    def add(self, name: str, value: float, meaning: str, **labels: object) -> None:
        """A counter if its name says so, or else a gauge."""
        self.declare(name, "counter" if name.endswith("_total") else "gauge", meaning)
        self.sample(name, value, **labels)

    def add_histogram(self, name: str, histogram: Histogram, meaning: str) -> None:
        self.declare(name, "histogram", meaning)
        count = 0
        bounds = [*map(float, histogram.bounds), "+Inf"]
        for bound, within in zip(bounds, histogram.counts, strict=True):
            count += within
            self._lines.append(f'{name}_bucket{{{self._labels},le="{bound}"}} {count}.0')
        self.sample(f"{name}_count", count)
        self.sample(f"{name}_sum", histogram.total)

    def text(self) -> str:
        return "\n".join(self._lines) + "\n"


def _written(labels: Mapping[str, object]) -> str:
    return ",".join(f'{key}="{str(value).translate(_ESCAPES)}"' for key, value in labels.items())
