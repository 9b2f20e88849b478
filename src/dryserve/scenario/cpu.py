"""The keys of `deployment.cpu`."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.values import Section, Text

Isa = Literal["avx2", "avx512", "avx512-bf16", "amx", "arm", "arm-v9.2"]


class CpuShare(Section, frozen=True, kw_only=True):
    """What one replica [gets of a machine](cpu.md#a-replicas-share-of-a-machine)."""

    instance: Text | None = None
    """A cloud instance, such as `c8g.4xlarge`. It sets the cores, the memory and the price."""
    cores: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """Physical cores, up to two sockets. A vCPU is half a core on Xeons and on EPYC-7R13. Default:
    one socket."""
    memory_gb_per_s: Annotated[float, Meta(ge=0.1, le=100_000)] | None = None
    """What a read test on those cores gets. Default: fitted, by family and cores."""
    memory_gib: Annotated[float, Meta(ge=0.1, le=100_000)] | None = None
    """It must hold the weights, the KV cache, and an assumed 2 GiB (vLLM) or 1 GiB for the system.
    Unset, nothing is refused, and the result says what it needs."""
    numa_nodes: Annotated[int, Meta(ge=1, le=16)] | None = None
    """How many the cores span. Default: from `cores`."""
