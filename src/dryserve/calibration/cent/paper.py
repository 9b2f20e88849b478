"""What the paper set up, measured and published."""

import tomllib
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct


class Setup(Struct, frozen=True):
    model: str
    devices: int
    gpus: int


class Figures(Struct, frozen=True, kw_only=True):
    """Of one kind of hardware. A list has an entry for each setup."""

    tokens_per_s: list[float]  # At full load, with the prompts' tokens.
    latency_s: list[float]  # Of a lone query.
    tokens_per_joule: list[float]
    watts: list[float]
    # Of the last setup.
    long_decode_tokens_per_s: float
    prefill_s: float  # Of a whole batch.
    long_queries: int | None = None  # In flight at the long context. The paper does not give it.


class Paper(Struct, frozen=True, kw_only=True):
    input_tokens: int
    output_tokens: int
    context_step: int
    gpu_batch: int
    long_context: int
    gpu_usd: float
    lifetime_hours: float
    usd_per_kwh: float
    published: dict[str, float]
    setups: list[Setup]
    measured: Figures

    @property
    def query_tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@cache
def paper() -> Paper:
    text = Path(__file__).with_name("paper.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Paper)
