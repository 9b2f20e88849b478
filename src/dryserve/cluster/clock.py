"""The cluster's one clock, and what is to happen at a set time."""

from collections.abc import Callable
from heapq import heappop, heappush

from mypy_extensions import i64

from dryserve.workload.request import NEVER


class Clock:
    """An alarm cannot be cancelled: its action must check that it still applies."""

    def __init__(self, start_us: i64) -> None:
        self.start_us = start_us
        self.now_us = start_us
        self.alarm_us: i64 = NEVER
        self._alarms: list[tuple[i64, i64, Callable[[], None]]] = []  # A heap.
        self._set: i64 = 0

    def at(self, time_us: i64, action: Callable[[], None]) -> None:
        heappush(self._alarms, (time_us, self._set, action))
        self._set += 1
        self.alarm_us = min(self.alarm_us, time_us)

    def ring(self) -> None:
        action = heappop(self._alarms)[2]
        self.alarm_us = self._alarms[0][0] if self._alarms else NEVER
        action()

    def next_tick_us(self, period_us: i64) -> i64:
        """The first time after now that is a whole number of periods from the start."""
        return self.now_us + period_us - (self.now_us - self.start_us) % period_us
