"""What a GPU draws: its idle power, and more while it runs, up to its limit."""

from typing import Final

from dryserve.catalog.devices import Gpu
from dryserve.hardware.gpu.constants import Fitted, Power

_IDLE_SHARE_OF_TDP: Final = 0.13  # The median of the catalogue's GPUs that were read awake.


class Draw:
    def __init__(self, gpu: Gpu, power: Power) -> None:
        self.idle_watts = idle_watts(gpu)
        self.range_watts = gpu.tdp_watts - self.idle_watts
        self.busy = power.busy
        self.waiting = power.waiting
        self.per_compute_s = power.at_peak_flops
        self.per_memory_s = power.at_peak_bandwidth

    def joules_above_idle(
        self, seconds: float, compute_s: float, memory_s: float, waiting_s: float
    ) -> float:
        """Of a step in which the tensor cores and the memory are at work for that long."""
        wanted_s = self.busy * (seconds - waiting_s) + self.waiting * waiting_s
        wanted_s += self.per_compute_s * compute_s + self.per_memory_s * memory_s
        return self.range_watts * (wanted_s if wanted_s < seconds else seconds)


def idle_watts(gpu: Gpu) -> float:
    """A server's GPU holds a context, and so never sleeps."""
    if gpu.idle_watts is None or gpu.idle_asleep:
        return max(gpu.idle_watts or 0.0, _IDLE_SHARE_OF_TDP * gpu.tdp_watts)
    return gpu.idle_watts


def draw_of(gpu: Gpu, fitted: Fitted) -> Draw:
    return Draw(gpu, fitted.power.get(gpu.family, fitted.power["hopper"]))


def power_assumptions(gpu: Gpu, fitted: Fitted) -> list[str]:
    if gpu.family in fitted.power:
        return []
    return [f"No power was measured on {gpu.name}'s generation, so it follows Hopper's curve."]
