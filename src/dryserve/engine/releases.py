"""How the engines and releases that were read differ, and whose rules a version takes."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import Gpu
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.memory import MemoryRules

BLINK_GRAPH_BYTES = 3e9  # The paper gives 2 to 4 GB.
_TITLES = {
    "vllm": "vLLM",
    "sglang": "SGLang",
    "trtllm": "TensorRT-LLM",
    "llama.cpp": "llama.cpp",
    "pim": "pipeline slots",
}
# Below this many GiB: the prefill chunk, then the largest graph with tp under 4, and from 4.
_SGLANG_TIERS = (
    (20, 2048, 8, 8),
    (35, 2048, 24, 80),
    (60, 4096, 32, 160),
    (160, 8192, 256, 512),
    (float("inf"), 16384, 512, 512),
)


class Release(Struct, frozen=True, kw_only=True):
    engine: str = "vllm"
    version: str
    # Defaults.
    block_size: int
    gpu_memory_utilization: float | None  # None if it follows from the GPU and the budget.
    async_scheduling: bool
    reserve_full_isl: bool
    has_160_gib_tier: bool
    missing_flags: tuple[str, ...]
    later_flags: tuple[str, ...] = ()  # Missing too, but simulated with a warning.
    # Start-up.
    memory: MemoryRules
    cannot_load: tuple[tuple[str, str], ...]  # A GPU family, and a format it has no kernel for.
    divides_fp8_blocks: bool = False  # Of experts, where tp cuts through them.
    has_blackwell_graphs: bool
    has_async_pipelines: bool = True
    has_async_draft_models: bool = True
    scales_yarn_context: bool
    # Scheduler rules.
    frees_unhashed_to_front: bool
    caps_lone_request: bool
    self_preemption_ends_pass: bool
    prefills_run_alone: bool = False  # A step that can prefill does, and decodes nothing.
    reserves_output: bool = False  # Admission leaves room for every running request to finish.
    keeps_prompts_whole: bool = False  # Those that take up to half of the budget.
    is_blink: bool = False
    # The device's work.
    sorts_logits: bool = False  # Top-p sampling sorts the whole vocabulary.
    pads_every_expert: bool = False  # Block-fp8 experts go through DeepGEMM at any batch size.
    graphs_hold_prefills: bool = True
    # Speculation, LoRA and compressed caches.
    draft_methods: tuple[str, ...] = ("eagle", "mtp", "ngram")
    sync_drafts: tuple[str, ...] = ()  # The methods that turn async scheduling off by default.
    only_sync_drafts: tuple[str, ...] = ("eagle", "mtp", "ngram")  # Those that refuse it.
    drafts_take_budget_of_all_seqs: bool = False  # A draft model, a token for each of max_num_seqs.
    hashes_next_token: bool = False  # For a head's KV. Otherwise a hit drops its last block.
    graphs_hold_drafts: bool = False  # There are graphs for every batch of decodes with drafts.
    lists_all_adapters: bool = False  # Its metrics name each as both running and waiting.
    compresses_kv: bool = False
    nvfp4_kv_families: tuple[str, ...] = ("blackwell",)

    @property
    def title(self) -> str:
        return _TITLES[self.engine]

    def under_blink(self) -> "Release":
        """Its kernels and defaults, with Blink's policy and graphs."""
        return replace(
            self,
            is_blink=True,
            async_scheduling=False,
            prefills_run_alone=True,
            reserves_output=True,
            memory=replace(self.memory, own_graph_bytes=BLINK_GRAPH_BYTES),
        )

    def batch_defaults(self, gpu: Gpu) -> tuple[int, int]:
        """The server's max_num_batched_tokens and max_num_seqs (EngineArgs.get_batch_defaults)."""
        if self.engine == "sglang":
            return _sglang_tier(gpu)[0], 2048  # A very large cache raises this, to 4096 at most.
        if self.engine == "trtllm":
            return 8192, 2048
        if self.has_160_gib_tier and gpu.memory_mib >= 160 * 1024:
            return 16384, 1024
        if gpu.memory_mib >= 70 * 1024 and "A100" not in gpu.name:
            return 8192, 1024
        return 2048, 256

    def default_utilization(self, gpu: Gpu, layout: Layout, budget: int) -> float:
        """SGLang's is worked out, in ServerArgs._handle_gpu_memory_settings."""
        if self.gpu_memory_utilization is not None:
            return self.gpu_memory_utilization
        largest_graph = _sglang_tier(gpu)[1 if layout.tp < 4 else 2]
        reserved_mib = 512 + 1.5 * max(budget, 2048) + 2 * largest_graph + 128 * layout.gpus
        if gpu.memory_mib > 60 * 1024:
            reserved_mib = max(reserved_mib, 10 * 1024)
        return round(1 - reserved_mib / gpu.memory_mib, 3)


def _sglang_tier(gpu: Gpu) -> tuple[int, int, int]:
    return next(tier[1:] for tier in _SGLANG_TIERS if gpu.memory_mib < tier[0] * 1024)


_V11 = Release(
    version="0.11.0",
    block_size=16,
    gpu_memory_utilization=0.9,
    async_scheduling=False,
    reserve_full_isl=False,
    has_160_gib_tier=False,
    missing_flags=("watermark", "scheduler_reserve_full_isl", "performance_mode"),
    memory=MemoryRules(),
    cannot_load=(("turing", "mxfp4"), ("cdna", "nvfp4"), ("turing", "fp8"), ("turing", "nvfp4")),
    has_blackwell_graphs=False,
    has_async_pipelines=False,
    scales_yarn_context=True,
    frees_unhashed_to_front=False,
    caps_lone_request=True,
    self_preemption_ends_pass=True,
)
# FlashInfer's sampler, which vLLM's image has and which does not sort, becomes opt-in.
_V11_1 = replace(
    _V11,
    version="0.11.1",
    memory=MemoryRules(counts_compilation=True),
    sorts_logits=True,
    pads_every_expert=True,
    only_sync_drafts=("ngram",),
)
_V15 = replace(
    _V11_1,
    version="0.15.1",
    async_scheduling=True,
    has_async_pipelines=True,
    missing_flags=("watermark",),
    later_flags=("scheduler_reserve_full_isl", "performance_mode"),
    pads_every_expert=False,
    draft_methods=("eagle", "mtp", "ngram", "draft_model"),
    sync_drafts=("ngram", "draft_model"),
    has_async_draft_models=False,
    lists_all_adapters=True,
    cannot_load=(("turing", "mxfp4"), ("cdna", "nvfp4")),
)
_V18 = replace(
    _V15,
    version="0.18.0",
    later_flags=("scheduler_reserve_full_isl",),
    memory=replace(_V15.memory, fuses_all_reduce=True, has_top_p_kernel=True),
    sorts_logits=False,
    has_async_draft_models=True,
    drafts_take_budget_of_all_seqs=True,
)
_V19 = replace(_V18, version="0.19.1", reserve_full_isl=True, later_flags=())
_V27 = replace(
    _V19,
    version="0.27.1",
    gpu_memory_utilization=0.92,
    missing_flags=(),
    memory=replace(_V19.memory, counts_graphs=True, has_top_p_kernel=False),
    cannot_load=(("turing", "mxfp4"),),
    frees_unhashed_to_front=True,
    compresses_kv=True,
)
_V35 = replace(
    _V27,
    version="0.35.0",
    block_size=64,
    gpu_memory_utilization=1.0,
    has_160_gib_tier=True,
    memory=replace(_V27.memory, counts_compilation=False, keeps_margin=True),
    divides_fp8_blocks=True,
    has_blackwell_graphs=True,
    scales_yarn_context=False,
    caps_lone_request=False,
    self_preemption_ends_pass=False,
    sync_drafts=(),
    only_sync_drafts=(),
    drafts_take_budget_of_all_seqs=False,
    hashes_next_token=True,
    graphs_hold_drafts=True,
    nvfp4_kv_families=("ampere", "ada", "hopper", "blackwell", "blackwell-rtx"),
)
RELEASES = (_V35, _V27, _V19, _V18, _V15, _V11_1, _V11)  # Newest first, which also wins a tie.

# Where these two have no rule of their own, they take one of vLLM's.
_SGLANG = replace(
    _V27,
    engine="sglang",
    version="0.5.9",
    block_size=1,
    gpu_memory_utilization=None,
    missing_flags=_V11.missing_flags,
    memory=MemoryRules(utilization_is_of="weights and cache"),
    prefills_run_alone=True,
    graphs_hold_prefills=False,
    sync_drafts=_V27.draft_methods,
    compresses_kv=False,
)
_TRTLLM = replace(
    _V27,
    engine="trtllm",
    version="1.1.0",
    block_size=32,
    gpu_memory_utilization=0.9,
    missing_flags=_V11.missing_flags,
    memory=MemoryRules(utilization_is_of="what is free", counts_sampler=False, counts_graphs=True),
    reserves_output=True,
    keeps_prompts_whole=True,
    graphs_hold_prefills=False,
    compresses_kv=False,
)
# Its server decodes every busy slot and fills the batch with prompts, as vLLM does.
_LLAMA_CPP = replace(_V27, engine="llama.cpp", version="b9222", async_scheduling=False)
# No real engine drives processing-in-memory. Its steps are one token a query, even for a lone one.
# Recomputing costs there what generating did, so admission leaves room for the whole answer.
_PIM = replace(_V27, engine="pim", version="", caps_lone_request=True, reserves_output=True)
_BY_ENGINE = {
    "vllm": RELEASES,
    "sglang": (_SGLANG,),
    "trtllm": (_TRTLLM,),
    "llama.cpp": (_LLAMA_CPP, replace(_LLAMA_CPP, version="b4753")),
    "pim": (_PIM,),
}


@lru_cache(maxsize=64)
def nearest_release(version: str | None, engine: str = "vllm") -> Release:
    """A version with no number in it, such as `nightly`, takes the newest."""
    releases, wanted = _BY_ENGINE[engine], _position(version or "")
    if wanted is None:
        return releases[0]
    return min(releases, key=lambda release: abs((_position(release.version) or 0) - wanted))


def _position(version: str) -> int | None:
    if build := re.fullmatch(r"[bB]?(\d{4,6})", version):  # llama.cpp's.
        return int(build[1])
    match = re.search(r"(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", version)
    return (int(match[1]) * 1000 + int(match[2])) * 100 + int(match[3] or 0) if match else None
