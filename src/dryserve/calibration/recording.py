"""A simulated run, boiled down to a few steps that can be priced again under other constants.

A mean latency is the time that requests spend waiting, so it scales as the steps that they wait
through do. Those steps are sampled by that time, and a few quantiles of them are kept.
"""

from bisect import bisect_left
from itertools import accumulate
from random import Random

from msgspec import Struct

from dryserve.calibration.repricing import Steps, packed
from dryserve.calibration.runs import MeasuredRun
from dryserve.engine.host import Host, front_end_us
from dryserve.engine.server import Server, start_server
from dryserve.engine.tally import Step
from dryserve.hardware.gpu.constants import Constants
from dryserve.hardware.gpu.step_time import StepTimer
from dryserve.scenario.load import load
from dryserve.simulation import run

_SAMPLES = 600
_KEPT = 12


class Recording(Struct, frozen=True, kw_only=True):
    measured: MeasuredRun
    server: Server
    table: Constants  # What it was simulated with.
    front_end_ms: float  # The part of TTFT that no fitted constant moves.
    waiting_ms: float  # The part that is spent in steps.
    tpot_ms: float
    watts: float
    before_first_token: list[list[int]]
    while_decoding: list[list[int]]
    throughout: list[list[int]]


class Replay:
    """Predicts a run's metrics from its recording."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        server, table = recording.server, recording.table
        priced_by = (server.timer(table), server.host(table), server.settings.async_scheduling)
        self._first = Steps(recording.before_first_token, *priced_by)
        self._later = Steps(recording.while_decoding, *priced_by)
        self._all = Steps(recording.throughout, *priced_by)

    def predict(self, metric: str, timer: StepTimer, host: Host) -> float:
        recording = self.recording
        if metric == "ttft":
            in_steps_ms = recording.waiting_ms * self._first.time_ratio(timer, host)
            return recording.front_end_ms + int(host.hand_over_us) / 1000 + in_steps_ms
        if metric == "tpot":
            return recording.tpot_ms * self._later.time_ratio(timer, host)
        if metric == "e2e":
            decoding_ms = self.predict("tpot", timer, host) * (recording.measured.output_mean - 1)
            return self.predict("ttft", timer, host) + decoding_ms
        above_idle = recording.watts - timer.idle_watts
        return timer.idle_watts + above_idle * self._all.power_ratio(timer, host)


def record(measured: MeasuredRun, table: Constants) -> Recording:
    scenario = load(measured.scenario())
    done = run(scenario, keep_steps=True, table=table)
    server, _ = start_server(scenario)
    requests, result = [request for request in done.requests if request.completed], done.result
    front_end_ms = sum(int(front_end_us(r.input_tokens)) for r in requests) / len(requests) / 1000
    before_us = round(front_end_ms * 1000) + int(server.host(table).hand_over_us)
    return Recording(
        measured=measured,
        server=server,
        table=table,
        front_end_ms=front_end_ms,
        waiting_ms=(result.ttft_ms.mean or 0.0) - before_us / 1000,
        tpot_ms=result.tpot_ms.mean or 0.0,
        watts=result.energy.mean_watts or 0.0,
        before_first_token=_typical(
            done.steps, [(int(r.arrival_us) + before_us, int(r.first_token_us)) for r in requests]
        ),
        while_decoding=_typical(
            done.steps, [(int(r.first_token_us), int(r.end_us)) for r in requests]
        ),
        throughout=_typical(done.steps, [(0, int(done.steps[-1].end_us))]),
    )


def _typical(steps: list[Step], spans_us: list[tuple[int, int]]) -> list[list[int]]:
    random = Random(0)
    weights = list(accumulate(max(0, end - start) for start, end in spans_us))
    moments_us = [
        random.uniform(*span) for span in random.choices(spans_us, cum_weights=weights, k=_SAMPLES)
    ]
    drawn = [steps[bisect_left(steps, us, key=lambda step: int(step.end_us))] for us in moments_us]
    drawn.sort(key=lambda step: (int(step.shape.tokens), int(step.shape.decode_context)))
    stride = _SAMPLES // _KEPT
    return [packed(step.shape, step.graph_tokens) for step in drawn[stride // 2 :: stride]]
