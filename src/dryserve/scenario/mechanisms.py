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

    gbit_per_s: Bandwidth = 400.0
    """Of each GPU's link, one way, and no more than a PCIe card's slot carries. A CPU or CENT
    replica has one link."""
    gpus_per_node: Annotated[int, Meta(ge=1, le=1024)] = 8
    """On several nodes, `tp` must divide it or be a multiple of it."""


class Disaggregation(Section, frozen=True, kw_only=True):
    """llm-d's prefix-based-pd-decider, and its profile for prefill replicas."""

    non_cached_tokens: TokensOrNone = 16
    """The fewest uncached prompt tokens for which a request is split. 0 never splits, and is
    llm-d's own default."""
    prompt_tokens: TokensOrNone = 0
    """The shortest prompt that is split."""
    prefill_scorers: dict[Any, Any] | None = None
    """The scorers that pick a prefill replica. Default: `gateway.scorers`."""


class Speculative(Section, frozen=True, kw_only=True):
    tokens: Annotated[int, Meta(ge=1, le=64)]
    """Drafts for each request in a step."""
    acceptance: Share
    """The chance that a draft is accepted, given that those before it were. It depends on the text,
    so measure it."""
    method: DraftMethod | None = None
    """What [makes the drafts](speculation.md#methods). Default: `eagle`, or `draft_model` if
    `model` is set."""
    model: Text | None = None
    """The draft model, named as the scenario's is. With `eagle`, only the checkpoint for the
    printed command."""

    @property
    def drafts_by(self) -> DraftMethod:
        return self.method or ("draft_model" if self.model else "eagle")


class Tier(Section, frozen=True, kw_only=True):
    """A tier of one replica, in host memory or on disk."""

    gib: Annotated[float, Meta(ge=0.001, le=2**30)]
    """Its capacity."""
    gb_per_s: Bandwidth | None = None
    """How fast KV is read from it. Default: 25 for each GPU from the host, and 5 from disk; both
    assumed."""


class KvOffload(Section, frozen=True, kw_only=True):
    host: Tier | None = None
    """The tier in host memory."""
    disk: Tier | None = None
    """The tier on disk."""


class Lora(Section, frozen=True, kw_only=True):
    """A stream's adapters."""

    adapters: Adapters
    """How many. No two streams share one, and a session keeps its own."""
    skew: Annotated[float, Meta(ge=0, le=10)] = 1.0
    """The nth most popular is asked for in proportion to `n ** -skew`. 0 is even."""
    rank: Annotated[int, Meta(ge=1, le=512)] = 16
    """Of each."""
