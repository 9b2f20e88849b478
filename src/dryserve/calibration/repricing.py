"""Prices a few recorded steps again, under other constants."""

from mypy_extensions import i64

from dryserve.engine.host import STREAM_US_PER_TOKEN, Host, overlapped_us
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.hardware.step import BatchShape

_FIELDS = (
    "tokens",
    "sequences",
    "prefills",
    "decode_context",
    "prefill_context",
    "prefill_pairs",
    "local_decode_context",
    "local_prefill_context",
    "local_prefill_pairs",
)


def packed(shape: BatchShape, graph_tokens: i64) -> list[int]:
    """As plain numbers, which can pass between processes."""
    return [int(graph_tokens), *[getattr(shape, field) for field in _FIELDS]]


class _Step:
    def __init__(self, numbers: list[int]) -> None:
        self.graph_tokens: i64 = numbers[0]
        self.shape = BatchShape()
        for field, value in zip(_FIELDS, numbers[1:], strict=True):
            setattr(self.shape, field, value)
        self.recorded_s = 0.0

    def period_s(self, timer: StepTimer, host: Host, overlaps: bool) -> float:
        """From its end back to that of the step before, while the replica stays busy."""
        device_us = timer.price(self.shape, self.graph_tokens)[0] * 1e6
        sequences = float(self.shape.sequences)
        host_us = host.step_us + host.step_us_per_sequence * sequences
        engine_us = overlapped_us(device_us, host_us) if overlaps else device_us + host_us
        return max(engine_us, STREAM_US_PER_TOKEN * sequences) * 1e-6


class Steps:
    """Each stands for an equal share of some stretch of time."""

    def __init__(
        self, steps: list[list[int]], timer: StepTimer, host: Host, overlaps: bool
    ) -> None:
        """`timer` and `host` are those that the steps were simulated with."""
        self.overlaps = overlaps
        self.steps = [_Step(numbers) for numbers in steps]
        for step in self.steps:
            step.recorded_s = step.period_s(timer, host, overlaps)
        self.recorded_watts = self._watts(timer, host)

    def time_ratio(self, timer: StepTimer, host: Host) -> float:
        total = 0.0
        for step in self.steps:
            total += step.period_s(timer, host, self.overlaps) / step.recorded_s
        return total / len(self.steps)

    def power_ratio(self, timer: StepTimer, host: Host) -> float:
        """Of the draw above idle."""
        return self._watts(timer, host) / self.recorded_watts

    def _watts(self, timer: StepTimer, host: Host) -> float:
        total = 0.0
        for step in self.steps:
            period_s = step.period_s(timer, host, self.overlaps)
            total += timer.joules_above_idle / period_s
        return total
