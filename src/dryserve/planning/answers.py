"""What `capacity`, `plan`, `sweep` and `tune` return. docs/planning.md and sweeps.md define it."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from dryserve.results.schema import Result, Trust, Utilisation
from dryserve.results.slo import Target


class Answer(Struct, frozen=True, kw_only=True):
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        data: dict[str, Any] = _for_json(self)
        return data


class Outcome(Answer, frozen=True, kw_only=True):
    """One whole run. `simulate(scenario)` gives `result`."""

    scenario: dict[str, Any]
    result: Result
    targets: list[Target]
    why_not: str | None  # None if it holds; else a phrase, as "P99 TTFT is 412 ms, over 300".


class Load(Answer, frozen=True, kw_only=True):
    """A point of latency against load."""

    scale: float  # Of the scenario's own load.
    rate: float  # Requests a second, over all streams.
    targets: list[Target]
    latency_ms: dict[str, float | None]  # By `ttft_p99`, `tpot_p50` and the like.
    why_not: str | None


class Capacity(Answer, frozen=True, kw_only=True):
    rate: float  # 0 if no load holds.
    scale: float  # Of the scenario's own load.
    concurrency: int | None  # Clients, in a closed loop.
    limit: str | None  # What gives way above it: a key of `slo`, `overload` or `losses`.
    why: str  # The same as a sentence.
    bottleneck: str  # Of the run just above it.
    scenario: dict[str, Any] | None
    result: Result | None
    targets: list[Target]
    curve: list[Load]
    seeds: list[int]
    caveat: str = ""  # Sentences on what the targets do not show, such as requests that are shed.
    notes: list[str] = []


class Quote(Answer, frozen=True, kw_only=True):
    usd_per_gpu_hour: float | None  # None where the device is no GPU.
    provider: str  # Or "your own".
    date: str | None
    usd_per_replica_hour: float | None = None
    host_usd_per_replica_hour: float = 0.0  # Of that, for added or reserved cores and a DPU.


class Side(Answer, frozen=True, kw_only=True):
    """One pool of a candidate."""

    role: str
    label: str
    device: str
    gpus: int
    replicas: int
    price: Quote
    command: str


class Candidate(Outcome, frozen=True, kw_only=True):
    label: str  # As "3 replicas of 2 x H100-SXM".
    device: str
    gpus: int  # In all; 0 on another kind of device.
    replicas: int
    chosen: dict[str, Any]  # The keys that the search set, dotted.
    usd_per_hour: float
    usd_per_month: float
    usd_per_million_output_tokens: float | None
    price: Quote
    seeds: list[int]  # Those on which it held.
    caveat: str  # As in `Capacity`.
    command: str
    bench_command: str
    notes: list[str]  # On its formats, its price and its commands.
    usd_per_million_input_tokens: float | None = None
    sides: list[Side] = []  # If it is split: the prefill pool, and then the decode pool.

    @property
    def pools(self) -> "Sequence[Candidate | Side]":
        return self.sides or (self,)

    @property
    def on_blink(self) -> bool:
        return self.result.host is not None and self.result.host.control == "blink"


class HostCores(Answer, frozen=True, kw_only=True):
    """What one replica of the best plan needs to itself, with no neighbours."""

    needed: int  # The larger of the next two.
    simulated: int  # The fewest with which it holds.
    documented_floor: int  # vLLM's: one for the engine, and for each GPU and API process.
    limit: str | None  # What gives way below `simulated`, as in `Capacity`. None if that is 1.
    seeds: list[int]


class Remedy(Answer, frozen=True, kw_only=True):
    name: str  # As in `search.remedies`.
    candidate: Candidate | None  # The cheapest on any GPU that was found to hold with it.
    why_not: str | None


class Splitting(Answer, frozen=True, kw_only=True):
    split: Candidate | None  # The cheapest with a prefill pool and a decode pool.
    mixed: Candidate | None  # The cheapest whose replicas do both.
    why_not: str | None  # Why `split` is None.


class SlowerSteps(Answer, frozen=True, kw_only=True):
    slowdown: float
    survives: bool
    why_not: str | None
    replicas: int | None  # The fewest that would survive, if any would.
    usd_per_hour: float | None
    instead: str | None = None  # The label of a candidate that survives for less than that.


class Point(Answer, frozen=True, kw_only=True):
    """The cheapest deployment that was found to hold at one rate."""

    rate: float
    label: str
    device: str
    gpus: int
    replicas: int
    usd_per_hour: float
    usd_per_million_tokens: float | None
    utilisation: Utilisation | None  # None unless it was run at this rate, as is the next.
    idle_share: float | None
    held_at_rate: float  # This rate or a higher one, at which it was run on `seeds`.
    seeds: list[int]
    caveat: str  # As in `Capacity`, and on a lower precision.
    trust: Trust
    scenario: dict[str, Any]


class Gap(Answer, frozen=True, kw_only=True):
    rate: float
    why: str


class Curve(Answer, frozen=True, kw_only=True):
    """Each of the rates is among its points or among its gaps."""

    device: str
    kind: Literal["gpu", "cpu", "pim"]
    points: list[Point]
    gaps: list[Gap]


class Change(Answer, frozen=True, kw_only=True):
    """Of the cheapest device, somewhere above `last_rate` and up to `rate`."""

    last_rate: float
    rate: float
    from_device: str
    to_device: str | None  # None if nothing holds from there on.


class BreakEven(Answer, frozen=True, kw_only=True):
    rates: list[float]
    planned_rate: float  # That of the rest of the plan.
    tokens: Literal["output", "input"]  # Those that a cost is for.
    cheapest: list[Point]  # At `rates`, and on each side of every step in cost that was located.
    changes: list[Change]
    curves: list[Curve]
    grain: float  # The most by which a change's `rate` is above its `last_rate`, as a share.


class Plan(Answer, frozen=True, kw_only=True):
    best: Candidate | None
    candidates: list[Candidate]  # The best of each device that holds, cheapest first.
    headroom: float | None = None  # The share of further load that `best` holds, if it has a limit.
    capacity: Capacity | None = None  # Of `best`.
    slower_steps: SlowerSteps | None = None
    next_cheaper: Candidate | None = None  # Of those that cost less, the nearest to holding.
    one_replica_fewer: Candidate | None = None
    default_routing: Candidate | None = None  # `best` behind llm-d, if it has another routing.
    others: list[Candidate] = []  # Further sizes that were run once, for the chart.
    out_of_reach: list[str] = []  # If nothing holds: sentences on why, and on what is achievable.
    closest: Candidate | None = None  # If nothing holds.
    ruled_out: dict[str, str] = {}  # Why, for each device that has no candidate.
    options: int = 0  # Shapes and settings in the search, not counting replicas.
    runs: int = 0
    notes: list[str] = []
    break_even: BreakEven | None = None  # With `search.rates`.
    host_cores: HostCores | None = None  # Of `best`, if that is on GPUs.
    remedies: list[Remedy] = []  # With neighbours: cheapest first, then those that are out.
    splitting: Splitting | None = None  # If it was weighed.


class Row(Answer, frozen=True, kw_only=True):
    values: dict[str, Any]  # Of the keys that vary.
    result: Result | None
    targets: list[Target] = []
    error: str | None = None  # Why the point was refused.


class Sweep(Answer, frozen=True, kw_only=True):
    keys: list[str]
    rows: list[Row]  # The last key varies fastest.
    points: int  # More than the rows if it was interrupted.
    interrupted: bool = False
    model: str | None = None  # Unless it varies.
    notes: list[str] = []


class Score(Answer, frozen=True, kw_only=True):
    """One setting of the keys, over several seeds."""

    values: dict[str, Any]  # Empty for the scenario as it was given.
    mean: float | None
    by_seed: list[float | None]
    why_not: str | None  # It misses the SLO on one of them, or was refused.


class Tuning(Answer, frozen=True, kw_only=True):
    metric: str
    maximise: bool
    ranges: dict[str, tuple[float, float]]
    trials: list[Score]  # On `tuning_seeds`, in order.
    tuning_seeds: list[int]
    held_out_seeds: list[int]
    model: str | None = None
    # On the held-out seeds. None if no trial held the SLO, or if it was interrupted.
    baseline: Score | None = None
    tuned: Score | None = None
    gain: float | None = None  # Of the mean, as a share of the baseline's; above 0 is better.
    gain_interval: tuple[float, float] | None = None  # 95%.
    tuned_is: Literal["better", "worse", "unclear"] | None = None  # Also where the baseline is 0.
    scenario: dict[str, Any] | None = None  # With the tuned values.
    result: Result | None = None  # Of that scenario.
    interrupted: bool = False
    notes: list[str] = []

    @property
    def given_is_better(self) -> bool:
        """The scenario holds as it was given, and clearly beats the best trial."""
        return self.tuned_is == "worse" and self.baseline is not None and not self.baseline.why_not


def _for_json(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Target):
        return _for_json(msgspec.structs.asdict(value)) | {
            "reached_ms": value.reached_ms if math.isfinite(value.reached_ms) else None
        }
    if isinstance(value, Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {_for_json(key): _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # An even `burstiness`, which JSON has no number for.
    if callable(value):  # A policy, by the name that a scenario would give it.
        named = value if hasattr(value, "__qualname__") else type(value)
        return f"{named.__module__}:{named.__qualname__}"
    return value
