"""The constants that `make fit` finds for CPUs. None belongs to a model."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from dryserve.catalog.cpus import Isa

FITTED_FILE = Path(__file__).with_name("fitted.json")
# With no runs of its own, an instruction set takes the constants of its nearest.
_NEAREST: dict[Isa, Isa] = {
    "avx2": "avx512",
    "avx512": "avx2",
    "arm": "arm-v9.2",
    "arm-v9.2": "arm",
}


class Kernels(Struct, frozen=True, kw_only=True):
    """Of one engine on one instruction set. Cycles are a core's, beyond those of its peak."""

    cycles_per_flop: float  # In a matrix product.
    cycles_per_byte: float  # To fetch and unpack weights, once a pass.
    cycles_per_attention_flop: float
    serial_cycles_per_input: float  # One thread converts a product's inputs while the rest wait.
    layer_us: float  # To start a layer's operations and wait for their threads.


class Shared(Struct, frozen=True, kw_only=True):
    """Of one engine, on every CPU."""

    bandwidth_share: float  # Of a read test's.
    sharpness: float  # Of the turn from waiting for memory to computing.
    cycles_per_value: float  # Norms, activations and rotation, for each input of a product.
    layer_us_per_thread: float


class Crossing(Struct, frozen=True, kw_only=True):
    """Threads that span n NUMA nodes take n to these powers as long."""

    memory: float
    compute: float
    waiting: float


class Host(Struct, frozen=True, kw_only=True):
    """vLLM's Python around the forward pass."""

    hand_over_us: float  # Between the API server and the scheduler, once a request.
    step_us: float
    logit_ns: float  # Sampling, for each sequence and each word of the vocabulary.
    shared_logit_ns: float  # The same, in the part that the threads divide.
    later_share: float  # Of a step's three, what is left from 0.27 on.


class EngineConstants(Struct, frozen=True, kw_only=True, omit_defaults=True):
    shared: Shared
    kernels: dict[Isa, Kernels]
    crossing: Crossing | None = None  # None if each process stays on one node.
    host: Host | None = None

    def measured_isa(self, isa: Isa) -> Isa:
        nearest: tuple[Isa, ...] = (isa, _NEAREST.get(isa, isa), "avx512-bf16")
        return next(each for each in nearest if each in self.kernels)


class CpuConstants(Struct, frozen=True, kw_only=True):
    engines: dict[str, EngineConstants]
    core_gb_per_s: dict[str, float]  # What a core reads with no other at work, by family.
    read_share: float  # Of a socket's datasheet bandwidth, where no read test is listed.


@cache
def cpu_constants() -> CpuConstants:
    return msgspec.json.decode(FITTED_FILE.read_bytes(), type=CpuConstants)
