"""The keys of a pool of replicas."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.buying import Buy, Overflow, Owned, Spot
from dryserve.scenario.cpu import CpuShare
from dryserve.scenario.engine import Engine
from dryserve.scenario.host import HostKeys
from dryserve.scenario.mechanisms import (
    Bandwidth,
    KvOffload,
    Network,
    Role,
)
from dryserve.scenario.pim import PimSystem
from dryserve.scenario.values import (
    MAX_REPLICAS,
    MAX_REQUESTS,
    MAX_SECONDS,
    MAX_SLOWDOWN,
    Count,
    NotNegative,
    Replicas,
    Section,
    Text,
)

WeightDtype = Literal["bf16", "fp16", "fp8", "int8", "int4", "mxfp4", "nvfp4", "q8_0", "q4_k_m"]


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
