"""A measured run as the few steps that decide it, so that the fit need not simulate."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.calibration.cpu.runs import CpuRun
from dryserve.calibration.cpu.scores import Signed, signed_errors
from dryserve.engine.any_server import start_any_server
from dryserve.engine.cpu.server import CpuServer
from dryserve.hardware.cpu.constants import EngineConstants
from dryserve.hardware.step import BatchShape
from dryserve.scenario.load import load


class Case(Struct, frozen=True):
    run: CpuRun
    server: CpuServer
    steps: dict[str, list[tuple[float, BatchShape]]]  # By metric: how many of each shape.

    def predicted_ms(self, fitted: EngineConstants) -> dict[str, float]:
        server = replace(self.server, fitted=fitted)
        timer, host = server.timer(), server.host()
        before_us = float(host.front_end_us(self.run.lengths[0]))
        before_us += fitted.host.hand_over_us if fitted.host else 0.0  # Unrounded, to have a slope.
        found = {}
        for metric, steps in self.steps.items():
            us = before_us if metric == "ttft" else 0.0
            for count, shape in steps:
                host_us = host.step_us + host.step_us_per_sequence * float(shape.sequences)
                us += count * (1e6 * timer.price(shape, 0)[0] + host_us)
            found[metric] = us / 1000
        return found

    def errors(self, fitted: EngineConstants) -> Signed:
        return signed_errors(self.predicted_ms(fitted), self.run.measured_ms())


def case_of(run: CpuRun) -> Case:
    server, _ = start_any_server(load(run.scenario()))
    assert isinstance(server, CpuServer)
    steps = {"ttft": _prefill(run), "tpot": _decode(run)}
    return Case(run, server, {metric: steps[metric] for metric in run.measured_ms()})


def _prefill(run: CpuRun) -> list[tuple[float, BatchShape]]:
    prompt, budget, steps = run.lengths[0], run.max_num_batched_tokens, []
    for done in range(0, prompt, budget):
        shape = BatchShape()
        shape.add(min(budget, prompt - done), min(done + budget, prompt))
        steps.append((1.0, shape))
    return steps


def _decode(run: CpuRun) -> list[tuple[float, BatchShape]]:
    """While a request decodes, each other slot takes in a prompt, but for those of its own step."""
    (prompt, output), others = run.lengths, run.concurrency
    decode = BatchShape()
    decode.add_decodes(others, others * (prompt + output // 2))
    if others == 1:
        return [(1.0, decode)]
    in_step = run.max_num_batched_tokens // prompt
    mixed = BatchShape()
    mixed.add_decodes(decode.sequences // 2, decode.decode_context // 2)
    for _ in range(in_step):
        mixed.add(prompt, prompt)
    share = max(0.0, others / in_step - 1) / output
    return [(1 - share, decode), (share, mixed)]
