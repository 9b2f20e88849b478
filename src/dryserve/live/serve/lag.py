"""Notices when this machine cannot keep the simulated pace, and says so."""

import logging
from typing import Final

from dryserve.live.serve.memory import Stat

LATE_US: Final = 50_000  # Well above a busy scheduler's jitter.
_QUIET_US: Final = 10_000_000  # After a warning.

_log = logging.getLogger(__name__)


class LagWatch:
    """The front end watches for both processes, so that a blocked log never holds up the engine."""

    def __init__(self, stats: memoryview) -> None:
        self._stats = stats
        self.front_end_lag_us = 0
        self.late_reads = 0
        self._late_steps = 0
        self._warned_us: dict[str, int] = {}

    def engine_lag_us(self, now_us: int) -> int:
        return max(0, now_us - self._stats[Stat.DUE_US])

    def note_read(self, due_us: int, now_us: int) -> None:
        """The ring is being read, as it should have been at `due_us`."""
        self.front_end_lag_us = max(0, now_us - due_us)
        if self.front_end_lag_us > LATE_US:
            self.late_reads += 1
            self._warn("front end", self.front_end_lag_us, now_us)
        engine_lag_us = self.engine_lag_us(now_us)
        if self._stats[Stat.LATE_STEPS] != self._late_steps:
            self._late_steps = self._stats[Stat.LATE_STEPS]
            engine_lag_us = max(engine_lag_us, self._stats[Stat.LATE_BY_US])
        if engine_lag_us > LATE_US:
            self._warn("engine", engine_lag_us, now_us)

    def _warn(self, part: str, lag_us: int, now_us: int) -> None:
        if part not in self._warned_us or now_us - self._warned_us[part] >= _QUIET_US:
            self._warned_us[part] = now_us
            _log.warning(
                "The %s fell %d ms behind, so tokens came later than simulated. This machine is "
                "too busy for the load.",
                part,
                lag_us // 1000,
            )
