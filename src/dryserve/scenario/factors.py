"""How a real server differs from the defaults."""

from typing import Annotated

from msgspec import Meta

from dryserve.scenario.values import Section

LEAST_FACTOR, MOST_FACTOR = 0.001, 1000.0
MOST_ADDED_MS = 60_000.0

Factor = Annotated[float, Meta(ge=LEAST_FACTOR, le=MOST_FACTOR)]


class Factors(Section, frozen=True, kw_only=True):
    """Each multiplies a time, so above 1 is slower."""

    compute: Factor = 1.0  # Matrix products.
    memory: Factor = 1.0  # Reading weights and activations.
    attention: Factor = 1.0  # All that grows with the context.
    overhead: Factor = 1.0  # Small kernels, waits for threads, and all-reduces.
    host: Factor = 1.0  # Scheduling, sampling, launching and streaming.
    added_request_ms: Annotated[float, Meta(ge=-MOST_ADDED_MS, le=MOST_ADDED_MS)] = 0.0


DEFAULTS = Factors()
# With these, every rate is held at its datasheet's peak.
AT_PEAK = Factors(compute=LEAST_FACTOR, memory=LEAST_FACTOR, attention=LEAST_FACTOR)
