"""How the vLLM releases that were read differ, and which one a version takes its rules from."""

import re

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import Gpu


class Release(Struct, frozen=True, kw_only=True):
    engine: str = "vllm"
    version: str
    # Defaults.
    block_size: int
    gpu_memory_utilization: float
    async_scheduling: bool
    reserve_full_isl: bool
    has_160_gib_tier: bool
    missing_flags: tuple[str, ...]
    # Start-up.
    counts_graph_memory: bool
    measures_free_memory: bool
    has_blackwell_graphs: bool
    scales_yarn_context: bool
    # Scheduler rules.
    frees_unhashed_to_front: bool
    caps_lone_request: bool
    self_preemption_ends_pass: bool
    prefills_run_alone: bool = False  # A step that can prefill does, and decodes nothing.
    reserves_output: bool = False  # Admission leaves room for every running request to finish.
    # The device's work.
    sorts_logits: bool = False  # Top-p sampling sorts the whole vocabulary.
    graphs_hold_prefills: bool = True

    def batch_defaults(self, gpu: Gpu) -> tuple[int, int]:
        """The server's max_num_batched_tokens and max_num_seqs (EngineArgs.get_batch_defaults)."""
        if self.has_160_gib_tier and gpu.memory_mib >= 160 * 1024:
            return 16384, 1024
        if gpu.memory_mib >= 70 * 1024 and "A100" not in gpu.name:
            return 8192, 1024
        return 2048, 256


_V11 = Release(
    version="0.11.0",
    block_size=16,
    gpu_memory_utilization=0.9,
    async_scheduling=False,
    reserve_full_isl=False,
    has_160_gib_tier=False,
    missing_flags=("watermark", "scheduler_reserve_full_isl", "performance_mode"),
    counts_graph_memory=False,
    measures_free_memory=False,
    has_blackwell_graphs=False,
    scales_yarn_context=True,
    frees_unhashed_to_front=False,
    caps_lone_request=True,
    self_preemption_ends_pass=True,
)
_V19 = replace(
    _V11,
    version="0.19.1",
    async_scheduling=True,
    reserve_full_isl=True,
    missing_flags=("watermark",),
)
_V27 = replace(
    _V19,
    version="0.27.1",
    gpu_memory_utilization=0.92,
    missing_flags=(),
    counts_graph_memory=True,
    frees_unhashed_to_front=True,
)
_V35 = replace(
    _V27,
    version="0.35.0",
    block_size=64,
    gpu_memory_utilization=1.0,
    has_160_gib_tier=True,
    measures_free_memory=True,
    has_blackwell_graphs=True,
    scales_yarn_context=False,
    caps_lone_request=False,
    self_preemption_ends_pass=False,
)
RELEASES = (_V35, _V27, _V19, _V11)  # Newest first, which also wins a tie.


def nearest_release(version: str | None) -> Release:
    """A version with no number in it, such as `nightly`, takes the newest."""
    wanted = _position(version or "")
    if wanted is None:
        return RELEASES[0]
    return min(RELEASES, key=lambda release: abs((_position(release.version) or 0) - wanted))


def _position(version: str) -> int | None:
    match = re.search(r"(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", version)
    return (int(match[1]) * 1000 + int(match[2])) * 100 + int(match[3] or 0) if match else None
