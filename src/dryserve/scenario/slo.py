"""The latency targets."""

from dryserve.scenario.values import (
    Positive,
    Section,
)


class Slo(Section, frozen=True, kw_only=True):
    """Limits on latency, in ms. [Results](results.md#the-slo) says how they are judged."""

    ttft_mean_ms: Positive | None = None
    """The mean time to the first token."""
    ttft_p50_ms: Positive | None = None
    """The median time to the first token."""
    ttft_p90_ms: Positive | None = None
    """The P90 time to the first token."""
    ttft_p95_ms: Positive | None = None
    """The P95 time to the first token."""
    ttft_p99_ms: Positive | None = None
    """The P99 time to the first token."""
    tpot_mean_ms: Positive | None = None
    """The mean time per output token."""
    tpot_p50_ms: Positive | None = None
    """The median time per output token."""
    tpot_p90_ms: Positive | None = None
    """The P90 time per output token."""
    tpot_p95_ms: Positive | None = None
    """The P95 time per output token."""
    tpot_p99_ms: Positive | None = None
    """The P99 time per output token."""
    itl_mean_ms: Positive | None = None
    """The mean gap between two chunks."""
    itl_p50_ms: Positive | None = None
    """The median gap between two chunks."""
    itl_p90_ms: Positive | None = None
    """The P90 gap between two chunks."""
    itl_p95_ms: Positive | None = None
    """The P95 gap between two chunks."""
    itl_p99_ms: Positive | None = None
    """The P99 gap between two chunks."""
    e2e_mean_ms: Positive | None = None
    """The mean time to the whole answer."""
    e2e_p50_ms: Positive | None = None
    """The median time to the whole answer."""
    e2e_p90_ms: Positive | None = None
    """The P90 time to the whole answer."""
    e2e_p95_ms: Positive | None = None
    """The P95 time to the whole answer."""
    e2e_p99_ms: Positive | None = None
    """The P99 time to the whole answer."""

    def strictest_ttft(self) -> tuple[float, float] | None:
        """The lowest limit on TTFT in ms, and the share of requests that may be over it."""
        shares = {"mean": 0.5, "p50": 0.5, "p90": 0.1, "p95": 0.05, "p99": 0.01}
        limits = ((getattr(self, f"ttft_{name}_ms"), share) for name, share in shares.items())
        return min((limit for limit in limits if limit[0] is not None), default=None)
