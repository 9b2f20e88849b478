"""The result of a run. docs/results.md defines each field."""

from typing import Any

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


class Kv(Struct, frozen=True):
    capacity_tokens: int
    prefix_hit_rate: float
    preemptions: int


class Cost(Struct, frozen=True):
    usd_per_hour: float | None
    usd_per_million_output_tokens: float | None


class Energy(Struct, frozen=True):
    mean_watts: float | None = None
    joules_per_output_token: float | None = None


class SloOutcome(Struct, frozen=True):
    met: bool | None
    goodput_per_s: float | None


class StreamResult(Struct, frozen=True, kw_only=True):
    requests: RequestCounts
    ttft_ms: Latency
    tpot_ms: Latency
    itl_ms: Latency
    e2e_ms: Latency
    throughput: Throughput
    slo: SloOutcome


class Result(Struct, frozen=True, kw_only=True):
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
    energy: Energy = Energy()  # Results stored without it still open.
    slo: SloOutcome
    overloaded: bool
    bottleneck: str
    warnings: list[str]
    streams: dict[str, StreamResult]
    engine: EngineSettings
    assumptions: list[str]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        data: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return data
