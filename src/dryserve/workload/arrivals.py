"""When an open loop sends its requests."""

import math
from collections.abc import Iterable, Iterator
from random import Random

from dryserve.errors import InputError
from dryserve.scenario.schema import MAX_SECONDS
from dryserve.workload.request import US_PER_S


def arrival_times_us(
    stages: Iterable[tuple[float, float]], burstiness: float, random: Random, place: str
) -> Iterator[int]:
    """For stages of (requests a second, seconds), the last of which may be endless.

    Gaps are gamma with shape `burstiness`, as in `vllm bench serve`. They are drawn with a mean
    of 1 and then scaled, so a gap that spans a change of rate is partly at each.
    """
    start_s, latest_us = 0.0, float(MAX_SECONDS * US_PER_S)
    position = 0.0  # Of the next request, in mean gaps from the start of the stage.
    for rate, duration_s in stages:
        end_us = (start_s + duration_s) * US_PER_S
        has_end = end_us < math.inf
        while rate > 0:
            time_us = (start_s + position / rate) * US_PER_S
            # Half a tick keeps rounding from adding a request at the very end of the stage.
            if has_end and time_us + 0.5 >= end_us:
                break
            if time_us > latest_us:
                raise InputError(f"{place} would send for more than {MAX_SECONDS:,} s.")
            yield int(time_us + 0.5)
            position += _gap(burstiness, random)
        position = max(0.0, position - rate * duration_s)
        start_s += duration_s


def _gap(burstiness: float, random: Random) -> float:
    if burstiness == 1:
        return -math.log(1.0 - random.random())
    if burstiness > 1e12:  # The spread is under a millionth of a gap.
        return 1.0
    return random.gammavariate(burstiness, 1 / burstiness)
