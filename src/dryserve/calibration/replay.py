"""Replays measured runs through the simulator, on all cores."""

import os
import signal
from collections.abc import Callable, Sequence
from functools import partial
from multiprocessing import Pool
from typing import TypeVar

from msgspec import Struct

from dryserve.calibration.runs import MeasuredRun
from dryserve.engine.server import start_server
from dryserve.hardware.gpu.constants import Constants
from dryserve.results.trust import Likeness, likeness_of
from dryserve.scenario.load import load
from dryserve.simulation import run, simulate
from dryserve.workload.streams import Progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Outcome(Struct, frozen=True):
    run: MeasuredRun
    likeness: Likeness
    predicted: dict[str, float]
    in_flight: float

    def errors_pct(self) -> dict[str, float]:
        """Above 0 where the prediction is too high."""
        measured = self.run.measured()
        return {name: 100 * (self.predicted[name] / value - 1) for name, value in measured.items()}


def replay(
    runs: Sequence[MeasuredRun],
    progress: Progress,
    table: Constants | None = None,
    prompt_scale: float = 1.0,
) -> list[Outcome]:
    """With no `table`, each goes through `dryserve.simulate` as a user's scenario would."""
    return on_all_cores(partial(replay_one, table=table, prompt_scale=prompt_scale), runs, progress)


def replay_one(
    measured: MeasuredRun, table: Constants | None = None, prompt_scale: float = 1.0
) -> Outcome:
    scenario = load(measured.scenario(prompt_scale))
    result = run(scenario, table=table).result if table else simulate(scenario)
    predicted = {
        "ttft": result.ttft_ms.mean,
        "tpot": result.tpot_ms.mean,
        "e2e": result.e2e_ms.mean,
        "power": result.energy.mean_watts,
        "ttft_p99": result.ttft_ms.p99,
    }
    # A run that serves nothing predicts 0, and so counts as wrong by 100%.
    return Outcome(
        measured,
        likeness_of(start_server(scenario)[0], measured.input_mean or 0.0),
        {metric: value or 0.0 for metric, value in predicted.items()},
        result.throughput.requests_per_s * (result.e2e_ms.mean or 0.0) / 1000,
    )


def on_all_cores(
    work: Callable[[Item], Answer], items: Sequence[Item], progress: Progress
) -> list[Answer]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    answers = []
    # Ctrl-C is left to the parent, which then ends the workers.
    with Pool(cores, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        for answer in pool.imap(work, items):
            answers.append(answer)
            progress("runs replayed", len(answers), len(items))
    return answers
