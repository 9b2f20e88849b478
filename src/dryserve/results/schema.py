"""The result of a run. docs/results.md defines each field."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from dryserve.engine.settings import EngineSettings


class RequestCounts(Struct, frozen=True):
    arrived: int
    completed: int
    rejected: int
    unfinished: int


class TokenCounts(Struct, frozen=True):
    input: int
    output: int


class Latency(Struct, frozen=True):
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None


class Throughput(Struct, frozen=True):
    requests_per_s: float
    output_tokens_per_s: float


class Kv(Struct, frozen=True, omit_defaults=True):
    capacity_tokens: int
    prefix_hit_rate: float
    preemptions: int
    # With offload: the parts of `prefix_hit_rate`, by device, host and disk.
    tier_hit_rates: dict[str, float] = {}


class Speculation(Struct, frozen=True, kw_only=True):
    """Over the steps in which a request had drafts, as vLLM's metrics count them."""

    tokens_per_step: float
    acceptance_rate: float  # Accepted over drafted.


class Disaggregated(Struct, frozen=True, kw_only=True):
    """Of the completed requests that another replica prefilled."""

    requests: int
    transferred_gb: float
    wait_ms: Latency  # From the end of the prefill until the decode side has room.
    transfer_ms: Latency
    link_busy: float  # The share of time in use, in the pool where it is highest.


class LoraUse(Struct, frozen=True, kw_only=True):
    adapters: int  # That were asked for.
    loads_from_host: int
    loads_from_disk: int
    load_share: float  # Of the time of all steps.


class Cost(Struct, frozen=True):
    usd_per_hour: float | None
    usd_per_million_output_tokens: float | None
    usd_per_million_input_tokens: float | None = None
    idle_share: float | None = None


class Utilisation(Struct, frozen=True):
    """Shares of the replica time that is paid for."""

    busy: float | None = None
    capacity: float | None = None


class Carbon(Struct, frozen=True):
    mean_kw: float  # At the meter.
    co2_grams_per_hour: float
    co2_grams_per_million_output_tokens: float | None
    co2_grams_per_million_input_tokens: float | None


class Energy(Struct, frozen=True):
    mean_watts: float | None = None
    joules_per_output_token: float | None = None
    # Of GPUs' hosts, which the two above leave out.
    host_mean_watts: float | None = None
    host_joules_per_output_token: float | None = None


class HostResult(Struct, frozen=True, kw_only=True):
    """Of a GPU pool's mean replica. Shares are of the time that it was ready."""

    control: str
    cores: int  # Under Blink, the DPU's.
    cores_in_use: float
    threads: dict[str, float]  # The share of time that each had a job in hand.
    gpu_wait_share: float
    remedy: str | None
    usd_per_hour: float  # What added or reserved cores and a DPU put on the replica's price.


class SloOutcome(Struct, frozen=True):
    met: bool | None
    goodput_per_s: float | None


class ErrorSeen(Struct, frozen=True):
    """Of a mean, without its sign."""

    runs: int
    median_pct: float
    p90_pct: float


class Trust(Struct, frozen=True):
    level: Literal["calibrated", "validated", "extrapolated"]
    reason: str
    errors: dict[str, ErrorSeen] = {}  # On similar runs, by metric: ttft, tpot, e2e and power.


class StreamResult(Struct, frozen=True, kw_only=True):
    requests: RequestCounts
    ttft_ms: Latency
    tpot_ms: Latency
    itl_ms: Latency
    e2e_ms: Latency
    throughput: Throughput
    slo: SloOutcome
    rejections: dict[str, int] = {}
    failures: dict[str, int] = {}


class PoolResult(Struct, frozen=True, kw_only=True):
    device: str
    gpus_per_replica: int
    mean_replicas: float
    peak_replicas: int
    replica_seconds: float
    usd_per_hour: float | None
    bottleneck: str
    engine: EngineSettings
    trust: Trust
    buy: str = "on-demand"
    utilisation: Utilisation = Utilisation()
    idle_share: float | None = None
    co2_grams_per_hour: float | None = None
    interruptions: int = 0
    spilled: int = 0  # Requests that overflowed into it.
    host: HostResult | None = None
    role: str = "both"
    nodes_per_replica: int = 1


class ReplicaResult(Struct, frozen=True, kw_only=True):
    pool: str
    start_s: float
    ready_s: float | None
    end_s: float
    requests: RequestCounts
    tokens: TokenCounts
    prefix_hit_rate: float
    preemptions: int
    busy: float
    ttft_ms: Latency


class Series(Struct, frozen=True, kw_only=True):
    """Each point is a mean over `interval_s`, and the first starts at the first arrival."""

    interval_s: float = 0.0
    queued: list[float] = []
    waiting: list[float] = []
    running: list[float] = []
    kv_usage: list[float] = []
    replicas: list[float] = []
    ready_replicas: list[float] = []


class GatewayResult(Struct, frozen=True, kw_only=True):
    routing: str = "llm-d"
    scorers: dict[str, float] = {}
    admission: str = "always"
    flow_control: bool = False
    retries: int = 0
    imbalance: float = 1.0
    spilled: int = 0


class Result(Struct, frozen=True, kw_only=True):
    """Keys with defaults may be missing from stored results."""

    schema: int = 1
    requests: RequestCounts
    tokens: TokenCounts
    duration_s: float
    ttft_ms: Latency
    tpot_ms: Latency
    itl_ms: Latency
    e2e_ms: Latency
    throughput: Throughput
    kv: Kv
    cost: Cost
    energy: Energy = Energy()
    slo: SloOutcome
    overloaded: bool
    bottleneck: str
    warnings: list[str]
    streams: dict[str, StreamResult]
    engine: EngineSettings
    assumptions: list[str]
    trust: Trust = Trust("extrapolated", "This result was not compared with measured runs.")
    rejections: dict[str, int] = {}
    failures: dict[str, int] = {}
    gateway: GatewayResult = GatewayResult()
    pools: dict[str, PoolResult] = {}
    replicas: dict[str, ReplicaResult] = {}
    series: Series = Series()
    utilisation: Utilisation = Utilisation()
    carbon: Carbon | None = None
    host: HostResult | None = None  # Of the pool that `bottleneck` is about.
    speculation: Speculation | None = None
    disaggregation: Disaggregated | None = None
    lora: LoraUse | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        try:
            text = msgspec.json.encode(self)
        except UnicodeEncodeError:  # A file's name need not be UTF-8.
            text = msgspec.json.encode(_escaped(msgspec.to_builtins(self)))
        data: dict[str, Any] = msgspec.json.decode(text)
        return data


def _escaped(value: object) -> object:
    if isinstance(value, dict):
        return {_escaped(key): _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escaped(item) for item in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
