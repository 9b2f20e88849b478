"""How much a stream sends, and when, as far as its keys tell."""

import math
from collections.abc import Iterator
from itertools import pairwise

from dryserve.scenario.schema import Workload

DEFAULT_REQUESTS = 1000  # As in `vllm bench serve`.


def spiked_rates(stream: Workload) -> Iterator[tuple[float, float, float]]:
    """(Requests a second, from, to), in seconds. Spikes that overlap multiply."""
    last_s = stream.duration_s or math.inf
    spikes = [(s.start_s, s.start_s + s.duration_s, s.factor) for s in stream.spikes or ()]
    edges_s = sorted({0.0, last_s, *(edge_s for spike in spikes for edge_s in spike[:2])})
    for start_s, end_s in pairwise(edges_s[: edges_s.index(last_s) + 1]):
        factors = [factor for on_s, off_s, factor in spikes if on_s <= start_s < off_s]
        # Tested first, since the others may have overflowed to infinity.
        yield 0.0 if 0 in factors else (stream.rate or 0) * math.prod(factors), start_s, end_s
