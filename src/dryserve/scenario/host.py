"""The keys of `deployment.host`."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.values import Duration, NotNegative, Section, Text

MAX_CORES = 4096
MIN_SPEED, MAX_SPEED = 0.1, 10
SAME_SPEED = 0.25  # Servers' cores differ by about this much.

Cores = Annotated[int, Meta(ge=1, le=MAX_CORES)]
Speed = Annotated[float, Meta(ge=MIN_SPEED, le=MAX_SPEED)]
TokenizerCost = Annotated[float, Meta(ge=0, le=10_000)]
Microseconds = Annotated[float, Meta(ge=0, le=100_000)]


class Window(Section, frozen=True, kw_only=True):
    """From the first arrival."""

    start_s: NotNegative
    duration_s: Duration


class Dpu(Section, frozen=True, kw_only=True):
    """The SmartNIC that runs Blink's front end."""

    cores: Annotated[int, Meta(ge=1, le=256)] | None = None
    stream_us_per_token: Microseconds | None = None
    poll_us: Microseconds | None = None
    usd_per_hour: NotNegative | None = None
    watts: NotNegative | None = None


class HostKeys(Section, frozen=True, kw_only=True):
    """The machine that drives one replica's GPUs, and what else runs on it."""

    control: Literal["cpu", "blink"] = "cpu"
    profile: Text | None = None  # From `dryserve probe`. It fills the next four, where unset.
    cores: Cores | None = None  # Physical ones.
    smt: bool | None = None
    speed: Speed | None = None  # Of a core, running Python.
    tokenizer_us_per_token: TokenizerCost | None = None
    logits_processor_us: Microseconds = 0.0  # For each sequence in a step.
    spin_wait: bool = True

    neighbours: Annotated[int, Meta(ge=0, le=10_000)] = 0
    neighbours_window: Window | None = None
    reserved_cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] = 0
    priority: Literal["normal", "engine", "all"] = "normal"  # Which threads are real-time.
    cache_partitioning: bool = False

    included_cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] | None = None  # In the GPUs' price.
    usd_per_core_hour: NotNegative | None = None
    watts_per_core: NotNegative | None = None
    dpu: Dpu = Dpu()
