"""A pool of equal replicas: what they are, what they cost, and how long one takes to start."""

from typing import TYPE_CHECKING

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import GGUF_FORMATS, Model
from dryserve.cluster.billing import Billing
from dryserve.cluster.pod import Pod
from dryserve.cluster.room import Room, room_of
from dryserve.cluster.spot import SpotTerms
from dryserve.engine.any_server import start_any_server
from dryserve.engine.mechanism_notes import mechanism_notes, mechanisms_in_use
from dryserve.engine.new_replica import new_replica
from dryserve.engine.replica import Replica
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.network import card_gb_per_s
from dryserve.hardware.step import BatchShape
from dryserve.scenario.buying_rules import check_buying, overflow_chain
from dryserve.scenario.factors import Factors
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import ColdStart, Scenario
from dryserve.workload.request import US_PER_S

if TYPE_CHECKING:
    from dryserve.engine.calibrated import Applied
    from dryserve.engine.fittings import Fittings

# Both assumed. The first covers a node, the image and the engine's own start.
_PROVISION_S = 60.0
_WEIGHTS_GB_PER_S = 1.0


class Pool:
    def __init__(
        self, scenario: Scenario, index: int, table: Constants, factors: Factors | None = None
    ) -> None:
        """`factors` are on trial, in place of those of any calibration that the pool names."""
        self.name = scenario.pool_names()[index]
        self.place, self.keys = scenario.pools()[index]
        self.seed = scenario.seed
        check_buying(self.keys, self.place)
        self.chain = overflow_chain(scenario, self.name)
        self.server, self.warnings = start_any_server(scenario, index)
        self.calibration: Applied | None = None
        if factors or self.keys.calibration:
            self._calibrate(factors)
        self.timer, self.host = self.server.timer(table), self.server.host(table)
        self.assumptions = self.server.assumptions(table)
        if self.keys.slowdown > 1:
            self.assumptions.append(
                f"Steps take {self.keys.slowdown:g} times as long ({self.place}.slowdown)."
            )
        self.fittings = self._fittings(is_split(scenario))
        notes, warnings = mechanism_notes(scenario, index, self.server)
        self.assumptions += notes
        self.warnings += warnings
        self.unvalidated = mechanisms_in_use(scenario, index, self.server)
        self.billing = Billing(
            self.keys, self.place, self.server, scenario.prices, self.timer.idle_watts
        )
        self.warnings += self.billing.warnings
        self.assumptions += self.billing.assumptions
        self.rental = self.billing.rental
        # Of one replica. For an owned one, without the electricity that it uses above idle.
        self.usd_per_hour = self.rental.usd_per_hour if self.rental else None
        self.cold_start_us = self._cold_start_us()
        self.spot = None
        if self.billing.buy == "spot":
            self.spot = SpotTerms(self.keys, self.place, self.cold_start_us)
            self.assumptions += self.spot.assumptions
        self.room = Room()
        if overflow := self.keys.overflow:
            engine, tokens_per_s = self.server.settings, self.prefill_tokens_per_s()
            self.room = room_of(overflow, self.place, scenario, engine, tokens_per_s)
            self.assumptions.append(self.room.note)

        self.pods: list[Pod] = []  # All that it has had.
        self.wanted: list[Pod] = []  # Starting or open.
        self.lost: dict[int, Pod] = {}  # By the place in `losses`.
        self.interruptions = 0
        self.peak_replicas = 0

    @property
    def most_replicas(self) -> int:
        """Not counting any that drain while their successors start."""
        scaling = self.keys.autoscaling
        return scaling.max_replicas if scaling else self.keys.first_replicas

    @property
    def most_serving(self) -> int:
        """That have taken requests at once, as far as the peak tells."""
        if self.spot is None:
            return self.peak_replicas
        return min(self.peak_replicas, self.most_replicas) - self.spot.kept_out

    @property
    def link_gbit_per_s(self) -> float:
        """Of one replica, or with data-parallel attention of one of its ranks."""
        device, layout = self.server.device, self.server.layout
        if not isinstance(device, Gpu):
            return self.keys.network.gbit_per_s
        return 8 * card_gb_per_s(device, layout) * layout.tp * layout.pp

    @property
    def is_interrupted(self) -> bool:
        return self.spot is not None and self.spot.interrupts

    @property
    def may_lose_replicas(self) -> bool:
        return bool(self.keys.losses) or self.is_interrupted

    def new_replica(self, keep_steps: bool = False, index: int = 0) -> Replica:
        """`index` is its place in the fleet, and gives it random numbers of its own."""
        replica = new_replica(self.server, self.timer, self.host, keep_steps)
        if self.fittings:
            self.fittings.fit(replica, self.seed * 65_537 + index)
        return replica

    def prefill_tokens_per_s(self) -> float:
        """Of one replica, on one prompt that fills a step."""
        shape = BatchShape()
        tokens = min(
            self.server.settings.max_num_batched_tokens, self.server.settings.max_model_len
        )
        shape.add(tokens, tokens)
        layout = self.server.layout
        return tokens * layout.pp * layout.dp / self.timer.price(shape, 0)[0]

    def _fittings(self, splits: bool) -> "Fittings | None":
        settings = self.server.settings
        if not (splits or self.keys.kv_offload or settings.speculative or settings.max_loras):
            return None
        from dryserve.engine.fittings import Fittings  # Kept out of start-up.

        return Fittings(self.server, self.keys, self.place, splits)

    def _calibrate(self, factors: Factors | None) -> None:
        from dryserve.engine.calibrated import calibrated, with_factors  # Kept out of start-up.

        if factors:
            self.server = with_factors(self.server, factors)
        elif file := self.keys.calibration:
            self.server, self.calibration, warnings = calibrated(self.server, file, self.place)
            self.warnings += warnings

    def _cold_start_us(self) -> int:
        keys = self.keys
        restarts = self.billing.buy == "spot" or any(loss.replaced for loss in keys.losses)
        if not keys.autoscaling and not restarts:
            if keys.cold_start != ColdStart():
                self.warnings.append(
                    f"{self.place}.cold_start has no effect: the first replicas start ready, and "
                    "only autoscaling, spot or a loss that is replaced starts another."
                )
            return 0
        given = keys.cold_start
        provision_s = _PROVISION_S if given.provision_s is None else given.provision_s
        gb_per_s = given.weights_gb_per_s or _WEIGHTS_GB_PER_S
        gb = _checkpoint_bytes(self.server.model) / 1e9
        seconds = provision_s + gb / gb_per_s
        if given.provision_s is None or given.weights_gb_per_s is None:
            self.assumptions.append(
                f"A cold start takes {seconds:,.0f} s: {provision_s:g} s to provision, then "
                f"{gb:,.1f} GB of weights at {gb_per_s:g} GB/s. Set {self.place}.cold_start."
            )
        return round(seconds * US_PER_S)


def _checkpoint_bytes(model: Model) -> float:
    """What a new replica reads."""
    if model.weight_dtype in GGUF_FORMATS:
        from dryserve.hardware.cpu.weights import weight_bytes  # Not in a GPU run's start-up.

        return weight_bytes(model).total
    return model.weight_bytes() * (2 if model.is_narrowed_from_fp32 else 1)
