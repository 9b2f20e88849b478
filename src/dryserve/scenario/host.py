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
    """From the first arrival."""
    duration_s: Duration
    """How long they work for."""


class Dpu(Section, frozen=True, kw_only=True):
    """The SmartNIC that runs [Blink's](blink.md) front end. Every default is assumed."""

    cores: Annotated[int, Meta(ge=1, le=256)] | None = None
    """Those that run the front end. Default: 8."""
    stream_us_per_token: Microseconds | None = None
    """One core's time to read, detokenise and send a token, which the token also waits for.
    Default: 40."""
    poll_us: Microseconds | None = None
    """How often it reads the ring. A token waits for half of this. Default: 100."""
    usd_per_hour: NotNegative | None = None
    """Added to the replica's price. Default: 0.10, or 0 if you set the replica's `usd_per_hour`."""
    watts: NotNegative | None = None
    """Constant. It is in `energy.host_mean_watts`. Default: 75."""


class HostKeys(Section, frozen=True, kw_only=True):
    """The [machine that drives](host.md) one replica's GPUs, and what else runs on it."""

    control: Literal["cpu", "blink"] = "cpu"
    """What drives the GPU. [Blink](blink.md) needs no host CPU."""
    profile: Text | None = None
    """A file from [`probe`](probe.md). It fills `cores`, `smt`, `speed` and
    `tokenizer_us_per_token`, where they are unset."""
    cores: Cores | None = None
    """Physical cores. A cloud's vCPUs are usually half as many cores, with `smt`. The flag is
    `--host-cores`. Default: 16 a GPU."""
    smt: bool | None = None
    """Each core has two hardware threads. Default: false."""
    speed: Speed | None = None
    """Of a core running Python, against the reference, an AMD EPYC (Genoa) VM. Default: 1."""
    tokenizer_us_per_token: TokenizerCost | None = None
    """The fast tokenizer's cost on this host. `tokenizers` 1.0 is over ten times faster. Default:
    2.3 on the reference."""
    logits_processor_us: Microseconds = 0.0
    """Python work for each sequence in each step, before sampling."""
    spin_wait: bool = True
    """The engine and its workers spin while they wait for the GPU, as CUDA does by default."""

    neighbours: Annotated[int, Meta(ge=0, le=10_000)] = 0
    """Threads of other programs that always want one of those cores."""
    neighbours_window: Window | None = None
    """When the neighbours work. Default: the whole run."""
    reserved_cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] = 0
    """The replica runs on only this many cores, and the neighbours on the rest."""
    priority: Literal["normal", "engine", "all"] = "normal"
    """Real-time priority for the `engine` and its workers, or for `all` threads. A nice value is
    not this."""
    cache_partitioning: bool = False
    """The neighbours cannot evict the replica's data, as with Intel's CAT."""

    included_cores: Annotated[int, Meta(ge=0, le=MAX_CORES)] | None = None
    """How many come with the GPUs' price. Default: `cores`."""
    usd_per_core_hour: NotNegative | None = None
    """Of each core that is added or reserved. Default: 0.0765, the median of the catalogue's CPU
    instances."""
    watts_per_core: NotNegative | None = None
    """Of a busy core. Default: 5, the median of the catalogue's TDPs over their cores."""
    dpu: Dpu = Dpu()
    """With `control: blink`, its SmartNIC."""
