"""Factors on a scenario's load at which its rate has three digits, or its clients are whole."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from dryserve.planning.loads import heavier
from dryserve.planning.trial import Keys, Trial
from dryserve.scenario.load import load, written
from dryserve.scenario.schema import Scenario
from dryserve.workload.inputs import encoder_of
from dryserve.workload.traces.held import held_trace

_PRECISION = 1.01
_WIDEST_SEARCH = 1000
_MOST_CLIENTS = 10_000


def stream_with_no_load(data: dict[str, Any]) -> dict[str, Any] | None:
    """A search that sets the load needs none in a lone stream. With several, theirs are the mix."""
    streams = data.setdefault("workload", {})
    stream = streams[0] if isinstance(streams, list) and len(streams) == 1 else streams
    if not isinstance(stream, dict) or stream.keys() & {"rate", "concurrency", "stages"}:
        return None
    if "trace" in stream:
        scenario = load(data | {"deployment": {"device": "any"}})
        unit = scenario.streams()[0][1].trace_time_unit
        if held_trace(Path(stream["trace"]), unit, not encoder_of(scenario)).has_times:
            return None
    return stream


class Scale:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        streams = [stream for _, stream in scenario.streams()]
        self.is_closed = all(stream.concurrency for stream in streams)
        self.is_plain = all(s.rate and not (s.session or s.cycle or s.spikes) for s in streams)
        self.unit = 1.0  # The load at a factor of 1.
        if self.is_closed or self.is_plain:
            self.unit = sum(stream.concurrency or stream.rate or 0 for stream in streams)

    def keys(self, factor: float) -> Keys:
        scaled = written(heavier(self.scenario, factor))
        return {key: scaled[key] for key in ("workload", "deployment")}

    def reach(self, guess: float) -> tuple[float, float]:
        """The least and the most that a search from there tries."""
        if self.is_closed:
            return 1 / self.unit, max(guess, _MOST_CLIENTS / self.unit)
        return self.rounded(guess / _WIDEST_SEARCH), guess * _WIDEST_SEARCH

    def rate(self, factor: float, trial: Trial) -> float:
        if self.is_closed and trial.result:
            return trial.result.throughput.requests_per_s
        return float(f"{factor * self.unit:.6g}") if self.is_plain else trial.rate

    def rounded(self, factor: float) -> float:
        amount = float(f"{factor * self.unit:.3g}")
        return (max(1, round(amount)) if self.is_closed else amount) / self.unit

    def moved(self, factor: float, times: float) -> float:
        """By more than `times`, where that would be lost in the rounding."""
        while (found := self.rounded(factor * times)) == factor and 0.1 < times < 10:
            times *= times
        return found

    def highest(self, holds: Callable[[float], bool], low: float, high: float) -> float:
        """`high` fails, and `low` is taken to hold. The answer is likely to be near `high`."""
        step = _PRECISION**3
        while high > low * _PRECISION:
            middle = max(self.moved(high, 1 / step), self.rounded((low * high) ** 0.5))
            if not low < middle < high:
                break
            low, high = (middle, high) if holds(middle) else (low, middle)
            step *= step if step < 4 else 1
        return low
