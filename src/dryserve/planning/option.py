"""What a search chooses among."""

import math
from typing import NamedTuple

from msgspec import Struct

from dryserve.planning.trial import Keys, Trial
from dryserve.results.slo import Target
from dryserve.scenario.schema import MAX_REPLICAS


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

    @property
    def keys(self) -> Keys:
        return self.hardware | self.settings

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
    def rank(self) -> tuple[float, int]:
        """At one price, the more precise is the better."""
        return self.usd_per_hour, self.option.narrowed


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
