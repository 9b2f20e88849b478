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
    """The share of the score that is the square of the matched tokens over the scale."""
    match_length_scale_tokens: Tokens = 8192
    """That scale."""


class LoadScore(Section, frozen=True, kw_only=True):
    threshold: Limit = 128
    """The waiting requests at which the score is 0."""


class ActiveScore(Section, frozen=True, kw_only=True):
    idle_threshold: Whole = 0
    """The most requests in flight that count as idle."""
    max_busy_score: Share = 1.0
    """Multiplies the score of a replica that is not idle."""


class TokenScore(Section, frozen=True, kw_only=True):
    queue_threshold_tokens: Amount = 4_194_304
    """The pending tokens at which the score is 0."""


class Affinity(Section, frozen=True, kw_only=True):
    affinity_threshold: Share = 0.8
    """The share of the prompt that a replica must match."""
    exploration_probability: Share = 0.0
    """The chance that it stands aside."""
    max_ttft_penalty_ms: NotNegative = 18_000
    """It stands aside if the matching replicas are this far behind."""
    peak_prefill_throughput: Positive = 15_928
    """Tokens a second, by which pending tokens become that time."""


class Utilization(Section, frozen=True, kw_only=True):
    queue_depth_threshold: Limit = 5
    """The waiting requests at which a replica is saturated."""
    kv_cache_util_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """The KV usage at which it is."""
    metrics_staleness_threshold_s: Annotated[float, Meta(ge=0.001, le=10**9)] = 0.2
    """With metrics older than this, it counts as saturated."""
    headroom: NotNegative = 0.0
    """As a filter, the share by which a replica may exceed the limits."""


class Concurrency(Section, frozen=True, kw_only=True):
    concurrency_mode: Literal["requests", "tokens", "hybrid"] = "requests"
    """Counts requests in flight, pending tokens, or the larger share of the two."""
    max_concurrency: Limit = 100
    """The requests in flight at which a replica is saturated."""
    max_token_concurrency: Amount = 1_000_000
    """The pending tokens at which it is."""
    headroom: NotNegative = 0.0
    """As a filter, the share by which a replica may exceed the limits."""


class Approximate(Section, frozen=True, kw_only=True):
    """The index of where prompts were sent."""

    auto_tune: bool = True
    """Takes the block size and the capacity from the engine."""
    block_size_tokens: Tokens = 16
    """Without `auto_tune`, the size of a block."""
    lru_capacity_per_server: Limit = 31_250
    """Without `auto_tune`, the blocks that it keeps for a replica."""
    max_prefix_tokens_to_match: Whole = 131_072
    """How much of a prompt it matches."""
    max_prefix_blocks_to_match: Whole = 2048
    """The same in blocks, if the tokens are 0."""


class Precise(Section, frozen=True, kw_only=True):
    event_delay_ms: NotNegative = 5.0
    """How long an engine's event takes to arrive. The default is assumed."""
    speculative_indexing: bool = False
    """Fills the gap after routing with guesses."""
    speculative_ttl_s: Positive = 2.0
    """How long a guess lasts."""


class Bucket(Section, frozen=True, kw_only=True):
    tokens_per_s: Amount | None = None
    """Prompt tokens that refill the bucket. Default: half of what the first replicas can prefill,
    assumed."""
    burst_tokens: Amount | None = None
    """Its size. Default: one second's."""
    per_stream: bool = False
    """Each stream has a bucket of its own."""


class Protection(Section, frozen=True, kw_only=True):
    margin: Annotated[float, Meta(ge=0, lt=1)] = 0.1
    """A protected first token within this share of its target tightens the limits."""
    kv_usage: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """A replica with this much of its KV cache in use takes no sheddable request."""
    steer: bool = True
    """It also [narrows the router's choice](gateway.md#slo-aware)."""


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
