"""Measures one load, several, or the default sweep."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from dryserve.errors import InputError
from dryserve.live.measure.client import Client, connect
from dryserve.live.measure.default_sweep import BUDGET_S, sweep_loads
from dryserve.live.measure.discovery import discover
from dryserve.live.measure.doubts import sends_priority
from dryserve.live.measure.driver import Driver
from dryserve.live.measure.endpoint import Endpoint
from dryserve.live.measure.handshake import PATIENCE_S, learn_to_quote, shake_hands
from dryserve.live.measure.loads import (
    Load,
    asks_for_sweep,
    check_comparable,
    checked_load,
    open_traffic,
    with_stream,
)
from dryserve.live.measure.outcome import SCHEMA, Outcome, outcome_of
from dryserve.live.measure.pace import MOST_CLIENTS, find_pace
from dryserve.live.measure.prompts import Form, Template
from dryserve.live.measure.target import Target
from dryserve.live.measure.warm_up import RefusedError, WarmUp
from dryserve.scenario.load import read
from dryserve.scenario.schema import ScenarioSource
from dryserve.simulation import run
from dryserve.workload.streams import Progress, Source
from dryserve.workload.traffic import Traffic

_Opened = tuple[Load, list[Source], Traffic]
_WARM_BATCH = 4
_FEWEST_TO_HALVE = 32  # Clients. Half of fewer would repeat another load of the sweep.


@dataclass(frozen=True, kw_only=True)
class Options:
    served_model: str | None = None
    api_key_env: str | None = None
    prompts: Form | None = None  # By default, the first form that the server takes.
    extra_body: dict[str, Any] = field(default_factory=dict)
    budget_s: float = BUDGET_S  # Of the default sweep.
    compare: bool = False
    keep_segments: bool = False


@dataclass
class Measurement:
    is_sweep: bool
    runs: list[Outcome] = field(default_factory=list)
    interrupted: bool = False

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        runs = [outcome.to_dict() for outcome in self.runs]
        return {"schema": SCHEMA, "runs": runs} if self.is_sweep else runs[0]


def measure(
    url: str,
    scenario: ScenarioSource | None = None,
    options: Options | None = None,
    *,
    points: Sequence[dict[str, object]] = (),
    progress: Progress = lambda label, done, total: None,
    run_async: Callable[[Coroutine[Any, Any, None]], None] = asyncio.run,
) -> Measurement:
    """`points` are dotted keys and their values: each makes a load of the scenario.

    Ctrl-C gives what was measured, or raises `KeyboardInterrupt` if nothing was.
    """
    options = options or Options()
    endpoint = Endpoint(url, options.api_key_env)
    keys = read({} if scenario is None else scenario)
    is_default = not points and asks_for_sweep(keys)
    if is_default:  # Its loads are not known yet, so another stands in for the checks.
        loads = [checked_load(with_stream(keys, {"concurrency": 1}))]
    else:
        loads = [checked_load(read(keys, p.items()), _label(p)) for p in points or [{}]]
    for load in loads if options.compare else ():
        check_comparable(load, progress)
    opened = [(load, *open_traffic(load, progress, options.keep_segments)) for load in loads]
    measurement = Measurement(is_sweep=is_default or bool(points))

    async def measure_all() -> None:
        async with connect(endpoint) as client:
            warm_up = await _prepare(client, loads, options, progress)
            queue, patience_s = opened, None
            if is_default:
                streams = await _size_sweep(warm_up, loads[0], options.budget_s)
                sized = [checked_load(with_stream(keys, s), name) for name, s in streams.items()]
                queue = [(load, *open_traffic(load, progress)) for load in sized]
                patience_s = PATIENCE_S
            for place, each in enumerate(queue, start=1):
                label = "requests answered" + f" in load {place} of {len(queue)}" * (len(queue) > 1)
                done = await _measure_one(warm_up.target, each, patience_s, label, progress)
                while is_default and (fewer := _with_fewer_clients(done)):
                    each = (fewer, *open_traffic(fewer, progress))
                    done = await _measure_one(warm_up.target, each, patience_s, label, progress)
                    done.assumptions.append("With twice the clients, the client fell behind.")
                measurement.runs.append(done)
                measurement.interrupted = done.record.interrupted
                if done.measured.interrupted:
                    break

    try:
        run_async(measure_all())
        if options.compare:
            _compare(measurement.runs, progress)
    except KeyboardInterrupt:
        if not measurement.runs:
            raise
        measurement.interrupted = True
    return measurement


def _label(point: dict[str, object]) -> str:
    return " ".join(f"{key.removeprefix('workload.')}={value}" for key, value in point.items())


async def _prepare(
    client: Client, loads: list[Load], options: Options, progress: Progress
) -> WarmUp:
    """Finds out how to ask the server, and warms it up."""
    forms: list[Form] = ["chat"] if client.endpoint.is_chat else ["ids", "text", "chat"]
    if options.prompts and options.prompts not in forms:
        raise InputError(f"--prompts {options.prompts} conflicts with the chat path in --url.")
    model, limits = await discover(client, options.served_model, loads[0].model)
    if limits.slots and "text" in forms:
        # Random ids may end within a character, and llama.cpp then fails on its own answer.
        forms = ["text", "ids", "chat"]
    target = Target(client, model, limits, Template(forms[0]), options.extra_body)
    await shake_hands(target, [options.prompts] if options.prompts else forms, PATIENCE_S)
    if any(s.session or s.trace for load in loads for _, s in load.scenario.streams()):
        await learn_to_quote(target, PATIENCE_S)
    warm_up = WarmUp(target, PATIENCE_S, progress)
    with suppress(RefusedError):  # A server that sheds or fails is what some come to measure.
        await warm_up.wave(min(_WARM_BATCH, limits.slots or _WARM_BATCH))
    return warm_up


async def _size_sweep(warm_up: WarmUp, given: Load, budget_s: float) -> dict[str, dict[str, int]]:
    """Within the limits that the server gives, and those of the scenario."""
    limits, pools = warm_up.target.limits, [pool for _, pool in given.scenario.pools()]
    contexts = [limits.context_tokens, *(pool.engine.max_model_len for pool in pools)]
    limits = replace(limits, context_tokens=min(filter(None, contexts), default=None))
    seats = sum((pool.engine.max_num_seqs or MOST_CLIENTS) * pool.first_replicas for pool in pools)
    most_clients = min(filter(None, (MOST_CLIENTS, seats, limits.slots)))
    pace = await find_pace(warm_up, limits, most_clients, budget_s)
    return sweep_loads(pace, budget_s)


def _with_fewer_clients(done: Outcome) -> Load | None:
    """A small model on a GPU can outrun one Python process, and `calibrate` rejects such a run."""
    keys, measured = done.load.keys, done.measured
    clients, requests = keys["workload"]["concurrency"], keys["workload"]["requests"]
    if measured.interrupted or not measured.client_fell_behind or clients < _FEWEST_TO_HALVE:
        return None
    halved = {"concurrency": clients // 2, "requests": requests // clients * (clients // 2)}
    return checked_load(with_stream(keys, halved), done.load.name)


async def _measure_one(
    target: Target, opened: _Opened, patience_s: float | None, label: str, progress: Progress
) -> Outcome:
    load, sources, traffic = opened
    counts = [source.expected_requests or 0 for source in sources]
    total = sum(counts) if all(counts) else None
    timeouts_s = [source.workload.timeout_s or patience_s for source in sources]
    driver = Driver(target, traffic, timeouts_s, sends_priority(load.scenario))
    record = await driver.run(lambda: progress(label, traffic.answered, total))
    return outcome_of(load, sources, record, target, traffic.shares_prefixes)


def _compare(runs: list[Outcome], progress: Progress) -> None:
    for outcome in runs:
        if outcome.measured.interrupted:
            outcome.warnings.append("It is not compared, since only a part of its load was sent.")
            continue
        try:
            outcome.simulated = run(outcome.load.scenario, progress=progress).result
        except InputError as error:  # The measurement is worth keeping all the same.
            outcome.warnings.append(f"It is not compared, since `simulate` refuses it: {error}")
