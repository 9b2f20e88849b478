"""The keys of a stream of requests."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.mechanisms import (
    Lora,
)
from dryserve.scenario.slo import Slo
from dryserve.scenario.values import (
    MAX_SECONDS,
    MAX_TOKENS,
    MAX_TURNS,
    Count,
    Duration,
    NotNegative,
    Positive,
    Priority,
    Section,
    Share,
    Text,
    Tokens,
)

TimeUnit = Literal["s", "ms", "us", "ns"]
Preset = Literal["chat", "code", "rag", "reasoning", "summarising"]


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
