"""The time of the routed experts, which follows how many of them a batch touches."""

import math
from typing import Final

from dryserve.catalog.mechanisms import Experts
from dryserve.catalog.model import Model
from dryserve.hardware.gpu.link import latest_of
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.gpu.roof import EXPERT_SHARPNESS, roof

# Read off kernel timings.
_WASTED_ROWS: Final = 32.0  # An expert's tokens are padded to whole tiles.
_HIDDEN_PASSES: Final = 4.0  # A routed token is gathered, read, written and summed.
_WIDTH_PASSES: Final = 6.0
# The standard deviation of the experts' popularity, over its mean, in the routing that they were
# timed under. Fitting it to serving runs predicts left-out models less well.
_SPREAD: Final = 0.84
_DEEP_GEMM_TILE: Final = 128  # vLLM pads each expert by up to this many rows for it.


def experts_touched(count: float, per_token: float, tokens: float) -> float:
    """For gamma-distributed popularity, scaled so that one token touches exactly `per_token`."""
    if per_token >= count:
        return count
    variance = _SPREAD * _SPREAD
    per_draw = math.pow(1 - per_token / count, -variance) - 1
    return count * (1 - math.pow(1 + tokens * per_draw, -1 / variance))


def padded_rows(rows: float, touched: float) -> float:
    """An expert with a single token takes a smaller tile, and wastes none."""
    return rows + _WASTED_ROWS * touched * max(0.0, 1 - touched / rows)


def moved_bytes_per_row(hidden: float, width: float) -> float:
    return 2 * (_HIDDEN_PASSES * hidden + _WIDTH_PASSES * width)


class ExpertTimer:
    """On the busiest GPU, over all layers."""

    def __init__(self, model: Model, experts: Experts, tp: int, ep: int, rates: Rates) -> None:
        layers, kernel = float(experts.layers), rates.experts
        width = experts.width * ep / tp
        weights = layers * model.mlp_matrices * model.hidden * width
        self.count = float(experts.count)
        self.per_token = float(experts.per_token)
        self.groups = float(ep)
        self.worst = latest_of(ep)
        self.s_per_row = 2 * weights / kernel.flops_per_s
        self.read_s_per_expert = weights * model.bytes_per_routed_weight / kernel.bytes_per_s
        self.move_s_per_row = (
            layers * moved_bytes_per_row(model.hidden, width) / rates.head.bytes_per_s
        )
        self.fixed_s = layers * kernel.fixed_s
        self.padding_s = 0.0
        if rates.pads_every_expert:
            padding = (_DEEP_GEMM_TILE - 1) * experts.count / ep
            self.padding_s = padding * (2 * weights / rates.gemm.flops_per_s + self.move_s_per_row)

    def price(self, tokens: float) -> tuple[float, float, float, float]:
        """Seconds in all, and of them the mean GPU's computing, reading and waiting."""
        held = self.count / self.groups
        touched = experts_touched(self.count, self.per_token, tokens) / self.groups
        rows = tokens * self.per_token / self.groups
        own_s = busiest_s = self._seconds(rows, touched)
        if self.groups > 1:
            # All wait for the GPU whose experts were chosen most.
            busiest_s = self._seconds(
                rows + self.worst * math.sqrt(rows + (_SPREAD * rows) ** 2 / held),
                min(held, touched + self.worst * math.sqrt(touched * (1 - touched / held))),
            )
        return (
            self.fixed_s + busiest_s,
            self.padding_s + padded_rows(rows, touched) * self.s_per_row,
            touched * self.read_s_per_expert,
            self.fixed_s + busiest_s - own_s,
        )

    def _seconds(self, rows: float, touched: float) -> float:
        compute_s = self.padding_s + padded_rows(rows, touched) * self.s_per_row
        in_matmuls_s = roof(compute_s, touched * self.read_s_per_expert, EXPERT_SHARPNESS)
        return in_matmuls_s + rows * self.move_s_per_row
