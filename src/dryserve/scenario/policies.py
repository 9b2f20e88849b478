"""The gateway's built-in policies, and the settings of each. llm-d's keep its names."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.schema import NotNegative, Positive, Section, Share, Tokens

Amount = Annotated[float, Meta(ge=0.001, le=10**15)]
Whole = Annotated[int, Meta(ge=0, le=2**40)]
Limit = Annotated[int, Meta(ge=1, le=2**53)]  # A huge one is how llm-d users say "none".
Weight = Annotated[float, Meta(ge=-1_000_000, le=1_000_000)]


class Plain(Section, frozen=True):
    """Of a policy that has no settings."""


class PrefixScore(Section, frozen=True, kw_only=True):
    match_length_weight: Share = 0.0
    match_length_scale_tokens: Tokens = 8192


class LoadScore(Section, frozen=True, kw_only=True):
    threshold: Limit = 128


class ActiveScore(Section, frozen=True, kw_only=True):
    idle_threshold: Whole = 0
    max_busy_score: Share = 1.0


class TokenScore(Section, frozen=True, kw_only=True):
    queue_threshold_tokens: Amount = 4_194_304


class Affinity(Section, frozen=True, kw_only=True):
    affinity_threshold: Share = 0.8
    exploration_probability: Share = 0.0
    max_ttft_penalty_ms: NotNegative = 18_000
    peak_prefill_throughput: Positive = 15_928


class Utilization(Section, frozen=True, kw_only=True):
    queue_depth_threshold: Limit = 5
    kv_cache_util_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    metrics_staleness_threshold_s: Annotated[float, Meta(ge=0.001, le=10**9)] = 0.2
    headroom: NotNegative = 0.0


class Concurrency(Section, frozen=True, kw_only=True):
    concurrency_mode: Literal["requests", "tokens", "hybrid"] = "requests"
    max_concurrency: Limit = 100
    max_token_concurrency: Amount = 1_000_000
    headroom: NotNegative = 0.0


class Approximate(Section, frozen=True, kw_only=True):
    """With `auto_tune`, the block size and the capacity are the engine's."""

    auto_tune: bool = True
    block_size_tokens: Tokens = 16
    lru_capacity_per_server: Limit = 31_250
    max_prefix_tokens_to_match: Whole = 131_072
    max_prefix_blocks_to_match: Whole = 2048  # Counts only where the tokens are 0.


class Precise(Section, frozen=True, kw_only=True):
    event_delay_ms: NotNegative = 5.0  # Assumed.
    speculative_indexing: bool = False
    speculative_ttl_s: Positive = 2.0


class Bucket(Section, frozen=True, kw_only=True):
    tokens_per_s: Amount | None = None
    burst_tokens: Amount | None = None
    per_stream: bool = False


class Protection(Section, frozen=True, kw_only=True):
    margin: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    kv_usage: Annotated[float, Meta(gt=0, le=1)] = 0.8
    steer: bool = True


Table = dict[str, type[Section]]

ROUTERS: Table = dict.fromkeys(("llm-d", "round-robin", "random", "least-loaded"), Plain)
SCORERS: Table = {
    "prefix-cache-scorer": PrefixScore,
    "queue-scorer": Plain,
    "kv-cache-utilization-scorer": Plain,
    "running-requests-size-scorer": Plain,
    "load-aware-scorer": LoadScore,
    "active-request-scorer": ActiveScore,
    "token-load-scorer": TokenScore,
    "no-hit-lru-scorer": Plain,
    "session-affinity-scorer": Plain,
    "lora-affinity-scorer": Plain,
}
DETECTORS: Table = {"utilization-detector": Utilization, "concurrency-detector": Concurrency}
FILTERS: Table = {
    "prefix-cache-affinity-filter": Affinity,
    "session-affinity-filter": Plain,
    **DETECTORS,
}
PICKERS: Table = dict.fromkeys(
    ("max-score-picker", "weighted-random-picker", "random-picker"), Plain
)
INDEXES: Table = {"approximate": Approximate, "precise": Precise}
ADMISSIONS: Table = {
    "always": Plain,
    "token-bucket": Bucket,
    "saturation": Plain,
    "slo-aware": Protection,
}
ORDERINGS: Table = dict.fromkeys(("fcfs", "edf", "slo-deadline"), Plain)

BAND_REQUESTS = 5000
BAND_BYTES = 10**9
DEFAULT_WEIGHTS = {"prefix-cache-scorer": 3, "queue-scorer": 2, "kv-cache-utilization-scorer": 2}
