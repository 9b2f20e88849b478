"""What a search chooses among."""

import math
from typing import NamedTuple

from msgspec import Struct

from dryserve.planning.remedies import AS_IS
from dryserve.planning.trial import Keys, Trial
from dryserve.results.slo import Target
from dryserve.scenario.schema import MAX_REPLICAS

Rank = tuple[float, tuple[int, bool, int]]  # The lower is the better.


class SideBounds(Struct, frozen=True):
    """Of an option that could only prefill, or only decode."""

    engine: str
    weight_dtype: str
    kv_dtype: str
    fewest: dict[str, int]  # By each role that it can take.


class Option(Struct, frozen=True, kw_only=True):
    """A replica, and the gateway in front of it."""

    device: str
    hardware: Keys  # What it is made of.
    settings: Keys = {}
    routing: Keys = {}  # Set only where there is a choice of replicas.
    usd_per_hour: float
    fewest: int = 1  # Replicas that physics allows.
    narrowed: int = 0  # How many of its formats are less precise than the scenario's.
    place: int = 0  # Among the options of its hardware, the likeliest first.
    idle: list[Target] = []  # The least that each can come to.
    is_owned: bool = False  # Its price is then that of an idle one.
    kept: tuple[str, ...] = ()  # Of `hardware`, those that only carry over the scenario's own.
    remedy: str = AS_IS
    host: Keys = {}  # Those that the remedy sets.
    on_blink: bool = False
    # Options of one ladder differ only in their host, and a higher rung does at least as well.
    ladder: str = ""
    rung: int = 0  # From 1.
    as_side: SideBounds | None = None

    @property
    def keys(self) -> Keys:
        return self.hardware | self.settings | self.host

    @property
    def drawbacks(self) -> tuple[int, bool, int]:
        """At one price, the better is the more precise, then one that exists, then the plainer."""
        return self.narrowed, self.on_blink, self.rung

    @property
    def idle_strain(self) -> float:
        return max((target.reached_ms / target.limit_ms for target in self.idle), default=0.0)

    def replicas_within(self, usd_per_hour: float) -> int:
        if usd_per_hour >= self.usd_per_hour * MAX_REPLICAS:
            return MAX_REPLICAS
        return math.floor(usd_per_hour / self.usd_per_hour + 1e-9)


class Sized(NamedTuple):
    option: Option
    replicas: int

    @property
    def keys(self) -> Keys:
        routing = self.option.routing if self.replicas > 1 else {}
        return self.option.keys | {"deployment.replicas": self.replicas} | routing

    @property
    def chosen(self) -> Keys:
        return {key: value for key, value in self.keys.items() if key not in self.option.kept}

    @property
    def usd_per_hour(self) -> float:
        return round(self.option.usd_per_hour * self.replicas, 9)

    @property
    def rank(self) -> Rank:
        return self.usd_per_hour, self.option.drawbacks

    def ties_with(self, other: "Sized") -> bool:
        """In all but its rung, where further cores are free."""
        is_alike = self.option.drawbacks[:2] == other.option.drawbacks[:2]
        return is_alike and self.usd_per_hour == other.usd_per_hour


class Found(NamedTuple):
    sized: Sized
    trials: list[Trial]  # The hardest first.

    @property
    def usd_per_hour(self) -> float:
        """With the electricity that an owned one used, which only a run can tell."""
        result = self.trials[0].result
        if self.sized.option.is_owned and result and result.cost.usd_per_hour is not None:
            return result.cost.usd_per_hour
        return self.sized.usd_per_hour

    @property
    def rank(self) -> Rank:
        """By its whole bill."""
        return self.usd_per_hour, self.sized.option.drawbacks
