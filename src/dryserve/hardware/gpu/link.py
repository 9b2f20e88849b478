"""The time that GPUs take to exchange activations."""

from statistics import NormalDist
from typing import Final

from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.hardware.gpu.constants import Constants, Untimed

# An all-reduce changes algorithm as it grows, so its time is a curve through these sizes.
TIMED_BYTES: Final = (2**14, 2**17, 2**20, 2**22, 2**24, 2**27)
_SIZES: Final = [float(size) for size in TIMED_BYTES]  # Compiled code compares these far faster.
# Assumed, where nothing was timed.
_LATENCY_S: Final = 6e-6
EFFICIENCY: Final = 0.7
_SEND_LATENCY_S: Final = 100e-6  # Stages hand over outside any graph, with metadata first.


class Link:
    def __init__(self, timed_s: list[float], send_bytes_per_s: float) -> None:
        self.timed_s = timed_s
        self.send_bytes_per_s = send_bytes_per_s

    def all_reduce_s(self, size_bytes: float) -> float:
        timed_s = self.timed_s
        if not timed_s:
            return 0.0
        if size_bytes <= _SIZES[0]:
            return timed_s[0]
        index = 1
        while index < len(_SIZES) - 1 and size_bytes > _SIZES[index]:
            index += 1
        low, high = _SIZES[index - 1], _SIZES[index]
        slope = (timed_s[index] - timed_s[index - 1]) / (high - low)
        return timed_s[index - 1] + slope * (size_bytes - low)

    def send_s(self, size_bytes: float) -> float:
        return _SEND_LATENCY_S + size_bytes / self.send_bytes_per_s


def link_of(gpu: Gpu, tp: int, table: Constants, factor: float = 1.0) -> Link:
    """`factor` multiplies an all-reduce's time, down to what the datasheet allows."""
    fixed_time = table.fitted.untimed.get(gpu.family, Untimed()).fixed_time
    send_bytes_per_s = gpu.link_gb_per_s * 1e9 * EFFICIENCY
    if tp == 1:
        return Link([], send_bytes_per_s)

    # A GPU sends 2 (tp - 1) / tp of the bytes. A mesh has a link to each peer.
    links = tp - 1 if gpu.link == "xgmi" else 1
    least_s = [n * 2 * (tp - 1) / tp / (links * gpu.link_gb_per_s * 1e9) for n in TIMED_BYTES]
    if relative := timed_relative(gpu, table):
        by_count = table.kernels[relative.name].all_reduce_us
        count = min([n for n in by_count if n >= tp], default=max(by_count))
        slower = max(1.0, relative.link_gb_per_s / gpu.link_gb_per_s)
        timed_s = [us * 1e-6 * slower for us in by_count[count]]
    else:
        timed_s = [_LATENCY_S * fixed_time + seconds / EFFICIENCY for seconds in least_s]
    # Timings are of GPUs in lockstep. In a model, all wait for the last to arrive.
    waiting_s = table.fitted.shared.drift_us * 1e-6 * latest_of(tp)
    curve_s = [
        max(factor * (max(timed, least) + waiting_s), least)
        for timed, least in zip(timed_s, least_s, strict=True)
    ]
    return Link(curve_s, send_bytes_per_s)


def latest_of(gpus: int) -> float:
    """Blom's estimate of the largest of that many normal draws, in standard deviations."""
    return NormalDist().inv_cdf((gpus - 0.375) / (gpus + 0.25))


def timed_relative(gpu: Gpu, table: Constants) -> Gpu | None:
    """Whose all-reduce timings serve: its own, a like GPU's, or over PCIe the nearest in speed."""
    names = [name for name, kernels in table.kernels.items() if kernels.all_reduce_us]
    timed = [other for other in map(find_gpu, names) if other.link == gpu.link]
    for name in (gpu.name, gpu.timed_like):
        for other in timed:
            if other.name == name:
                return other
    if gpu.link != "pcie" or not timed:
        return None
    return min(timed, key=lambda other: abs(other.link_gb_per_s - gpu.link_gb_per_s))
