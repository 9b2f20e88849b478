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
_NO_SLOW_TOKENIZER = ("0.27.1", "0.35.0")  # The first ignores the mode, and the second fails on it.
_ASYNC_ENCODERS = ("0.15.1", "0.18.0", "0.19.1")
_SMALLEST_OLD_RANK = 8


def vllm_text(draft: ReplicaDraft) -> str:
    release, keys = draft.release, draft.keys
    _change_what_is_refused(draft)
    _spell_out_other_defaults(draft)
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


def _change_what_is_refused(draft: ReplicaDraft) -> None:
    version, keys = draft.release.version, draft.keys

    def leave_out(key: str, reason: str) -> None:
        del keys[key]
        draft.notes.append(f"{draft.title} {reason}, so the command leaves out {key}.")

    sizes = _BLOCK_SIZES.get(version)
    if sizes and keys.get("block_size", sizes[0]) not in sizes:
        leave_out("block_size", f"takes only powers of two up to {sizes[-1]} tokens for a block")
    if version == "0.11.0" and "enable_chunked_prefill" in keys:
        leave_out("enable_chunked_prefill", "always chunks prefills")
    if version in _NO_SLOW_TOKENIZER and "tokenizer_mode" in keys:
        leave_out("tokenizer_mode", "has no slow mode, which went with transformers 5")
    if version == "0.11.0" and keys.get("max_lora_rank") == 1:
        keys["max_lora_rank"] = _SMALLEST_OLD_RANK
        draft.notes.append(f"{draft.title} takes no max_lora_rank below {_SMALLEST_OLD_RANK}.")


def _spell_out_other_defaults(draft: ReplicaDraft) -> None:
    """Where the release's own is not what was simulated."""
    version = draft.release.version
    if version in ("0.11.0", "0.11.1") and draft.settings.api_server_count > 1:
        draft.keys["api_server_count"] = draft.settings.api_server_count  # One for each rank.
    is_on_gpus = not isinstance(draft.server, CpuServer)
    if version in _ASYNC_ENCODERS and draft.server.model.pooling and is_on_gpus:
        draft.keys["async_scheduling"] = False
