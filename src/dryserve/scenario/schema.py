"""Every key of a scenario. `None` means unset: the default then depends on other keys."""

import os
from typing import Annotated, Any, Literal

from msgspec import Meta

from dryserve.scenario.buying import Buy, Overflow, Owned, Spot
from dryserve.scenario.cpu import CpuShare
from dryserve.scenario.host import HostKeys
from dryserve.scenario.mechanisms import (
    Adapters,
    Bandwidth,
    Disaggregation,
    KvOffload,
    Lora,
    LoraRank,
    Network,
    Role,
    Speculative,
)
from dryserve.scenario.pim import PimSystem
from dryserve.scenario.rate_range import RateRange
from dryserve.scenario.values import (
    MAX_PRIORITY as MAX_PRIORITY,
    MAX_REPLICAS as MAX_REPLICAS,
    MAX_REQUESTS as MAX_REQUESTS,
    MAX_SECONDS as MAX_SECONDS,
    MAX_SLOWDOWN as MAX_SLOWDOWN,
    MAX_TOKENS as MAX_TOKENS,
    MAX_TURNS as MAX_TURNS,
    Bytes as Bytes,
    Choices as Choices,
    Count as Count,
    Duration as Duration,
    NotNegative as NotNegative,
    Positive as Positive,
    Priority as Priority,
    Processes as Processes,
    Replicas as Replicas,
    Section as Section,
    Share as Share,
    Text as Text,
    Tokens as Tokens,
)

Policy = Any  # A name, a section of `name` and settings, or a callable: see policies.py.
TimeUnit = Literal["s", "ms", "us", "ns"]
WeightDtype = Literal["bf16", "fp16", "fp8", "int8", "int4", "mxfp4", "nvfp4", "q8_0", "q4_k_m"]
Preset = Literal["chat", "code", "rag", "reasoning", "summarising"]
EngineName = Literal["vllm", "sglang", "trtllm", "llama.cpp"]
Remedy = Literal["as-is", "more-cores", "reserved-cores", "blink"]
CompressedKv = Literal[
    "nvfp4",
    "int4_per_token_head",
    "turboquant_k8v4",
    "turboquant_4bit_nc",
    "turboquant_k3v4_nc",
    "turboquant_3bit_nc",
]
KvCacheDtype = Literal["auto", "fp8", "fp8_e4m3", "fp8_e5m2", CompressedKv]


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


class Seconds(Section, frozen=True, kw_only=True):
    """Drawn as `Lengths` are."""

    min: NotNegative | None = None
    max: NotNegative | None = None
    mean: Duration | None = None
    sd: NotNegative | None = None


class Session(Section, frozen=True, kw_only=True):
    turns: Annotated[int, Meta(ge=1, le=MAX_TURNS)] | Lengths
    think_s: NotNegative | Seconds = 0.0
    added_tokens: Tokens | Lengths | None = None


class Cycle(Section, frozen=True, kw_only=True):
    swing: Share
    period_s: Annotated[float, Meta(ge=1, le=MAX_SECONDS)] = 86_400.0
    peak_s: NotNegative | None = None


class Spike(Section, frozen=True, kw_only=True):
    start_s: NotNegative
    duration_s: Duration
    factor: Annotated[float, Meta(ge=0, le=1_000_000)]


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

    def strictest_ttft(self) -> tuple[float, float] | None:
        """The lowest limit on TTFT in ms, and the share of requests that may be over it."""
        shares = {"mean": 0.5, "p50": 0.5, "p90": 0.1, "p95": 0.05, "p99": 0.01}
        limits = ((getattr(self, f"ttft_{name}_ms"), share) for name, share in shares.items())
        return min((limit for limit in limits if limit[0] is not None), default=None)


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
    output_tokens: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] | Lengths | None = None  # 0: encoders.
    prefix: Prefix | None = None
    distinct_prompts: Count | None = None
    priority: Priority | None = None
    preset: Preset | None = None
    session: Session | None = None
    cycle: Cycle | None = None
    spikes: list[Spike] | None = None
    timeout_s: Duration | None = None
    pool: Text | None = None
    slo: Slo | None = None
    loop: bool | None = None
    lora: Lora | None = None


class Engine(Section, frozen=True, kw_only=True):
    """vLLM's flags, whatever the engine. Unset ones take the defaults of the release."""

    name: EngineName = "vllm"
    version: Text | None = None
    max_num_seqs: Tokens | None = None
    max_num_batched_tokens: Tokens | None = None
    max_model_len: Annotated[int, Meta(ge=2, le=MAX_TOKENS)] | None = None
    block_size: Tokens | None = None
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    kv_cache_memory_bytes: Bytes | None = None
    num_gpu_blocks_override: Annotated[int, Meta(ge=2, le=2**32)] | None = None
    kv_cache_dtype: KvCacheDtype = "auto"
    enable_prefix_caching: bool | None = None
    enable_chunked_prefill: bool = True
    long_prefill_token_threshold: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] = 0
    async_scheduling: bool | None = None
    scheduling_policy: Literal["fcfs", "priority"] = "fcfs"
    scheduler_reserve_full_isl: bool | None = None
    watermark: Annotated[float, Meta(ge=0, lt=1)] | None = None
    performance_mode: Literal["balanced", "throughput"] | None = None
    ubatch_size: Tokens | None = None  # llama.cpp's alone.
    max_batch_wait_ms: Annotated[float, Meta(ge=0, le=3_600_000)] | None = None  # Of an encoder.
    enforce_eager: bool = False
    api_server_count: Annotated[int, Meta(ge=1, le=256)] = 1
    tokenizer_mode: Literal["auto", "slow"] = "auto"
    speculative: Speculative | None = None
    max_loras: Annotated[int, Meta(ge=1, le=4096)] | None = None
    max_cpu_loras: Adapters | None = None
    max_lora_rank: LoraRank | None = None


class Autoscaling(Section, frozen=True, kw_only=True):
    """Kubernetes' HPA. `queue_length` and `kv_usage` are targets for the mean replica."""

    max_replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)]
    min_replicas: Replicas = 1
    queue_length: Annotated[float, Meta(ge=0.001, le=MAX_REQUESTS)] | None = None
    kv_usage: Annotated[float, Meta(ge=0.001, le=1)] | None = None
    period_s: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS)] = 15.0
    scale_up_window_s: NotNegative = 0.0
    scale_down_window_s: NotNegative = 300.0


class ColdStart(Section, frozen=True, kw_only=True):
    provision_s: NotNegative | None = None
    weights_gb_per_s: Annotated[float, Meta(ge=0.001, le=1_000_000)] | None = None


class Loss(Section, frozen=True, kw_only=True):
    at_s: NotNegative
    replica: Replicas | None = None
    replaced: bool = True


class Deployment(Section, frozen=True, kw_only=True):
    """One pool of equal replicas."""

    device: Text
    tp: Count = 1
    pp: Count = 1
    ep: Count = 1
    weight_dtype: WeightDtype | None = None
    usd_per_hour: NotNegative | None = None
    engine: Engine = Engine()
    name: Text | None = None
    replicas: Replicas | None = None
    autoscaling: Autoscaling | None = None
    cold_start: ColdStart = ColdStart()
    losses: list[Loss] = []
    slowdown: Annotated[float, Meta(ge=1, le=MAX_SLOWDOWN)] = 1.0  # Less could beat physics.
    cpu: CpuShare | None = None
    pim: PimSystem | None = None
    buy: Buy | None = None
    spot: Spot | None = None
    owned: Owned | None = None
    overflow: Overflow | None = None
    host: HostKeys = HostKeys()
    calibration: Text | None = None
    role: Role = "both"
    dp: Annotated[int, Meta(ge=1, le=1024)] = 1
    network: Network = Network()
    kv_offload: KvOffload | None = None
    lora_load_gb_per_s: Bandwidth | None = None

    @property
    def first_replicas(self) -> int:
        if self.replicas is not None:
            return self.replicas
        return max(1, self.autoscaling.min_replicas) if self.autoscaling else 1


class Band(Section, frozen=True, kw_only=True):
    """The queue of one priority. An unset key is that of the next more general band."""

    priority: Priority | Literal["sheddable", "any"]
    max_requests: Count | None = None
    max_bytes: Bytes | None = None
    fairness: Literal["global-strict", "round-robin"] | None = None
    ordering: Policy = None


class FlowControl(Section, frozen=True, kw_only=True):
    """llm-d's queue at the gateway. A TTL of 0 is none."""

    fairness: Literal["global-strict", "round-robin"] = "global-strict"
    ordering: Policy = "fcfs"
    max_requests: Count | None = None
    max_bytes: Bytes | None = None
    ttl_s: NotNegative = 60.0
    no_replica_ttl_s: NotNegative | None = None
    ceiling: Positive = 1.0
    lowest_ceiling: NotNegative | None = None
    holdback_by: Literal["rank", "value"] = "rank"
    bands: list[Band] = []


class Gateway(Section, frozen=True, kw_only=True):
    routing: Policy = None
    scorers: dict[Any, Any] | None = None  # A policy's name to its weight, or to its settings.
    filters: list[Policy] | None = None
    picker: Policy = None
    prefix_index: Policy = None
    admission: Policy = None
    saturation: Policy = None
    flow_control: bool | FlowControl | None = None
    epp_config: Text | None = None
    scrape_interval_ms: Annotated[float, Meta(ge=1, le=3_600_000)] = 50.0
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    disaggregation: Disaggregation | None = None


class Prices(Section, frozen=True, kw_only=True):
    provider: Text | None = None
    usd_per_gpu_hour: dict[str, Any] = {}  # By device. catalog/prices.py checks them.


class Search(Section, frozen=True, kw_only=True):
    """What `plan` chooses among."""

    devices: Choices[Text] | None = None
    tp: Choices[Count] | None = None
    pp: Choices[Count] | None = None
    ep: Choices[Count] | None = None
    max_replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] = 1000
    weight_dtype: Choices[WeightDtype] | None = None
    kv_cache_dtype: Choices[KvCacheDtype] | None = None
    max_num_seqs: Choices[Tokens] | None = None
    max_num_batched_tokens: Choices[Tokens] | None = None
    routing: Choices[Policy] | None = None
    vary: dict[str, Any] = {}  # Any other key, and its values.
    engines: Choices[EngineName] | None = None
    rates: RateRange | Choices[Positive] | None = None
    remedies: Choices[Remedy] | None = None  # For a GPU's host.
    roles: Choices[Literal["mixed", "split"]] | None = None
    dp: Choices[Count] | None = None
    max_nodes: Annotated[int, Meta(ge=1, le=128)] | None = None  # Of one replica.


class Scenario(Section, frozen=True, kw_only=True):
    """A model, its traffic, where it runs and what it must hold. It is checked when it is run."""

    model: Text
    workload: Workload | Annotated[list[Workload], Meta(min_length=1)]
    deployment: Deployment | Choices[Deployment] | None = None  # Only `plan` does without.
    slo: Slo = Slo()
    seed: int = 0
    gateway: Gateway = Gateway()
    prices: Prices = Prices()
    search: Search = Search()

    def streams(self) -> list[tuple[str, Workload]]:
        """Each stream, after the key that messages call it by."""
        if isinstance(self.workload, list):
            return [(f"workload.{index}", stream) for index, stream in enumerate(self.workload)]
        return [("workload", self.workload)]

    def default_name(self, index: int) -> str:
        return "default" if len(self.streams()) == 1 else f"stream-{index}"

    def pools(self) -> list[tuple[str, Deployment]]:
        """Each pool, after the key that messages call it by."""
        if isinstance(self.deployment, list):
            return [(f"deployment.{index}", pool) for index, pool in enumerate(self.deployment)]
        return [("deployment", self.deployment)] if self.deployment else []

    def pool_names(self) -> list[str]:
        pools = self.pools()
        return [
            pool.name or ("default" if len(pools) == 1 else f"pool-{index}")
            for index, (_, pool) in enumerate(pools)
        ]


ScenarioSource = Scenario | dict[str, object] | str | os.PathLike[str]
