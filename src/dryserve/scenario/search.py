"""The keys of prices, and of what `plan` chooses among."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.deployment import WeightDtype
from dryserve.scenario.engine import EngineName, KvCacheDtype
from dryserve.scenario.gateway import Policy
from dryserve.scenario.rate_range import RateRange
from dryserve.scenario.values import (
    MAX_REPLICAS,
    Choices,
    Count,
    Positive,
    Section,
    Text,
    Tokens,
)

Remedy = Literal["as-is", "more-cores", "reserved-cores", "blink"]


class Prices(Section, frozen=True, kw_only=True):
    provider: Text | None = None
    """Whose prices to use. Default: the lowest of all."""
    usd_per_gpu_hour: dict[str, Any] = {}
    """Your own, by device. They come first."""


class Search(Section, frozen=True, kw_only=True):
    """What [`plan`](planning.md#plan) chooses among. Other commands ignore it."""

    devices: Choices[Text] | None = None
    """The devices to try. Default: data-centre GPUs and cloud CPUs that have a price and run the
    scenario's engine and format, and any other that the scenario names or prices."""
    tp: Choices[Count] | None = None
    """Sizes of tensor parallelism. Default: all that start within one node; beyond it, those whose
    stages fill whole nodes."""
    pp: Choices[Count] | None = None
    """Numbers of pipeline stages. Default: as for `tp`."""
    ep: Choices[Count] | None = None
    """Numbers of expert groups. Default: as for `tp`."""
    max_replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] = 1000
    """The most replicas of a pool."""
    weight_dtype: Choices[WeightDtype] | None = None
    """Formats to try beside the scenario's own. The flag is `--allow-weights`."""
    kv_cache_dtype: Choices[KvCacheDtype] | None = None
    """The same for the KV cache. The flag is `--allow-kv`."""
    max_num_seqs: Choices[Tokens] | None = None
    """Limits on a step's requests. Default: the engine's, and as many as fit the cache and can
    decode within the TPOT limit."""
    max_num_batched_tokens: Choices[Tokens] | None = None
    """Token budgets. Default: the engine's, 512, 2,048 and 8,192; with an ITL target also 256 and
    1,024."""
    routing: Choices[Policy] | None = None
    """Routers. Default: `llm-d`, `least-loaded` and `round-robin`, unless the scenario sets any of
    its routing."""
    vary: dict[str, Any] = {}
    """Any other dotted key of `deployment` or `gateway`, with a list of its values."""
    engines: Choices[EngineName] | None = None
    """The engines to try. Default: the scenario's; on a CPU, if it names no engine or release, both
    vLLM and llama.cpp."""
    rates: RateRange | Choices[Positive] | None = None
    """Compares the devices over these loads, to find where they [break even](break-even.md)."""
    remedies: Choices[Remedy] | None = None
    """For a GPU's [busy host](planning.md#cores-and-neighbours). Default: all four if it has
    neighbours, else none."""
    roles: Choices[Literal["mixed", "split"]] | None = None
    """One pool, or [a prefill pool and a decode pool](disaggregation.md#in-a-plan). Default: the
    cheaper."""
    dp: Choices[Count] | None = None
    """Numbers of data-parallel ranks. Default: 1, and with latent attention also a rank on every
    GPU of its nodes."""
    max_nodes: Annotated[int, Meta(ge=1, le=128)] | None = None
    """Of one replica. It is searched in doublings. Default: 1, or on a GPU that one node is too
    little of, 2 and then 4."""
