"""The keys of disaggregation, speculation, KV offload, LoRA and the network."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.values import MAX_TOKENS, Section, Share, Text

MAX_ADAPTERS = 1_000_000

Role = Literal["both", "prefill", "decode"]
DraftMethod = Literal["eagle", "mtp", "ngram", "draft_model"]
LoraRank = Literal[1, 8, 16, 32, 64, 128, 256, 320, 512]  # Those that vLLM's slots come in.
Adapters = Annotated[int, Meta(ge=1, le=MAX_ADAPTERS)]
Bandwidth = Annotated[float, Meta(ge=0.001, le=1_000_000)]
TokensOrNone = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]


class Network(Section, frozen=True, kw_only=True):
    """What joins nodes, and prefill replicas to decode replicas."""

    gbit_per_s: Bandwidth = 400.0  # Of each GPU's link, one way. Any other replica has one link.
    gpus_per_node: Annotated[int, Meta(ge=1, le=1024)] = 8


class Disaggregation(Section, frozen=True, kw_only=True):
    """llm-d's prefix-based-pd-decider, and its profile for prefill replicas."""

    non_cached_tokens: TokensOrNone = 16  # 0 never splits.
    prompt_tokens: TokensOrNone = 0
    prefill_scorers: dict[Any, Any] | None = None  # As `gateway.scorers`, which is the default.


class Speculative(Section, frozen=True, kw_only=True):
    tokens: Annotated[int, Meta(ge=1, le=64)]
    acceptance: Share  # Of a draft token, given that those before it were accepted.
    method: DraftMethod | None = None
    model: Text | None = None

    @property
    def drafts_by(self) -> DraftMethod:
        return self.method or ("draft_model" if self.model else "eagle")


class Tier(Section, frozen=True, kw_only=True):
    """Of one replica."""

    gib: Annotated[float, Meta(ge=0.001, le=2**30)]
    gb_per_s: Bandwidth | None = None


class KvOffload(Section, frozen=True, kw_only=True):
    host: Tier | None = None
    disk: Tier | None = None


class Lora(Section, frozen=True, kw_only=True):
    """A stream's adapters. The nth most popular is asked for in proportion to n ** -skew."""

    adapters: Adapters
    skew: Annotated[float, Meta(ge=0, le=10)] = 1.0
    rank: Annotated[int, Meta(ge=1, le=512)] = 16
