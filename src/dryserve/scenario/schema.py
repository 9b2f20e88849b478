"""Every key of a scenario. `None` means unset: the default then depends on other keys."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

# Far above real use, and small enough that products of them fit the core's 64-bit integers.
MAX_TOKENS = 2**24
MAX_REQUESTS = 100_000_000
MAX_SECONDS = 1_000_000_000
MAX_PRIORITY = 2**31

Tokens = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]
Count = Annotated[int, Meta(ge=1, le=MAX_REQUESTS)]
Positive = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
NotNegative = Annotated[float, Meta(ge=0, le=MAX_SECONDS)]
Duration = Annotated[float, Meta(ge=0.001, le=MAX_SECONDS)]
Text = Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")]
TimeUnit = Literal["s", "ms", "us", "ns"]
WeightDtype = Literal["bf16", "fp16", "fp8", "int8", "int4", "mxfp4", "nvfp4"]
EngineName = Literal["vllm", "sglang", "trtllm"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Lengths(Section, frozen=True, kw_only=True):
    """`min` and `max` for uniform lengths, or `mean` and `sd` for log-normal ones."""

    min: Tokens | None = None
    max: Tokens | None = None
    mean: Annotated[float, Meta(ge=1, le=MAX_TOKENS)] | None = None
    sd: Annotated[float, Meta(ge=0, le=MAX_TOKENS)] | None = None


class Prefix(Section, frozen=True, kw_only=True):
    tokens: Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
    groups: Count = 1


class Stage(Section, frozen=True, kw_only=True):
    rate: NotNegative
    duration_s: Duration


class Workload(Section, frozen=True, kw_only=True):
    """One stream of requests."""

    name: Text | None = None
    rate: Positive | None = None
    concurrency: Count | None = None
    stages: Annotated[list[Stage], Meta(min_length=1)] | None = None
    trace: Text | None = None
    burstiness: Annotated[float, Meta(ge=0.001)] | None = None
    requests: Count | None = None
    duration_s: Duration | None = None
    start_s: NotNegative | None = None
    rate_scale: Positive | None = None
    trace_time_unit: TimeUnit | None = None
    input_tokens: Tokens | Lengths | None = None
    output_tokens: Tokens | Lengths | None = None
    prefix: Prefix | None = None
    distinct_prompts: Count | None = None
    priority: Annotated[int, Meta(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] | None = None


class Engine(Section, frozen=True, kw_only=True):
    """vLLM's flags, whatever the engine. Unset ones take the defaults of the release."""

    name: EngineName = "vllm"
    version: Text | None = None
    max_num_seqs: Tokens | None = None
    max_num_batched_tokens: Tokens | None = None
    max_model_len: Annotated[int, Meta(ge=2, le=MAX_TOKENS)] | None = None
    block_size: Tokens | None = None
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    kv_cache_memory_bytes: Annotated[int, Meta(ge=1, le=2**50)] | None = None
    num_gpu_blocks_override: Annotated[int, Meta(ge=2, le=2**32)] | None = None
    kv_cache_dtype: Literal["auto", "fp8", "fp8_e4m3", "fp8_e5m2"] = "auto"
    enable_prefix_caching: bool | None = None
    enable_chunked_prefill: bool = True
    long_prefill_token_threshold: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] = 0
    async_scheduling: bool | None = None
    scheduling_policy: Literal["fcfs", "priority"] = "fcfs"
    scheduler_reserve_full_isl: bool | None = None
    watermark: Annotated[float, Meta(ge=0, lt=1)] | None = None
    performance_mode: Literal["balanced", "throughput"] | None = None


class Deployment(Section, frozen=True, kw_only=True):
    device: Text
    tp: Count = 1
    pp: Count = 1
    ep: Count = 1
    weight_dtype: WeightDtype | None = None
    usd_per_hour: NotNegative | None = None
    engine: Engine = Engine()


class Slo(Section, frozen=True, kw_only=True):
    ttft_mean_ms: Positive | None = None
    ttft_p50_ms: Positive | None = None
    ttft_p90_ms: Positive | None = None
    ttft_p95_ms: Positive | None = None
    ttft_p99_ms: Positive | None = None
    tpot_mean_ms: Positive | None = None
    tpot_p50_ms: Positive | None = None
    tpot_p90_ms: Positive | None = None
    tpot_p95_ms: Positive | None = None
    tpot_p99_ms: Positive | None = None
    itl_mean_ms: Positive | None = None
    itl_p50_ms: Positive | None = None
    itl_p90_ms: Positive | None = None
    itl_p95_ms: Positive | None = None
    itl_p99_ms: Positive | None = None
    e2e_mean_ms: Positive | None = None
    e2e_p50_ms: Positive | None = None
    e2e_p90_ms: Positive | None = None
    e2e_p95_ms: Positive | None = None
    e2e_p99_ms: Positive | None = None


class Scenario(Section, frozen=True, kw_only=True):
    """A model, its traffic, where it runs and what it must hold. It is checked when it is run."""

    model: Text
    workload: Workload | Annotated[list[Workload], Meta(min_length=1)]
    deployment: Deployment
    slo: Slo = Slo()
    seed: int = 0

    def streams(self) -> list[tuple[str, Workload]]:
        """Each stream, after the key that messages call it by."""
        if isinstance(self.workload, list):
            return [(f"workload.{index}", stream) for index, stream in enumerate(self.workload)]
        return [("workload", self.workload)]

    def default_name(self, index: int) -> str:
        return "default" if len(self.streams()) == 1 else f"stream-{index}"


ScenarioSource = Scenario | dict[str, object] | str | os.PathLike[str]
