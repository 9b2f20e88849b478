"""A scenario, and all its sections. `None` means unset: the default then depends on other keys.

The text under a key describes it in the JSON Schema and the reference: see descriptions.py.
"""

import os
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

from dryserve.scenario.buying import Buy as Buy, Overflow as Overflow, Owned as Owned, Spot as Spot
from dryserve.scenario.cpu import CpuShare as CpuShare
from dryserve.scenario.deployment import (
    Autoscaling as Autoscaling,
    ColdStart as ColdStart,
    Deployment as Deployment,
    Loss as Loss,
    WeightDtype as WeightDtype,
)
from dryserve.scenario.engine import (
    CompressedKv as CompressedKv,
    Engine as Engine,
    EngineName as EngineName,
    KvCacheDtype as KvCacheDtype,
)
from dryserve.scenario.gateway import (
    Band as Band,
    FlowControl as FlowControl,
    Gateway as Gateway,
    Policy as Policy,
)
from dryserve.scenario.host import HostKeys as HostKeys
from dryserve.scenario.mechanisms import (
    Adapters as Adapters,
    Bandwidth as Bandwidth,
    Disaggregation as Disaggregation,
    KvOffload as KvOffload,
    Lora as Lora,
    LoraRank as LoraRank,
    Network as Network,
    Role as Role,
    Speculative as Speculative,
)
from dryserve.scenario.pim import PimSystem as PimSystem
from dryserve.scenario.rate_range import RateRange as RateRange
from dryserve.scenario.search import Prices as Prices, Remedy as Remedy, Search as Search
from dryserve.scenario.slo import Slo as Slo
from dryserve.scenario.values import (
    MAX_PRIORITY as MAX_PRIORITY,
    MAX_REPLICAS as MAX_REPLICAS,
    MAX_REQUESTS as MAX_REQUESTS,
    MAX_SECONDS as MAX_SECONDS,
    MAX_SLOWDOWN as MAX_SLOWDOWN,
    MAX_TOKENS as MAX_TOKENS,
    MAX_TURNS as MAX_TURNS,
    Bytes as Bytes,
    Choices as Choices,
    Count as Count,
    Duration as Duration,
    NotNegative as NotNegative,
    Positive as Positive,
    Priority as Priority,
    Processes as Processes,
    Replicas as Replicas,
    Section as Section,
    Share as Share,
    Text as Text,
    Tokens as Tokens,
)
from dryserve.scenario.workload import (
    Cycle as Cycle,
    Lengths as Lengths,
    Prefix as Prefix,
    Preset as Preset,
    Seconds as Seconds,
    Session as Session,
    Spike as Spike,
    Stage as Stage,
    TimeUnit as TimeUnit,
    Workload as Workload,
)


class Scenario(Section, frozen=True, kw_only=True):
    """A model, its traffic, where it runs and what it must hold. It is checked when it is run."""

    model: Text
    """A name from `dryserve list models`, a Hugging Face id, or the path of a `config.json`."""
    workload: Workload | Annotated[list[Workload], Meta(min_length=1)]
    """One stream of requests, or a list of them."""
    deployment: Deployment | Choices[Deployment] | None = None
    """One pool of equal replicas, or a list of them."""
    slo: Slo = Slo()
    """The latency targets."""
    seed: int = 0
    """Fixes every random draw. One seed gives byte-identical output, in both builds."""
    gateway: Gateway = Gateway()
    """What stands between the clients and the replicas."""
    prices: Prices = Prices()
    """What a GPU [costs](planning.md#prices)."""
    search: Search = Search()
    """What `plan` chooses among."""

    def streams(self) -> list[tuple[str, Workload]]:
        """Each stream, after the key that messages call it by."""
        if isinstance(self.workload, list):
            return [(f"workload.{index}", stream) for index, stream in enumerate(self.workload)]
        return [("workload", self.workload)]

    def default_name(self, index: int) -> str:
        return "default" if len(self.streams()) == 1 else f"stream-{index}"

    def pools(self) -> list[tuple[str, Deployment]]:
        """Each pool, after the key that messages call it by."""
        if isinstance(self.deployment, list):
            return [(f"deployment.{index}", pool) for index, pool in enumerate(self.deployment)]
        return [("deployment", self.deployment)] if self.deployment else []

    def pool_names(self) -> list[str]:
        pools = self.pools()
        return [
            pool.name or ("default" if len(pools) == 1 else f"pool-{index}")
            for index, (_, pool) in enumerate(pools)
        ]


ScenarioSource = Scenario | Mapping[str, object] | str | os.PathLike[str]
