"""llama.cpp's `llama-server`. Every size is spelled out, since builds differ in defaults."""

from pathlib import PurePath

from dryserve.engine.cpu.llama_cpp import OLD_BUILD, PROMPT_CACHE_BYTES, TRUE_OF_IT
from dryserve.engine.cpu.server import CpuServer
from dryserve.hardware.gpu.memory import GIB
from dryserve.planning.commands.command import shell_line
from dryserve.planning.commands.engines.draft import ReplicaDraft

_FILE_TYPES = {"fp16": "F16"}
_POOLING_FLAGS = {"embed": "--embeddings", "score": "--reranking"}
_ALWAYS_WRITTEN = ("max_model_len", "max_num_seqs", "max_num_batched_tokens", "ubatch_size")


def llama_cpp_text(draft: ReplicaDraft) -> str:
    server, settings, keys = draft.server, draft.settings, draft.keys
    assert isinstance(server, CpuServer)
    name, machine = draft.checkpoint.argument, server.share.machine
    kind = _FILE_TYPES.get(server.model.weight_dtype, server.model.weight_dtype.upper())
    file = f"./{PurePath(name).name}-{kind}.gguf"
    # A GGUF file needs neither the checkpoint's folder nor its code.
    draft.notes = [note for note in draft.notes if note not in draft.checkpoint.notes]
    draft.notes.append(
        f"{file} stands for the model as a {kind} GGUF file. Download one, or make it with "
        "llama.cpp's convert_hf_to_gguf.py and llama-quantize."
    )
    # The name and the port are those that the benchmark asks for.
    words: list[object] = ["llama-server", "--model", file, "--alias", name, "--port", 8000]
    words += ["--threads", machine.cores, "--parallel", settings.max_num_seqs]
    words += ["--ctx-size", settings.max_num_seqs * settings.max_model_len]
    words += ["--batch-size", settings.max_num_batched_tokens]
    words += ["--ubatch-size", server.started.pass_tokens]
    is_old = draft.release.version == OLD_BUILD
    if server.model.pooling:
        words.append(_POOLING_FLAGS[server.model.pooling])
    else:
        words += ["--flash-attn"] if is_old else ["--flash-attn", "on"]
    memory = server.started.memory
    left_bytes = memory.spare - server.started.cache_bytes
    if memory.is_known and left_bytes < PROMPT_CACHE_BYTES and not is_old:
        words += ["--cache-ram", int(left_bytes / 2**20)]
    if not memory.is_known and server.started.cache_bytes:
        draft.notes.append(
            f"The slots take {server.started.cache_bytes / GIB:,.1f} GiB at start-up. With less "
            "memory, lower --ctx-size."
        )
    for key in (*_ALWAYS_WRITTEN, *TRUE_OF_IT):
        keys.pop(key, None)
    if keys.pop("enable_prefix_caching", True) is False:
        if is_old:
            draft.notes.append('To turn the prompt cache off, send "cache_prompt": false.')
        else:
            words.append("--no-cache-prompt")
    if machine.numa_nodes > 1:
        draft.notes.append(
            f"The cores span {machine.numa_nodes} NUMA nodes. It may be faster than was simulated "
            "with --numa distribute, or as one server on each node."
        )
    return shell_line(words)
