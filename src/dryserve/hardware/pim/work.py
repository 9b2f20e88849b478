"""Time and energy in a device's DRAM, as one amount that adds up: nothing there overlaps."""

from msgspec import Struct


class Work(Struct, frozen=True):
    cycles: float = 0.0
    picojoules: float = 0.0  # Of the whole device's commands, without standby power.

    def __add__(self, other: "Work") -> "Work":
        return Work(self.cycles + other.cycles, self.picojoules + other.picojoules)

    def __rmul__(self, times: float) -> "Work":
        return Work(times * self.cycles, times * self.picojoules)
