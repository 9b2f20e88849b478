"""How vLLM's CPU back end starts (CpuPlatform, CPUWorker and OMPProcessManager)."""

from msgspec.structs import replace

from dryserve.catalog.model import Model
from dryserve.engine.cpu.memory import Memory, Started, longest_that_fits, plan_memory
from dryserve.engine.cpu.share import Share
from dryserve.engine.encoder import start_encoder
from dryserve.engine.kv_groups import kv_layout
from dryserve.engine.refusals import check_context, check_keys, check_limits
from dryserve.engine.releases import Release, nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import batch_limits, settings_from
from dryserve.engine.startup import context_of, version_warnings
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.memory import GIB
from dryserve.hardware.gpu.splits import split_problem
from dryserve.scenario.schema import Engine

_KEY = "deployment.engine"
_BLOCK_SIZE, _LATENT_BLOCK_SIZE, _KERNEL_BLOCK = 128, 16, 32
_BUDGET, _SEQS = 2048, 128  # For each rank.
_UTILIZATION = 0.92
_FORMATS = ("bf16", "fp16", "int8", "int4")
_AMX_FORMATS = (*_FORMATS, "fp8", "mxfp4")
_FIXED_CACHE_BYTES = 4 * GIB
_WITH_FIXED_CACHE = ("0.11.0", "0.11.1")
LATER_RELEASES = ("0.27.1", "0.35.0")  # They size the cache by gpu_memory_utilization.


def vllm_formats(isa: str) -> tuple[str, ...]:
    return _AMX_FORMATS if isa == "amx" else _FORMATS


def start_vllm(model: Model, share: Share, tp: int, flags: Engine) -> Started:
    release = nearest_release(flags.version)
    release = replace(release, block_size=_BLOCK_SIZE, async_scheduling=False)
    model = replace(model, context=context_of(model, release))
    _check(model, share, tp, flags)
    check_keys(release, flags)
    warnings = version_warnings(release, flags) + _idle_nodes(share, tp)
    if model.weight_dtype == "fp16":
        warnings.append("fp16 is timed as bf16, but most CPUs have no fast fp16 products.")
    defaults = (_BUDGET * tp, _SEQS * tp)
    if model.pooling:
        settings, idle_keys = start_encoder(model, flags, defaults)
        budget = settings.max_num_batched_tokens
        memory = plan_memory(share, model, "vllm", tp, budget)
        warnings += idle_keys
        return Started(settings=settings, memory=memory, pass_tokens=budget, warnings=warnings)

    check_context(model, flags)
    flags, overruled = _as_it_runs(model, share, release, flags)
    memory = plan_memory(share, model, "vllm", tp, flags.max_num_batched_tokens or defaults[0])
    block_size = flags.block_size or _BLOCK_SIZE
    cache = kv_layout(model, Layout(tp), block_size, release, flags.enable_prefix_caching)
    blocks = max(0, int(_cache_bytes(memory, release, flags) // cache.block_bytes))
    has_size = flags.kv_cache_memory_bytes or flags.num_gpu_blocks_override
    is_later = release.version in LATER_RELEASES
    if flags.gpu_memory_utilization and is_later and not memory.is_known and not has_size:
        overruled.append(
            f"{_KEY}.gpu_memory_utilization is a share of a guessed {memory.total / GIB:,.0f} GiB, "
            "and cannot starve the cache. Set deployment.cpu.memory_gib or instance."
        )

    def settings_at(length: int) -> EngineSettings:
        limits = (*batch_limits(flags, defaults, length), length)
        settings = settings_from(flags, release, cache, limits, blocks)
        if memory.is_known or has_size or release.version in _WITH_FIXED_CACHE:
            return settings
        # The memory is a guess, and so may not stop or starve the server.
        least = max(_FIXED_CACHE_BYTES // cache.block_bytes, settings.blocks_for_one_request + 1)
        return replace(settings, num_gpu_blocks=max(blocks, least))

    def fits(length: int) -> bool:
        settings = settings_at(length)
        return settings.blocks_for_one_request <= settings.usable_blocks

    gib = (flags.num_gpu_blocks_override or blocks) * cache.block_bytes / GIB
    key = "num_gpu_blocks_override" if flags.num_gpu_blocks_override else "kv_cache_memory_bytes"
    lever = key if has_size or not is_later else "gpu_memory_utilization"
    advice = f"The cache grows with {lever}, as far as the memory goes."
    length, shortened = longest_that_fits(
        memory, flags, fits, f"a KV cache of {gib:,.1f} GiB", advice
    )
    settings = settings_at(length)
    check_limits(settings)
    cache_bytes = settings.num_gpu_blocks * cache.block_bytes
    if memory.is_known and cache_bytes > memory.spare:
        raise memory.refusal(f"{_KEY}.{key} asks for {gib:,.1f} GiB, too much", "Lower it.")
    if flags.block_size and flags.block_size != settings.block_size:
        overruled.append(f"block_size is raised to {settings.block_size}, to hold a layer's state.")
    if flags.enable_prefix_caching and not settings.enable_prefix_caching:
        overruled.append(
            "Prefix caching is off: that release cannot cache recurrent layers' state."
        )
    return Started(
        settings=settings,
        memory=memory,
        cache_bytes=cache_bytes,
        is_cache_asked_for=bool(has_size or flags.max_model_len),
        pass_tokens=settings.max_num_batched_tokens,
        warnings=warnings + overruled + shortened,
    )


def _check(model: Model, share: Share, tp: int, flags: Engine) -> None:
    cpu, nodes = share.machine.cpu, share.machine.numa_nodes
    if model.weight_dtype not in vllm_formats(cpu.isa):
        raise InputError(
            f"deployment.weight_dtype: vLLM has no {model.weight_dtype} kernels for {cpu.name}. "
            f"Use one of {', '.join(vllm_formats(cpu.isa))}; or q8_0 or q4_k_m, with "
            f"{_KEY}.name: llama.cpp."
        )
    if flags.ubatch_size is not None:
        raise InputError(f"{_KEY}.ubatch_size is llama.cpp's, and does not exist in vLLM.")
    if tp > nodes:
        raise InputError(
            f"deployment.tp cannot be {tp}: on CPUs vLLM runs one rank on each NUMA node, and "
            f"{share.label} span {nodes}."
        )
    if problem := split_problem(model, tp):
        raise InputError(f"deployment.tp cannot be {tp} for {model.name}: {problem}.")
    is_later = nearest_release(flags.version).version in LATER_RELEASES
    has_kernel = is_later and cpu.isa.startswith(("avx512", "amx")) and not model.latent
    if model.kv_dtype == "fp8" and not has_kernel and not model.pooling:
        raise InputError(
            f"{_KEY}.kv_cache_dtype: on CPUs an fp8 KV cache needs AVX-512, vLLM 0.27 or later, "
            "and a model without latent attention."
        )


def _idle_nodes(share: Share, tp: int) -> list[str]:
    nodes = share.machine.numa_nodes
    if tp == nodes:
        return []
    return [
        f"vLLM uses {tp} of the {nodes} NUMA nodes, and the rest are paid for and idle. Raise "
        "deployment.tp, or use more and smaller replicas."
    ]


def _as_it_runs(
    model: Model, share: Share, release: Release, flags: Engine
) -> tuple[Engine, list[str]]:
    """The flags once the back end has overruled some, and what to tell the user."""
    warnings = []
    if flags.async_scheduling:
        warnings.append(f"{_KEY}.async_scheduling has no effect: vLLM turns it off on CPUs.")
    if flags.gpu_memory_utilization and release.version not in LATER_RELEASES:
        warnings.append(
            f"{_KEY}.gpu_memory_utilization has no effect on CPUs before vLLM 0.27. Set "
            "kv_cache_memory_bytes."
        )
    flags = replace(flags, async_scheduling=False)
    if model.latent and (share.machine.cpu.isa != "amx" or release.version != "0.35.0"):
        warnings.append(
            "For latent attention without its AMX kernels, vLLM turns off chunked prefill and "
            f"prefix caching, takes a whole prompt in a step, and sets block_size to "
            f"{_LATENT_BLOCK_SIZE}."
        )
        flags = replace(
            flags,
            block_size=_LATENT_BLOCK_SIZE,
            enable_chunked_prefill=False,
            enable_prefix_caching=False,
            max_num_batched_tokens=None,
        )
    elif flags.block_size and flags.block_size % _KERNEL_BLOCK:
        warnings.append(f"vLLM's CPU attention needs a block_size that divides by {_KERNEL_BLOCK}.")
    return flags, warnings


def _cache_bytes(memory: Memory, release: Release, flags: Engine) -> float:
    if flags.kv_cache_memory_bytes:
        return flags.kv_cache_memory_bytes
    if release.version in LATER_RELEASES:
        return memory.spare - memory.total * (1 - (flags.gpu_memory_utilization or _UTILIZATION))
    usual = _FIXED_CACHE_BYTES if release.version in _WITH_FIXED_CACHE else memory.total / 2
    most = memory.spare // GIB * GIB  # These releases can be told only whole GiB.
    return min(usual, most) if memory.is_known else usual
