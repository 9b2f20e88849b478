"""Every key of a scenario. `None` means unset: the default then depends on other keys.

The text under a key describes it in the JSON Schema and the reference: see descriptions.py.
"""

import os
from collections.abc import Mapping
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
    """Give `min` and `max` for uniform draws, or `mean` and `sd` for log-normal ones."""

    min: Tokens | None = None
    """The least."""
    max: Tokens | None = None
    """The most, which can be drawn too."""
    mean: Annotated[float, Meta(ge=1, le=MAX_TOKENS)] | None = None
    """The mean. Draws are rounded, and at least 1."""
    sd: Annotated[float, Meta(ge=0, le=MAX_TOKENS)] | None = None
    """The standard deviation."""


class Prefix(Section, frozen=True, kw_only=True):
    tokens: Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
    """Its length. It is part of `input_tokens`: with log-normal lengths only the rest varies, so
    the whole prompt keeps its mean and sd."""
    groups: Count = 1
    """How many there are. Each request draws one at random."""


class Stage(Section, frozen=True, kw_only=True):
    rate: NotNegative
    """Requests a second. 0 is a pause."""
    duration_s: Duration
    """How long it lasts."""


class Seconds(Section, frozen=True, kw_only=True):
    """Drawn as lengths are."""

    min: NotNegative | None = None
    """With `max`, for uniform times."""
    max: NotNegative | None = None
    """The longest of those."""
    mean: Duration | None = None
    """With `sd`, for log-normal times."""
    sd: NotNegative | None = None
    """Their standard deviation."""


class Session(Section, frozen=True, kw_only=True):
    turns: Annotated[int, Meta(ge=1, le=MAX_TURNS)] | Lengths
    """Requests in a session."""
    think_s: NotNegative | Seconds = 0.0
    """From the end of an answer to the next turn."""
    added_tokens: Tokens | Lengths | None = None
    """What the user or the tool adds in each later turn. Default: as the first prompt, less its
    prefix."""


class Cycle(Section, frozen=True, kw_only=True):
    swing: Share
    """The rate goes between `1 - swing` and `1 + swing` times its own."""
    period_s: Annotated[float, Meta(ge=1, le=MAX_SECONDS)] = 86_400.0
    """From one peak to the next."""
    peak_s: NotNegative | None = None
    """When it peaks. Default: halfway through the period."""


class Spike(Section, frozen=True, kw_only=True):
    start_s: NotNegative
    """When it starts."""
    duration_s: Duration
    """How long it lasts."""
    factor: Annotated[float, Meta(ge=0, le=1_000_000)]
    """What it multiplies the rate by."""


class Slo(Section, frozen=True, kw_only=True):
    """Limits on latency, in ms. [Results](results.md#the-slo) says how they are judged."""

    ttft_mean_ms: Positive | None = None
    """The mean time to the first token."""
    ttft_p50_ms: Positive | None = None
    """The median time to the first token."""
    ttft_p90_ms: Positive | None = None
    """The P90 time to the first token."""
    ttft_p95_ms: Positive | None = None
    """The P95 time to the first token."""
    ttft_p99_ms: Positive | None = None
    """The P99 time to the first token."""
    tpot_mean_ms: Positive | None = None
    """The mean time per output token."""
    tpot_p50_ms: Positive | None = None
    """The median time per output token."""
    tpot_p90_ms: Positive | None = None
    """The P90 time per output token."""
    tpot_p95_ms: Positive | None = None
    """The P95 time per output token."""
    tpot_p99_ms: Positive | None = None
    """The P99 time per output token."""
    itl_mean_ms: Positive | None = None
    """The mean gap between two chunks."""
    itl_p50_ms: Positive | None = None
    """The median gap between two chunks."""
    itl_p90_ms: Positive | None = None
    """The P90 gap between two chunks."""
    itl_p95_ms: Positive | None = None
    """The P95 gap between two chunks."""
    itl_p99_ms: Positive | None = None
    """The P99 gap between two chunks."""
    e2e_mean_ms: Positive | None = None
    """The mean time to the whole answer."""
    e2e_p50_ms: Positive | None = None
    """The median time to the whole answer."""
    e2e_p90_ms: Positive | None = None
    """The P90 time to the whole answer."""
    e2e_p95_ms: Positive | None = None
    """The P95 time to the whole answer."""
    e2e_p99_ms: Positive | None = None
    """The P99 time to the whole answer."""

    def strictest_ttft(self) -> tuple[float, float] | None:
        """The lowest limit on TTFT in ms, and the share of requests that may be over it."""
        shares = {"mean": 0.5, "p50": 0.5, "p90": 0.1, "p95": 0.05, "p99": 0.01}
        limits = ((getattr(self, f"ttft_{name}_ms"), share) for name, share in shares.items())
        return min((limit for limit in limits if limit[0] is not None), default=None)


class Workload(Section, frozen=True, kw_only=True):
    """One stream of requests. It has one load: `rate`, `concurrency`, `stages` or `trace`. When
    sending stops, the run drains."""

    name: Text | None = None
    """Its name in the results. Default: `default`, or `stream-N` in a list."""
    rate: Positive | None = None
    """Requests a second. The first is sent at time 0."""
    concurrency: Count | None = None
    """Clients that each send again as soon as their last request ends."""
    stages: Annotated[list[Stage], Meta(min_length=1)] | None = None
    """Rates that follow one another."""
    trace: Text | None = None
    """A [file of requests](traces.md) to replay."""
    burstiness: Annotated[float, Meta(ge=0.001)] | None = None
    """The shape of the gamma gaps, as in `vllm bench serve`: 1 is Poisson, less is burstier, and
    `.inf` is even. Default: 1."""
    requests: Count | None = None
    """How many to send. Default: 1,000, or the whole trace."""
    duration_s: Duration | None = None
    """Instead of `requests`, how long to send for. Of a trace, in its own seconds."""
    start_s: NotNegative | None = None
    """How far into the trace to start, in its own seconds. Default: 0."""
    rate_scale: Positive | None = None
    """Replays the trace this many times as fast. Default: 1."""
    trace_time_unit: TimeUnit | None = None
    """The unit of a trace's numeric times. Default: detected."""
    input_tokens: Tokens | Lengths | None = None
    """A prompt's length. Default: 1,024, or 256 for an encoder."""
    output_tokens: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] | Lengths | None = None
    """An answer's length. End-of-sequence is ignored. An [encoder](encoders.md) has none, and takes
    0. Default: 128."""
    prefix: Prefix | None = None
    """Each prompt starts with a shared prefix. Streams never share one with each other."""
    distinct_prompts: Count | None = None
    """Cycles through a pool of this many prompts. Output lengths are still drawn afresh."""
    priority: Priority | None = None
    """Larger matters more (llm-d's sign, the opposite of vLLM's), and below 0 may be shed. [The
    gateway](gateway.md#admission) reads it, and so does vLLM with `scheduling_policy: priority`.
    Default: 0."""
    preset: Preset | None = None
    """The [lengths of a kind of traffic](traffic.md#presets). `input_tokens` and `output_tokens`
    replace its own."""
    session: Session | None = None
    """Each arrival starts a [conversation or an agent loop](traffic.md#sessions)."""
    cycle: Cycle | None = None
    """A [cosine](traffic.md#cycles-and-spikes) that multiplies `rate`."""
    spikes: list[Spike] | None = None
    """Spells that multiply `rate`."""
    timeout_s: Duration | None = None
    """The client [leaves](traffic.md#tenants) if the whole answer takes longer. Default: never."""
    pool: Text | None = None
    """The name of the only [pool](cluster.md#pools) that may serve it. Default: any."""
    slo: Slo | None = None
    """Its own targets. `{}` is none. Default: the scenario's."""
    loop: bool | None = None
    """For a trace with no times: start again at its end, with new prefixes. Default: false."""
    lora: Lora | None = None
    """The [adapters](lora.md) that it asks for."""


class Engine(Section, frozen=True, kw_only=True):
    """vLLM's flags, whatever the engine. The result's `engine` shows what the defaults came to.
    Those here are vLLM's for a decoder on a GPU: [CPUs](cpu.md#engines),
    [CENT](cent.md#under-traffic) and [encoders](encoders.md#batching) have their own."""

    name: EngineName = "vllm"
    """SGLang and TensorRT-LLM are [approximations](startup.md#sglang-and-tensorrt-llm), and
    llama.cpp is for CPUs. The flag is `--engine`."""
    version: Text | None = None
    """Any version takes the [rules](startup.md#releases) of the nearest known release, with a
    warning. Default: `0.35.0`."""
    max_num_seqs: Tokens | None = None
    """Requests in a step. Default: 1,024, or 256 where the default token budget is 2,048."""
    max_num_batched_tokens: Tokens | None = None
    """Tokens in a step. Default: 16,384 from 160 GiB (0.35.0), 8,192 from 70 GiB except on an A100,
    else 2,048."""
    max_model_len: Annotated[int, Meta(ge=2, le=MAX_TOKENS)] | None = None
    """A prompt this long is rejected, and an answer that reaches it is cut short. Both are counted
    in the warnings. Default: the model's context, or with a warning the longest that fits the
    cache."""
    block_size: Tokens | None = None
    """Tokens in a KV block. One that does not divide by 16 gets a warning. A recurrent model raises
    it until a block holds a state. Default: by release."""
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The share of memory that the engine may use. Default: by release."""
    kv_cache_memory_bytes: Bytes | None = None
    """The cache's size on each GPU. More than fits is allowed, with a warning."""
    num_gpu_blocks_override: Annotated[int, Meta(ge=2, le=2**32)] | None = None
    """The cache's size in blocks. More than fits is allowed, with a warning."""
    kv_cache_dtype: KvCacheDtype = "auto"
    """`auto` is the checkpoint's. The fp8 formats take one byte an element, and the rest are
    [narrower](offload.md#compression)."""
    enable_prefix_caching: bool | None = None
    """Reuses the KV of a prefix that was seen before. Default: true, but for recurrent models false
    before 0.35.0."""
    enable_chunked_prefill: bool = True
    """Lets a prompt be split over several steps."""
    long_prefill_token_threshold: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] = 0
    """The largest chunk of one prompt. 0 is no cap."""
    async_scheduling: bool | None = None
    """Schedules a step while the last one runs. Default: by release."""
    scheduling_policy: Literal["fcfs", "priority"] = "fcfs"
    """The order of the queue: by arrival, or by the stream's `priority`."""
    scheduler_reserve_full_isl: bool | None = None
    """Admits a request only if its whole prompt fits. Default: by release."""
    watermark: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """The share of blocks that admission leaves free. Default: 0."""
    performance_mode: Literal["balanced", "throughput"] | None = None
    """`throughput` doubles the defaults of `max_num_seqs` and `max_num_batched_tokens`. Default:
    `balanced`."""
    ubatch_size: Tokens | None = None
    """llama.cpp's micro-batch. Default: 512."""
    max_batch_wait_ms: Annotated[float, Meta(ge=0, le=3_600_000)] | None = None
    """How long an encoder may hold an input for a larger batch. Default: 0."""
    enforce_eager: bool = False
    """No CUDA graphs: the [host](host.md#threads) launches every kernel, and their memory goes to
    the cache."""
    api_server_count: Annotated[int, Meta(ge=1, le=256)] = 1
    """API processes, which share the tokenising and streaming."""
    tokenizer_mode: Literal["auto", "slow"] = "auto"
    """`slow` is a tokenizer in pure Python."""
    speculative: Speculative | None = None
    """[Speculative decoding](speculation.md)."""
    max_loras: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """[LoRA](lora.md) slots on the GPU, and so the adapters in a batch. Default: 1."""
    max_cpu_loras: Adapters | None = None
    """Adapters that are kept in host memory. Default: `max_loras`."""
    max_lora_rank: LoraRank | None = None
    """The rank of a slot. Default: the least that holds every stream's."""


class Autoscaling(Section, frozen=True, kw_only=True):
    """Kubernetes' [HPA](cluster.md#autoscaling). Give `queue_length`, `kv_usage` or both: the one
    that asks for more wins."""

    max_replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)]
    """The most replicas."""
    min_replicas: Replicas = 1
    """The fewest. 0 scales to zero."""
    queue_length: Annotated[float, Meta(ge=0.001, le=MAX_REQUESTS)] | None = None
    """The target for a replica's waiting requests. Those at the gateway count too, shared evenly
    among the pools that they may use."""
    kv_usage: Annotated[float, Meta(ge=0.001, le=1)] | None = None
    """The target for the share of a replica's KV cache in use."""
    period_s: Annotated[float, Meta(ge=0.1, le=MAX_SECONDS)] = 15.0
    """Between decisions."""
    scale_up_window_s: NotNegative = 0.0
    """It grows only to the least that was advised within this long."""
    scale_down_window_s: NotNegative = 300.0
    """It shrinks only to the most that was advised within this long."""


class ColdStart(Section, frozen=True, kw_only=True):
    provision_s: NotNegative | None = None
    """Getting a node and the image, and the engine's own start. Default: 60, assumed."""
    weights_gb_per_s: Annotated[float, Meta(ge=0.001, le=1_000_000)] | None = None
    """The rate at which one replica reads the checkpoint. Default: 1, assumed."""


class Loss(Section, frozen=True, kw_only=True):
    at_s: NotNegative
    """When. After the last answer, or with no such replica, there is a warning instead."""
    replica: Replicas | None = None
    """Its number in the pool. Default: the oldest."""
    replaced: bool = True
    """Whether another is started at once, as a Deployment would. An autoscaler may start one in any
    case."""


class Deployment(Section, frozen=True, kw_only=True):
    """One pool of equal replicas. Weights that do not fit are refused, with the arithmetic and the
    smallest split that would fit. So are [splits](startup.md#splits) and settings that the engine
    would not start with."""

    device: Text
    """A name from `dryserve list devices`: a GPU, a [CPU](cpu.md), [CENT](cent.md) or a [MIG
    slice](buying.md#mig-slices). Or the `.json` file of a [probed machine](probe.md)."""
    tp: Count = 1
    """GPUs in tensor parallel. On a CPU, vLLM's ranks; on CENT, the devices of a group."""
    pp: Count = 1
    """Pipeline stages, each of `tp` GPUs."""
    ep: Count = 1
    """Groups of a stage's GPUs that whole experts are dealt out to. `ep` equal to `tp` is vLLM's
    `--enable-expert-parallel`."""
    weight_dtype: WeightDtype | None = None
    """The weights' [format](models.md#number-formats). `q8_0` and `q4_k_m` are llama.cpp's.
    Default: the checkpoint's."""
    usd_per_hour: NotNegative | None = None
    """The price of one whole replica. Default: the catalogue's [price](planning.md#prices)."""
    engine: Engine = Engine()
    """The server and its flags."""
    name: Text | None = None
    """Its name in the results, and for a stream's `pool`. Default: `default`, or `pool-N` in a
    list."""
    replicas: Replicas | None = None
    """How many there are at the start. Default: 1, or `min_replicas` if that is more."""
    autoscaling: Autoscaling | None = None
    """Adds and removes replicas with the load."""
    cold_start: ColdStart = ColdStart()
    """How long [a new replica](cluster.md#cold-start-and-cost) takes."""
    losses: list[Loss] = []
    """Replicas that [fail](cluster.md#losing-a-replica) during the run."""
    slowdown: Annotated[float, Meta(ge=1, le=MAX_SLOWDOWN)] = 1.0  # Less could beat physics.
    """Every step takes this many times as long, on the device and on the host."""
    cpu: CpuShare | None = None
    """Of a CPU device: a replica's share of the machine."""
    pim: PimSystem | None = None
    """Of CENT: the system's size, mapping and design."""
    buy: Buy | None = None
    """How it is [paid for](buying.md). A `spot` or `owned` section implies it. Default:
    `on-demand`, or `owned` for a device that cannot be rented."""
    spot: Spot | None = None
    """The interruptions of [spot](buying.md#spot) replicas."""
    owned: Owned | None = None
    """What owned hardware costs."""
    overflow: Overflow | None = None
    """Another pool that [takes its excess](cluster.md#overflow)."""
    host: HostKeys = HostKeys()
    """The CPU that drives the GPUs, its neighbours, or Blink."""
    calibration: Text | None = None
    """The file of factors that [`calibrate`](calibrate.md) fitted to your server."""
    role: Role = "both"
    """A pool may [only prefill](disaggregation.md). Beside one that does, `both` is the same as
    `decode`."""
    dp: Annotated[int, Meta(ge=1, le=1024)] = 1
    """[Ranks](nodes.md#data-parallel-attention) of `tp` GPUs, each with its own requests, scheduler
    and cache. They share the experts, so `ep` must be `tp x dp`."""
    network: Network = Network()
    """What joins [nodes](nodes.md), and prefill replicas to decode replicas."""
    kv_offload: KvOffload | None = None
    """[Tiers](offload.md#offload) that keep more prefixes than the GPU's cache."""
    lora_load_gb_per_s: Bandwidth | None = None
    """How fast an adapter goes from disk to host memory. From there to a GPU it is an assumed 25.
    Default: 1, assumed."""

    @property
    def first_replicas(self) -> int:
        if self.replicas is not None:
            return self.replicas
        return max(1, self.autoscaling.min_replicas) if self.autoscaling else 1


class Band(Section, frozen=True, kw_only=True):
    """The queue of one priority. An unset key is that of the next more general band."""

    priority: Priority | Literal["sheddable", "any"]
    """The requests that it is for."""
    max_requests: Count | None = None
    """The most that may wait in it. Default: 5,000."""
    max_bytes: Bytes | None = None
    """The same in bytes. Default: 1 GB."""
    fairness: Literal["global-strict", "round-robin"] | None = None
    """Its own `fairness`."""
    ordering: Policy = None
    """Its own `ordering`."""


class FlowControl(Section, frozen=True, kw_only=True):
    """llm-d's [queue at the gateway](gateway.md#flow-control)."""

    fairness: Literal["global-strict", "round-robin"] = "global-strict"
    """`global-strict` takes the best request of any flow, and `round-robin` the flows in turn."""
    ordering: Policy = "fcfs"
    """By arrival; by the TTL's end, or the client's time-out if sooner (`edf`); or by arrival plus
    TTFT target (`slo-deadline`)."""
    max_requests: Count | None = None
    """In all bands together. A newcomer that does not fit is rejected."""
    max_bytes: Bytes | None = None
    """The same, at four bytes a token."""
    ttl_s: NotNegative = 60.0
    """The longest wait. 0 is no limit."""
    no_replica_ttl_s: NotNegative | None = None
    """The same while no replica is ready. Each change starts a new wait, within the longer of the
    two. Default: `ttl_s`."""
    ceiling: Positive = 1.0
    """The saturation at which a band is held back."""
    lowest_ceiling: NotNegative | None = None
    """Spreads the bands' ceilings down to this."""
    holdback_by: Literal["rank", "value"] = "rank"
    """Whether they are spread by the rank or the value of the priorities named or seen, and 0."""
    bands: list[Band] = []
    """Settings for single priorities."""


class Gateway(Section, frozen=True, kw_only=True):
    """[Routing, admission and flow control](gateway.md). A policy is a name, or a section with its
    `name` and its [settings](scenario.md#settings-of-policies)."""

    routing: Policy = None
    """Which replica gets a request. `least-loaded` is the one with the fewest in flight. Default:
    `llm-d`."""
    scorers: dict[Any, Any] | None = None
    """Of [`llm-d` routing](gateway.md#llm-d-routing): each name to its weight, or to a section of
    `weight` and settings. It replaces the default. Default: `prefix-cache-scorer` 3, `queue-scorer`
    2 and `kv-cache-utilization-scorer` 2."""
    filters: list[Policy] | None = None
    """They narrow the replicas before those are scored."""
    picker: Policy = None
    """How the scores choose a replica. Ties for the highest are broken at random. Default:
    `max-score-picker`."""
    prefix_index: Policy = None
    """How the gateway [knows what is cached](gateway.md#prefix-index). Default: `approximate`."""
    admission: Policy = None
    """Which requests are [rejected](gateway.md#admission). Default: `always`."""
    saturation: Policy = None
    """The detector that `saturation` admission and flow control read. Default:
    `utilization-detector`."""
    flow_control: bool | FlowControl | None = None
    """Holds requests at the gateway while the pool is saturated. Default: false."""
    epp_config: Text | None = None
    """The file of [your EndpointPickerConfig](gateway.md#your-own-endpointpickerconfig)."""
    scrape_interval_ms: Annotated[float, Meta(ge=1, le=3_600_000)] = 50.0
    """How often each replica's metrics are read."""
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    """Of a request whose [replica is lost](cluster.md#losing-a-replica)."""
    disaggregation: Disaggregation | None = None
    """When a request goes to a [prefill pool](disaggregation.md)."""


class Prices(Section, frozen=True, kw_only=True):
    provider: Text | None = None
    """Whose prices to use. Default: the lowest of all."""
    usd_per_gpu_hour: dict[str, Any] = {}
    """Your own, by device. They come first."""


class Search(Section, frozen=True, kw_only=True):
    """What [`plan`](planning.md#plan) chooses among. Other commands ignore it."""

    devices: Choices[Text] | None = None
    """The devices to try. Default: data-centre GPUs and cloud CPUs that have a price and run the
    scenario's engine and format, and any other that the scenario names or prices."""
    tp: Choices[Count] | None = None
    """Sizes of tensor parallelism. Default: all that start within one node; beyond it, those whose
    stages fill whole nodes."""
    pp: Choices[Count] | None = None
    """Numbers of pipeline stages. Default: as for `tp`."""
    ep: Choices[Count] | None = None
    """Numbers of expert groups. Default: as for `tp`."""
    max_replicas: Annotated[int, Meta(ge=1, le=MAX_REPLICAS)] = 1000
    """The most replicas of a pool."""
    weight_dtype: Choices[WeightDtype] | None = None
    """Formats to try beside the scenario's own. The flag is `--allow-weights`."""
    kv_cache_dtype: Choices[KvCacheDtype] | None = None
    """The same for the KV cache. The flag is `--allow-kv`."""
    max_num_seqs: Choices[Tokens] | None = None
    """Limits on a step's requests. Default: the engine's, and as many as fit the cache and can
    decode within the TPOT limit."""
    max_num_batched_tokens: Choices[Tokens] | None = None
    """Token budgets. Default: the engine's, 512, 2,048 and 8,192; with an ITL target also 256 and
    1,024."""
    routing: Choices[Policy] | None = None
    """Routers. Default: `llm-d`, `least-loaded` and `round-robin`, unless the scenario sets any of
    its routing."""
    vary: dict[str, Any] = {}
    """Any other dotted key of `deployment` or `gateway`, with a list of its values."""
    engines: Choices[EngineName] | None = None
    """The engines to try. Default: the scenario's; on a CPU, if it names no engine or release, both
    vLLM and llama.cpp."""
    rates: RateRange | Choices[Positive] | None = None
    """Compares the devices over these loads, to find where they [break even](break-even.md)."""
    remedies: Choices[Remedy] | None = None
    """For a GPU's [busy host](planning.md#cores-and-neighbours). Default: all four if it has
    neighbours, else none."""
    roles: Choices[Literal["mixed", "split"]] | None = None
    """One pool, or [a prefill pool and a decode pool](disaggregation.md#in-a-plan). Default: the
    cheaper."""
    dp: Choices[Count] | None = None
    """Numbers of data-parallel ranks. Default: 1, and with latent attention also a rank on every
    GPU of its nodes."""
    max_nodes: Annotated[int, Meta(ge=1, le=128)] | None = None
    """Of one replica. It is searched in doublings. Default: 1, or on a GPU that one node is too
    little of, 2 and then 4."""


class Scenario(Section, frozen=True, kw_only=True):
    """A model, its traffic, where it runs and what it must hold. It is checked when it is run."""

    model: Text
    """A name from `dryserve list models`, a Hugging Face id, or the path of a `config.json`."""
    workload: Workload | Annotated[list[Workload], Meta(min_length=1)]
    """One stream of requests, or a list of them."""
    deployment: Deployment | Choices[Deployment] | None = None
    """One pool of equal replicas, or a list of them."""
    slo: Slo = Slo()
    """The latency targets."""
    seed: int = 0
    """Fixes every random draw. One seed gives byte-identical output, in both builds."""
    gateway: Gateway = Gateway()
    """What stands between the clients and the replicas."""
    prices: Prices = Prices()
    """What a GPU [costs](planning.md#prices)."""
    search: Search = Search()
    """What `plan` chooses among."""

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


ScenarioSource = Scenario | Mapping[str, object] | str | os.PathLike[str]
