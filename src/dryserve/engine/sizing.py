"""The limits and the KV cache that an engine arrives at, for one `max_model_len`."""

from bisect import bisect_left

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import Gpu
from dryserve.catalog.drafters import Drafter
from dryserve.catalog.model import Model
from dryserve.engine.kv_groups import KvLayout, kv_layout
from dryserve.engine.releases import Release
from dryserve.engine.settings import EngineSettings
from dryserve.hardware.gpu.footprint import drafter_weight_bytes
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.lora import adapter_bytes
from dryserve.hardware.gpu.memory import MemoryPlan, Sizing, plan_memory
from dryserve.scenario.schema import Engine

SHORTEST_MODEL_LEN = 2  # One token in, one out.


class Launch(Struct, frozen=True):
    """What the engine is asked to start."""

    model: Model
    gpu: Gpu
    layout: Layout
    release: Release
    flags: Engine
    drafter: Drafter | None = None


class Attempt(Struct, frozen=True):
    settings: EngineSettings
    memory: MemoryPlan  # Of the stage that has room for the fewest blocks.
    blocks_that_fit: int

    @property
    def starts(self) -> bool:
        """An override of the cache's size does not make the weights fit."""
        settings = self.settings
        return self.memory.kv > 0 and settings.blocks_for_one_request <= settings.usable_blocks


def attempt(launch: Launch, max_model_len: int) -> Attempt:
    model, layout, release, flags = launch.model, launch.layout, launch.release, launch.flags
    budget, seqs = batch_limits(flags, release.batch_defaults(launch.gpu), max_model_len)
    utilization = flags.gpu_memory_utilization or release.default_utilization(
        launch.gpu, layout, budget
    )
    sizing = Sizing(
        utilization=1.0 if flags.kv_cache_memory_bytes else utilization,  # vLLM then ignores it.
        rules=replace(release.memory, counts_graphs=False)
        if flags.enforce_eager
        else release.memory,
        sorts_logits=release.sorts_logits,
        max_num_seqs=seqs,
        max_num_batched_tokens=budget,
        max_model_len=max_model_len,
        added_weight_bytes=sum(added_weight_bytes(launch).values()),
    )
    block_size = flags.block_size or release.block_size
    cache = kv_layout(
        model, layout, block_size, release, flags.enable_prefix_caching, launch.drafter
    )
    # All stages have the same number of blocks, each as large as its share of the layers.
    layers = layout.stage_layers(model.layers)
    stages = [
        (plan_memory(model, launch.gpu, layout, n, sizing), cache.block_bytes * own / max(layers))
        for n, own in enumerate(layers)
    ]
    memory, block_bytes = min(stages, key=lambda stage: stage[0].kv / stage[1])
    blocks = int(memory.kv // block_bytes)
    if flags.kv_cache_memory_bytes:
        blocks = flags.kv_cache_memory_bytes // cache.block_bytes

    limits = (budget, seqs, max_model_len)
    settings = replace(
        settings_from(flags, release, cache, limits, blocks),
        pipeline_parallel_size=layout.pp,
        data_parallel_size=layout.dp,
        max_cudagraph_capture_size=model.graph_tokens if release.graphs_hold_prefills else None,
    )
    # An override ignores gpu_memory_utilization, so it is held against the whole GPU.
    spare_bytes = memory.total - memory.weights - memory.overhead
    return Attempt(settings, memory, int(spare_bytes // block_bytes))


def added_weight_bytes(launch: Launch) -> dict[str, float]:
    """Beside the model's own, by the engine's key that asks for them."""
    flags, layout = launch.flags, launch.layout
    slots = (flags.max_loras or 0) * adapter_bytes(
        launch.model, flags.max_lora_rank or 0, layout.tp
    )
    drafter = drafter_weight_bytes(launch.drafter, layout) if launch.drafter else 0.0
    return {"max_loras": slots, "speculative": drafter}


def settings_from(
    flags: Engine, release: Release, cache: KvLayout, limits: tuple[int, int, int], blocks: int
) -> EngineSettings:
    """`limits` are the token budget, the most sequences and max_model_len."""
    budget, seqs, max_model_len = limits
    drafts = flags.speculative and replace(flags.speculative, method=flags.speculative.drafts_by)
    is_async = release.async_scheduling and not (drafts and drafts.method in release.sync_drafts)
    return EngineSettings(
        name=release.engine,
        version=release.version,
        max_num_seqs=seqs,
        max_num_batched_tokens=budget,
        max_model_len=max_model_len,
        block_size=cache.block_size,
        num_gpu_blocks=flags.num_gpu_blocks_override or blocks,
        enable_prefix_caching=cache.prefix_caching,
        enable_chunked_prefill=flags.enable_chunked_prefill and not release.is_blink,
        long_prefill_token_threshold=flags.long_prefill_token_threshold,
        async_scheduling=_or_default(flags.async_scheduling, is_async),
        scheduling_policy=flags.scheduling_policy,
        scheduler_reserve_full_isl=_or_default(
            flags.scheduler_reserve_full_isl, release.reserve_full_isl
        ),
        watermark=flags.watermark or 0.0,
        kv_groups=cache.groups,
        control="blink" if release.is_blink else "cpu",
        speculative=drafts,
        max_loras=flags.max_loras or 0,
        max_cpu_loras=flags.max_cpu_loras or 0,
        max_lora_rank=flags.max_lora_rank or 0,
    )


def longest_that_starts(launch: Launch, below: int) -> int | None:
    """A search, since a defaulted budget, and so the memory that is left, follows the length."""
    lengths = range(SHORTEST_MODEL_LEN, below)
    fitting = bisect_left(lengths, True, key=lambda n: not attempt(launch, n).starts)
    return lengths[fitting - 1] if fitting else None


def batch_limits(flags: Engine, defaults: tuple[int, int], max_model_len: int) -> tuple[int, int]:
    """Follows EngineArgs._set_default_max_num_seqs_and_batched_tokens_args."""
    scale = 2 if flags.performance_mode == "throughput" else 1
    budget, seqs = (scale * limit for limit in defaults)
    if not flags.enable_chunked_prefill:
        budget = max(budget, max_model_len)
    budget = flags.max_num_batched_tokens or min(
        budget, (flags.max_num_seqs or seqs) * max_model_len
    )
    return budget, flags.max_num_seqs or min(seqs, budget)


def _or_default(flag: bool | None, default: bool) -> bool:
    return default if flag is None else flag
