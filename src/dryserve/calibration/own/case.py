"""A measured load, and what any factors predict for it."""

import math

from msgspec import Struct

from dryserve.engine.any_server import start_any_server
from dryserve.engine.calibrated import with_factors
from dryserve.engine.cpu.server import CpuServer
from dryserve.engine.server import Server
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.step import BatchShape
from dryserve.results.trust import Load
from dryserve.scenario.factors import Factors
from dryserve.scenario.schema import Scenario
from dryserve.simulation import run

METRICS = ("ttft", "tpot", "e2e")
_LEAST_MS = 1e-3  # Stands for a latency that a run has no sample of.


class Prediction(Struct, frozen=True):
    ms: dict[str, float]  # Means, by metric.
    load: Load
    lost: dict[str, int]  # Requests that were refused or failed, by cause.
    completed: int


class Case:
    """`measured_ms` holds means, by metric."""

    def __init__(self, name: str, scenario: Scenario, measured_ms: dict[str, float]) -> None:
        self.name, self.scenario, self.measured_ms = name, scenario, measured_ms
        self._known: dict[Factors, Prediction] = {}

    @property
    def server(self) -> Server | CpuServer:
        server = start_any_server(self.scenario)[0]
        assert isinstance(server, Server | CpuServer)
        return server

    @property
    def main_metric(self) -> str:
        return next(metric for metric in reversed(METRICS) if metric in self.measured_ms)

    def predict(self, factors: Factors) -> Prediction:
        if factors not in self._known:
            self._known[factors] = self._predict(factors)
        return self._known[factors]

    def log_ratios(self, factors: Factors) -> dict[str, float]:
        """Above 0 where the prediction is too high."""
        predicted = self.predict(factors).ms
        return {name: math.log(predicted[name] / ms) for name, ms in self.measured_ms.items()}

    def errors_pct(self, factors: Factors) -> dict[str, float]:
        return {name: 100 * math.expm1(ratio) for name, ratio in self.log_ratios(factors).items()}

    def _predict(self, factors: Factors) -> Prediction:
        result = run(self.scenario, factors=factors).result
        ms = {metric: getattr(result, f"{metric}_ms").mean or _LEAST_MS for metric in METRICS}
        count, tokens = max(1, result.requests.completed), result.tokens
        replica_s = sum(pool.replica_seconds for pool in result.pools.values())
        in_flight = count * ms["e2e"] / 1000 / replica_s if replica_s else 0.0  # Little's law.
        load = Load(tokens.input / count, tokens.output / count, max(1.0, in_flight))
        return Prediction(ms, load, result.rejections | result.failures, result.requests.completed)


class ModelCase(Case):
    """Of the model alone, with no server around it: one prompt, then one token at a time."""

    def _predict(self, factors: Factors) -> Prediction:
        workload = self.scenario.streams()[0][1]
        prompt, answer = workload.input_tokens, workload.output_tokens
        assert isinstance(prompt, int)
        assert isinstance(answer, int)
        timer = with_factors(self.server, factors).timer(constants())
        prefill, decode = BatchShape(), BatchShape()
        fresh = prompt - (workload.prefix.tokens if workload.prefix else 0)
        for shape, tokens, context in ((prefill, fresh, prompt), (decode, 1, prompt + answer // 2)):
            shape.add(tokens, context)
            if timer.reach:
                shape.add_local(tokens, context, timer.reach, timer.chunked)
        ttft, tpot = (1000 * timer.price(shape, 0)[0] for shape in (prefill, decode))
        ms = {"ttft": ttft, "tpot": tpot, "e2e": ttft + (answer - 1) * tpot}
        return Prediction(ms, Load(prompt, answer, 1.0), {}, 1)
