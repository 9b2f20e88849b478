"""Load points measured on real GPUs, and the scenarios that replay them."""

import math
from functools import cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from dryserve.catalog.tables import read_rows

DATA = Path(__file__).with_name("data")
LEFT_OUT_FILE = DATA / "left_out.json"  # `make fit` writes it.
METRICS = ("ttft", "tpot", "e2e", "power")

# Runs that went wrong, or whose latency depends on when the client gave up.
_BAD_FLAGS = {"engine_anomaly", "non_monotonic", "ttft_outlier", "little_mismatch", "overloaded"}
# ML.ENERGY publishes no prompt lengths. These are assumed, for each of its prompt sets.
ASSUMED_INPUT_TOKENS = {"lm-arena-chat": 500, "gpqa": 250}
# Assumed too, where a closed loop's length is not given.
_REQUESTS_PER_CLIENT = 10
_STEADY_REQUESTS_PER_CLIENT = 5
_ENGINE_KEYS = (
    "version",
    "kv_cache_dtype",
    "max_num_seqs",
    "max_num_batched_tokens",
    "max_model_len",
    "gpu_memory_utilization",
    "enable_prefix_caching",
    "async_scheduling",
)


class MeasuredRun(Struct, frozen=True, kw_only=True):
    """A row of data/runs.csv. `None` is what the source does not say."""

    name: str
    source: str
    experiment: str
    split: Literal["fit", "open"]
    blis_eval: bool = False
    flags: str = ""
    model: str
    weight_dtype: str
    device: str
    tp: int
    ep: int
    engine: str
    version: str
    kv_cache_dtype: str | None = None
    max_num_seqs: int | None = None
    max_num_batched_tokens: int | None = None
    max_model_len: int | None = None
    gpu_memory_utilization: float | None = None
    enable_prefix_caching: bool | None = None
    async_scheduling: bool | None = None
    stages: str = ""  # An open loop: each is rate x seconds.
    concurrency: int | None = None
    mean_batch: float | None = None  # Where the figures cover only a steady state.
    requests: int | None = None
    lengths: str = ""
    input_mean: float | None = None
    input_sd: float = 0.0
    output_mean: float
    output_sd: float = 0.0
    prefix_tokens: int = 0
    prefix_groups: int = 1
    distinct_prompts: int | None = None
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    e2e_ms: float | None = None
    ttft_p99_ms: float | None = None
    output_tokens_per_s: float | None = None
    watts: float | None = None
    blis_ttft_ms: float | None = None
    blis_e2e_ms: float | None = None
    blis_ttft_p99_ms: float | None = None

    def has(self, flag: str) -> bool:
        return flag in self.flags.split()

    @property
    def is_sound(self) -> bool:
        """An aggregate repeats its stages' rows, so it never counts beside them."""
        return not {*_BAD_FLAGS, "aggregate"} & set(self.flags.split())

    def measured(self) -> dict[str, float]:
        """In ms or watts: those of METRICS that it has or that follow from them, and P99 TTFT."""
        tpot_ms, e2e_ms = self.tpot_ms, self.e2e_ms
        if self.mean_batch and self.output_tokens_per_s:
            tpot_ms = 1000 * self.mean_batch / self.output_tokens_per_s
        if self.ttft_ms and tpot_ms and not e2e_ms:
            e2e_ms = self.ttft_ms + tpot_ms * (self.output_mean - 1)
        values = (self.ttft_ms, tpot_ms, e2e_ms, self.watts)
        found = dict(zip(METRICS, values, strict=True), ttft_p99=self.ttft_p99_ms)
        return {metric: value for metric, value in found.items() if value}

    def scenario(self, prompt_scale: float = 1.0) -> dict[str, object]:
        """`prompt_scale` multiplies a prompt length that had to be assumed."""
        input_mean = self.input_mean or ASSUMED_INPUT_TOKENS[self.lengths] * prompt_scale
        workload = self._load() | {
            "input_tokens": _uniform(input_mean, self.input_sd),
            "output_tokens": _uniform(self.output_mean, self.output_sd),
            "distinct_prompts": self.distinct_prompts,
        }
        if self.prefix_tokens:
            workload["prefix"] = {"tokens": self.prefix_tokens, "groups": self.prefix_groups}
        engine = {key: value for key in _ENGINE_KEYS if (value := getattr(self, key)) is not None}
        return {
            "model": self.model,
            "workload": workload,
            "deployment": {
                "device": self.device,
                "tp": self.tp,
                "ep": self.ep,
                "weight_dtype": self.weight_dtype,
                "engine": {"name": self.engine, **engine},
            },
        }

    def _load(self) -> dict[str, object]:
        if self.stages:
            stages = (map(float, stage.split("x")) for stage in self.stages.split())
            return {"stages": [{"rate": rate, "duration_s": s} for rate, s in stages]}
        if self.mean_batch:
            clients = round(self.mean_batch)
            return {"concurrency": clients, "requests": _STEADY_REQUESTS_PER_CLIENT * clients}
        clients = self.concurrency or self.requests or 1  # With no clients named, all go at once.
        return {"concurrency": clients, "requests": self.requests or _REQUESTS_PER_CLIENT * clients}


@cache
def measured_runs() -> tuple[MeasuredRun, ...]:
    return read_rows("runs.csv", MeasuredRun, DATA)


def _uniform(mean: float, sd: float) -> dict[str, int]:
    """With as much of the spread as fits. A long tail would make the drain outweigh the run."""
    half_range = min(math.sqrt(3) * sd, mean - 1)
    return {"min": round(mean - half_range), "max": round(mean + half_range)}
