"""GPUs, as their datasheets describe them."""

from functools import cache
from typing import Literal

from msgspec import Struct

from dryserve.catalog.tables import read_rows
from dryserve.errors import InputError, did_you_mean, quoted


class Gpu(Struct, frozen=True, kw_only=True):
    name: str
    # "blackwell" is the data-centre parts; vLLM treats the RTX ones as it does older cards.
    family: Literal["turing", "ampere", "ada", "hopper", "blackwell", "blackwell-rtx", "cdna"]
    # Dense tensor peaks. None where the GPU cannot compute in that format.
    fp16_tflops: float
    bf16_tflops: float | None = None
    fp8_tflops: float | None = None
    int8_tops: float | None = None
    fp4_tflops: float | None = None
    memory_mib: int  # As the driver reports it.
    memory_gb_per_s: float
    link: Literal["nvlink", "xgmi", "pcie"]
    link_gb_per_s: float  # One direction. For xgmi, to each peer.
    tdp_watts: float = 0.0
    idle_watts: float | None = None
    idle_asleep: bool = False  # That figure is for a sleeping card, and understates a server's.
    timed_like: str | None = None  # A GPU with a like chip, whose kernel timings stand in.
    source: str
    desktop: bool = False  # A GeForce or workstation card, which `plan` takes only if asked.


@cache
def gpus() -> tuple[Gpu, ...]:
    return read_rows("gpus.csv", Gpu)


def find_gpu(name: str, place: str = "deployment.device") -> Gpu:
    for gpu in gpus():
        if gpu.name.lower() == name.lower():
            return gpu
    hint = did_you_mean(name, (gpu.name for gpu in gpus())) or " See `dryserve list devices`."
    raise InputError(f"{place}: there is no {quoted(name)} in the catalogue.{hint}")
