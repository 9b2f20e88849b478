"""The rates that a GPU really reaches: its datasheet, times timed and fitted efficiencies."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import Gpu, find_gpu
from dryserve.catalog.model import Model
from dryserve.hardware.gpu.constants import (
    Constants,
    EngineCosts,
    Kernels,
    Shared,
    Untimed,
    constants,
)
from dryserve.hardware.gpu.formats import UNPACKED, WIDE, Arithmetic, arithmetic
from dryserve.hardware.gpu.link import Link, link_of, timed_relative
from dryserve.hardware.gpu.power import Draw, draw_of
from dryserve.scenario.factors import DEFAULTS, Factors

_FP8_BLOCK = 128
_SAMPLING_BYTES_PER_LOGIT = 20.0  # Assumed: a few passes in 32 bits.


class Software(Struct, frozen=True):
    """What of an engine and its release changes the GPU's work."""

    engine: str = "vllm"
    sorts_logits: bool = False
    pads_every_expert: bool = False


_PLAIN_VLLM = Software()


class Kernel(Struct, frozen=True):
    fixed_s: float
    flops_per_s: float
    bytes_per_s: float


class Rates(Struct, frozen=True, kw_only=True):
    """Of one GPU. A matmul's rates are for the model's mix of 16-bit and narrow weights."""

    gemm: Kernel
    experts: Kernel
    head: Kernel  # The LM head stays in 16 bits.
    decode_attention: Kernel
    prefill_attention: Kernel
    s_per_kv_head: float
    wasted_keys: float
    quantised_share: float  # Of the GEMMs, those whose input must be narrowed first.
    small_kernel_s: float
    logit_bytes: float
    pads_every_expert: bool
    costs: EngineCosts
    link: Link
    draw: Draw
    shared: Shared


def rates(
    model: Model,
    gpu: Gpu,
    tp: int,
    software: Software = _PLAIN_VLLM,
    table: Constants | None = None,
    factors: Factors = DEFAULTS,
) -> Rates:
    table = table or constants()
    shared, costs = table.fitted.shared, table.fitted.engines[software.engine]
    untimed = table.fitted.untimed.get(gpu.family, Untimed())
    sources = [kernels for _, kernels in _timings(gpu, table)]
    wide, own = Arithmetic(WIDE, gpu.fp16_tflops), arithmetic(model, gpu)

    def timed(part: str, key: str) -> Any:
        return next(found for source in sources if (found := getattr(source, part).get(key)))

    def kernel(
        fixed_us: float, peak_tflops: float, flops: float, bandwidth: float, factor: float = 0.0
    ) -> Kernel:
        """No efficiency is above 1, so no step beats the datasheet. Attention has a `factor`."""
        flops = min(1.0, flops * untimed.flops)
        bandwidth = min(1.0, bandwidth * untimed.bandwidth)
        flops /= factor or factors.compute
        bandwidth /= factor or factors.memory
        return Kernel(
            fixed_us * 1e-6 * untimed.fixed_time * factors.overhead,
            peak_tflops * 1e12 * min(1.0, flops),
            gpu.memory_gb_per_s * 1e9 * min(1.0, bandwidth),
        )

    def gemm(kind: Arithmetic) -> Kernel:
        is_narrow = kind.kernel not in (WIDE, UNPACKED)
        found = timed("gemm", kind.kernel if is_narrow else WIDE)
        flops = found.flops * shared.gemm_flops
        if is_narrow:
            # The factor makes up for slow timed kernels, and so cannot pass a good one.
            best = max(found.flops, timed("gemm", WIDE).flops)
            flops = min(best, found.flops * shared.narrow_gemm_flops)
        return kernel(found.fixed_us, kind.peak_tflops, flops, found.bandwidth)

    def experts(kind: Arithmetic) -> Kernel:
        found = timed("experts", kind.kernel)
        return kernel(found.fixed_us, kind.peak_tflops, found.flops, found.bandwidth)

    kv_format = WIDE if model.kv_dtype == "16-bit" else "8-bit"
    decode, prefill = timed("decode_attention", kv_format), timed("prefill_attention", kv_format)
    decode_flops = shared.latent_attention_flops if model.latent else prefill.flops
    is_block_fp8 = own.kernel == "8-bit" and model.scale_group == _FP8_BLOCK
    has_deep_gemm = is_block_fp8 and gpu.family in ("hopper", "blackwell")
    smallest_us = next(source.smallest_us for source in sources if source.smallest_us)
    experts_share = model.experts.unquantised_share if model.experts else 0.0
    return Rates(
        gemm=_mixed(gemm(wide), gemm(own), model.unquantised_share, model.bytes_per_layer_weight),
        experts=_mixed(experts(wide), experts(own), experts_share, model.bytes_per_routed_weight),
        head=gemm(wide),
        decode_attention=kernel(
            decode.fixed_us,
            gpu.fp16_tflops,
            decode_flops,
            decode.bandwidth,
            factors.decode_attention,
        ),
        prefill_attention=kernel(
            prefill.fixed_us,
            gpu.fp16_tflops,
            prefill.flops,
            decode.bandwidth,
            factors.prefill_attention,
        ),
        s_per_kv_head=decode.ns_per_kv_head * 1e-9 * factors.decode_attention,
        wasted_keys=prefill.wasted_keys,
        quantised_share=0.0 if own.kernel in (WIDE, UNPACKED) else 1 - model.unquantised_share,
        small_kernel_s=smallest_us * 1e-6 * untimed.fixed_time * factors.overhead,
        logit_bytes=(
            shared.sorting_bytes_per_logit if software.sorts_logits else _SAMPLING_BYTES_PER_LOGIT
        ),
        pads_every_expert=software.pads_every_expert and has_deep_gemm,
        costs=replace(
            costs,
            layer_launch_us=costs.layer_launch_us * factors.host,
            expert_launch_us=costs.expert_launch_us * factors.host,
        ),
        link=link_of(gpu, tp, table, factors.overhead),
        draw=draw_of(gpu, table.fitted),
        shared=shared,
    )


def rate_assumptions(model: Model, gpu: Gpu, tp: int) -> list[str]:
    """`tp` counts all the GPUs that talk to each other."""
    notes = []
    table, own = constants(), arithmetic(model, gpu)
    (name, kernels), *others = _timings(gpu, table)
    if gpu.card:
        notes.append(
            f"No MIG slice was measured: {gpu.name} has {name}'s kernel efficiencies, and "
            f"{gpu.share:.1%} of its card's power. Others use the rest of the card, and pay for it."
        )
    elif gpu.family in table.fitted.untimed:
        notes.append(
            f"No kernels were timed on {gpu.name}. Its efficiencies rest on runs of one model, "
            "DeepSeek-R1 with SGLang, and may be far out for any other."
        )
    elif name == "median":
        notes.append(f"No kernels were timed on {gpu.name}, so its efficiencies are assumed.")
    elif name != gpu.name:
        notes.append(f"{gpu.name} borrows the kernel efficiencies of {name}.")
    elif not (kernels.gemm and kernels.experts and kernels.decode_attention):
        lender = "the median GPU" if others[0][0] == "median" else others[0][0]
        notes.append(f"Only some kernels were timed on {gpu.name}. The rest are {lender}'s.")
    if tp > 1 and gpu.link == "pcie":
        notes.append("The GPUs talk over PCIe, whose speed depends much on the machine's layout.")
        if (lender_gpu := timed_relative(gpu, table)) and lender_gpu != gpu:
            notes.append(f"{gpu.name} borrows the all-reduce timings of {lender_gpu.name}.")
    if own.peak_tflops < gpu.fp16_tflops:
        notes.append(
            f"By its datasheet, {gpu.name} is slower in {model.weight_dtype} than in bf16."
        )
    if own.kernel == UNPACKED:
        dtype = model.weight_dtype
        cause = f"{gpu.name} cannot compute in {dtype}"
        if dtype == "int4" or (model.weight_only and dtype != "mxfp4"):
            cause = "The activations stay in 16 bits"
        notes.append(f"{cause}, so {dtype} weights save only memory traffic.")
    if model.weight_dtype == "bf16" and not gpu.bf16_tflops:
        notes.append(f"{gpu.name} has no bf16, so the model runs in fp16.")
    return notes


def _timings(gpu: Gpu, table: Constants) -> list[tuple[str, Kernels]]:
    """Where to look for a kernel's figures, best first."""
    own = [(gpu.name, table.kernels[gpu.name])] if gpu.name in table.kernels else []
    if gpu.timed_like:
        return own + _timings(find_gpu(gpu.timed_like), table)
    return [*own, ("median", table.kernels["median"])]


def _mixed(wide: Kernel, narrow: Kernel, wide_share: float, bytes_per_weight: float) -> Kernel:
    byte_share = 2 * wide_share / bytes_per_weight
    return Kernel(
        wide_share * wide.fixed_s + (1 - wide_share) * narrow.fixed_s,
        1 / (wide_share / wide.flops_per_s + (1 - wide_share) / narrow.flops_per_s),
        1 / (byte_share / wide.bytes_per_s + (1 - byte_share) / narrow.bytes_per_s),
    )
