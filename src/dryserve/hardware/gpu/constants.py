"""The constants of the step time: kernels.json and fitted.toml, both written by `make fit`."""

import tomllib
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

KERNELS_FILE = Path(__file__).with_name("kernels.json")
FITTED_FILE = Path(__file__).with_name("fitted.toml")


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Matmul(Table, frozen=True):
    """Efficiencies, here and below, are fractions of the datasheet's peak."""

    fixed_us: float
    flops: float
    bandwidth: float


class DecodeAttention(Table, frozen=True):
    fixed_us: float
    ns_per_kv_head: float  # Of each sequence.
    bandwidth: float


class PrefillAttention(Table, frozen=True):
    fixed_us: float
    flops: float
    wasted_keys: float  # For each query: tiles on the diagonal are computed whole.


class Kernels(Table, frozen=True, omit_defaults=True):
    """What one GPU's timings come to. Each key is a format: 16-bit, 8-bit, 4-bit or unpacked."""

    smallest_us: float | None = None  # A kernel that does next to nothing.
    gemm: dict[str, Matmul] = {}
    experts: dict[str, Matmul] = {}
    decode_attention: dict[str, DecodeAttention] = {}
    prefill_attention: dict[str, PrefillAttention] = {}
    all_reduce_us: dict[int, list[float]] = {}  # By GPU count, at each of link.TIMED_BYTES.


class Shared(Table, frozen=True):
    """fitted.toml says what each of the fitted constants means."""

    gemm_flops: float
    narrow_gemm_flops: float
    latent_attention_flops: float
    softmax_dims: float
    elementwise_passes: float
    kernels_per_block: float
    drift_us: float
    sorting_bytes_per_logit: float
    host_step_us: float
    host_us_per_sequence: float


class EngineCosts(Table, frozen=True):
    layer_launch_us: float
    expert_launch_us: float
    hand_over_us: float


class Untimed(Table, frozen=True):
    """For a GPU generation with serving runs but no kernel timings."""

    fixed_time: float = 1.0
    flops: float = 1.0
    bandwidth: float = 1.0


class Power(Table, frozen=True):
    """Shares of the range from idle to TDP."""

    busy: float
    waiting: float
    at_peak_flops: float
    at_peak_bandwidth: float


class Fitted(Table, frozen=True):
    shared: Shared
    engines: dict[str, EngineCosts]
    untimed: dict[str, Untimed]
    power: dict[str, Power]  # By generation.


class Constants(Table, frozen=True):
    fitted: Fitted
    kernels: dict[str, Kernels]  # By GPU; "median" is over them all.


@cache
def constants() -> Constants:
    return Constants(
        msgspec.convert(tomllib.loads(FITTED_FILE.read_text(encoding="utf-8")), Fitted),
        msgspec.json.decode(KERNELS_FILE.read_bytes(), type=dict[str, Kernels]),
    )
