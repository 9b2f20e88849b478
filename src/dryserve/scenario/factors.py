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
    decode_compute: Factor = 1.0  # Those of a step with no prompt: CPUs have other kernels for it.
    memory: Factor = 1.0  # Reading weights and activations.
    prefill_attention: Factor = 1.0
    decode_attention: Factor = 1.0  # With its reading of the KV cache.
    overhead: Factor = 1.0  # Small kernels, waits for threads, and all-reduces.
    host: Factor = 1.0  # Scheduling, sampling, launching and streaming.
    added_request_ms: Annotated[float, Meta(ge=-MOST_ADDED_MS, le=MOST_ADDED_MS)] = 0.0


DEFAULTS = Factors()
# Those that a datasheet limits.
RATES = ("compute", "decode_compute", "memory", "prefill_attention", "decode_attention")
CPU_ONLY = ("decode_compute",)
AT_PEAK = Factors(**dict.fromkeys(RATES, LEAST_FACTOR))
