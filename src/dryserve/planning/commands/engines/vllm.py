"""`vllm serve`, whose flags have the names of the scenario's keys."""

import math

from dryserve.engine.cpu.server import CpuServer
from dryserve.engine.cpu.vllm import LATER_RELEASES
from dryserve.hardware.gpu.memory import GIB
from dryserve.planning.commands.command import shell_line
from dryserve.planning.commands.engines.draft import ReplicaDraft
from dryserve.planning.commands.engines.vllm_mechanisms import mechanism_flags
from dryserve.planning.commands.engines.weights import weight_flags

# Later releases take any number.
_BLOCK_SIZES = {
    "0.11.0": (1, 8, 16, 32, 64, 128),
    "0.11.1": (1, 8, 16, 32, 64, 128, 256),
    "0.15.1": (1, 8, 16, 32, 64, 128, 256),
}


def vllm_text(draft: ReplicaDraft) -> str:
    release, keys = draft.release, draft.keys
    is_old = release.version in ("0.11.0", "0.11.1")

    def leave_out(key: str, reason: str) -> None:
        del keys[key]
        draft.notes.append(f"{draft.title} {reason}, so the command leaves out {key}.")

    sizes = _BLOCK_SIZES.get(release.version)
    if sizes and keys.get("block_size", sizes[0]) not in sizes:
        leave_out("block_size", f"takes only powers of two up to {sizes[-1]} tokens for a block")
    if is_old and keys.get("async_scheduling") and draft.server.layout.pp > 1:
        leave_out("async_scheduling", "cannot schedule a pipeline ahead")
    if release.version == "0.11.0" and "enable_chunked_prefill" in keys:
        leave_out("enable_chunked_prefill", "always chunks prefills")

    words = ["vllm", "serve", draft.checkpoint.argument]
    flags = draft.sizes("--tensor-parallel-size", "--pipeline-parallel-size")
    if draft.server.layout.ep > 1:
        flags.append("--enable-expert-parallel")
    if draft.server.model.pooling:
        flags += ["--runner", "pooling"]
    if isinstance(draft.server, CpuServer):
        draft.notes.append("It needs vLLM's build for CPUs. The usual wheel is for GPUs.")
        cache_gib = math.ceil(draft.server.started.cache_bytes / GIB)
        if cache_gib and release.version not in LATER_RELEASES:  # These heed no flag for its size.
            words.insert(0, f"VLLM_CPU_KVCACHE_SPACE={cache_gib}")
            keys.pop("kv_cache_memory_bytes", None)
    flags += weight_flags(draft) + mechanism_flags(draft)
    for key in [key for key in keys if key not in release.later_flags]:
        name, value = key.replace("_", "-"), keys.pop(key)
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            flags += [f"--{name}", value]
    return shell_line([*words, *flags])
