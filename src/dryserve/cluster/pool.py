"""A pool of equal replicas: what they are, what they cost, and how long one takes to start."""

from dryserve.catalog.prices import OWN, price_of
from dryserve.cluster.pod import Pod
from dryserve.engine.replica import Replica
from dryserve.engine.server import start_server
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.power import power_assumptions
from dryserve.hardware.gpu.rates import rate_assumptions
from dryserve.hardware.step import BatchShape
from dryserve.scenario.schema import Prices, Scenario
from dryserve.workload.request import US_PER_S

# Both assumed. The first covers a node, the image and the engine's own start.
_PROVISION_S = 60.0
_WEIGHTS_GB_PER_S = 1.0


class Pool:
    def __init__(self, scenario: Scenario, index: int, table: Constants) -> None:
        self.name = scenario.pool_names()[index]
        self.place, self.keys = scenario.pools()[index]
        self.server, self.warnings = start_server(scenario, index)
        self.timer, self.host = self.server.timer(table), self.server.host(table)
        model, gpu, layout = self.server.model, self.server.gpu, self.server.layout
        self.assumptions = [
            *rate_assumptions(model, gpu, layout.gpus),
            *power_assumptions(gpu, table.fitted),
        ]
        if self.keys.slowdown > 1:
            self.assumptions.append(
                f"Steps take {self.keys.slowdown:g} times as long ({self.place}.slowdown)."
            )
        self.usd_per_hour = self._price(scenario.prices)  # Of one replica.
        self.cold_start_us = self._cold_start_us()

        self.pods: list[Pod] = []  # All that it has had.
        self.wanted: list[Pod] = []  # Starting or open.
        self.lost: dict[int, Pod] = {}  # By the place in `losses`.
        self.peak_replicas = 0

    def new_replica(self, keep_steps: bool = False) -> Replica:
        server = self.server
        return Replica(server.settings, self.timer, server.gpu.family, keep_steps, self.host)

    def prefill_tokens_per_s(self) -> float:
        """Of one replica, on one prompt that fills a step."""
        shape = BatchShape()
        tokens = min(
            self.server.settings.max_num_batched_tokens, self.server.settings.max_model_len
        )
        shape.add(tokens, tokens)
        return tokens * self.server.layout.pp / self.timer.price(shape, 0)[0]

    def _price(self, keys: Prices) -> float | None:
        gpu = self.server.gpu
        price = price_of(gpu.name, keys)
        if self.keys.usd_per_hour is not None:
            return self.keys.usd_per_hour
        if price is None:
            where = f" at {keys.provider}" if keys.provider else ""
            self.warnings.append(
                f"The catalogue has no price for {gpu.name}{where}: set {self.place}.usd_per_hour."
            )
            return None
        if price.provider != OWN:
            which = "" if self.place == "deployment" else f" for {gpu.name}"
            which += " by that provider" * bool(keys.provider)
            self.assumptions.append(
                f"${price.usd_per_gpu_hour:.2f} a GPU-hour is the lowest on-demand price "
                f"listed{which} ({price.provider}, {price.date})."
            )
        return price.usd_per_gpu_hour * self.server.layout.gpus

    def _cold_start_us(self) -> int:
        keys = self.keys
        if not keys.autoscaling and not any(loss.replaced for loss in keys.losses):
            return 0
        given = keys.cold_start
        provision_s = _PROVISION_S if given.provision_s is None else given.provision_s
        gb_per_s = given.weights_gb_per_s or _WEIGHTS_GB_PER_S
        gb = self.server.model.weight_bytes() / 1e9
        seconds = provision_s + gb / gb_per_s
        if given.provision_s is None or given.weights_gb_per_s is None:
            self.assumptions.append(
                f"A cold start takes {seconds:,.0f} s: {provision_s:g} s to provision, then "
                f"{gb:,.1f} GB of weights at {gb_per_s:g} GB/s. Set {self.place}.cold_start."
            )
        return round(seconds * US_PER_S)
