"""The time of a kernel that both computes and reads."""

import math
from typing import Final

# How sharply a kernel turns from bandwidth-bound to compute-bound. Both are read off timings.
GEMM_SHARPNESS: Final = 2.5
EXPERT_SHARPNESS: Final = 1.5  # In one call some experts are busy and others nearly idle.


def roof(compute_s: float, memory_s: float, sharpness: float = GEMM_SHARPNESS) -> float:
    """A smooth maximum, never below either side."""
    longer, shorter = (compute_s, memory_s) if compute_s > memory_s else (memory_s, compute_s)
    if shorter == 0.0:
        return longer
    return longer * math.pow(1 + math.pow(shorter / longer, sharpness), 1 / sharpness)
