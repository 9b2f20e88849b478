"""`trtllm-serve`, and the file of options for which it has no flag."""

from dryserve.engine.adapter_setup import LORA_FLAGS
from dryserve.planning.commands.command import shell_line
from dryserve.planning.commands.engines.draft import ReplicaDraft
from dryserve.planning.commands.engines.weights import weight_flags


def trtllm_text(draft: ReplicaDraft) -> str:
    keys = draft.keys
    words: list[object] = ["trtllm-serve", draft.checkpoint.argument, "--backend", "pytorch"]
    words += draft.sizes("--tp_size", "--pp_size", "--ep_size") + weight_flags(draft)
    words += draft.flags(
        max_model_len="--max_seq_len",
        max_num_seqs="--max_batch_size",
        max_num_batched_tokens="--max_num_tokens",
    )
    if keys.pop("enable_chunked_prefill", True):
        words.append("--enable_chunked_prefill")
    elif "--max_num_tokens" not in words:  # The simulated default grows to hold a whole prompt.
        words += ["--max_num_tokens", draft.settings.max_num_batched_tokens]

    names = {"block_size": "tokens_per_block", "enable_prefix_caching": "enable_block_reuse"}
    cache = {name: keys.pop(key) for key, name in names.items() if key in keys}
    if dtype := keys.pop("kv_cache_dtype", None):
        cache["dtype"] = "fp8"
        if dtype == "fp8_e5m2":
            draft.notes.append(f"{draft.title} keeps an fp8 cache as e4m3, which is as large.")
    if tokens := draft.cache_tokens():
        cache["max_tokens"] = tokens
    # The file's kv_cache_config replaces the whole of the one that the flag makes.
    if cache and "gpu_memory_utilization" in keys:
        cache["free_gpu_memory_fraction"] = keys.pop("gpu_memory_utilization")
    words += draft.flags(gpu_memory_utilization="--kv_cache_free_gpu_memory_fraction")

    options: dict[str, object] = {"kv_cache_config": cache} if cache else {}
    if mode := keys.pop("tokenizer_mode", None):
        options["tokenizer_mode"] = mode
    if keys.pop("enforce_eager", False):
        options["cuda_graph_config"] = None
    elif batch := draft.graph_batch():
        options["cuda_graph_config"] = {"max_batch_size": batch, "enable_padding": True}
    if not keys.pop("async_scheduling", True):
        options["disable_overlap_scheduler"] = True
    options |= _mechanism_options(draft)
    if not options:
        return shell_line(words)
    file = f"trtllm-{draft.role or 'options'}.json"
    words += ["--extra_llm_api_options", file]
    return f"{shell_line(['echo', options])} > {file} && {shell_line(words)}"


def _mechanism_options(draft: ReplicaDraft) -> dict[str, object]:
    """Those whose options differ between releases are only named."""
    left_out = {
        "engine.speculative": draft.keys.pop("speculative", None),
        "LoRA": any([draft.keys.pop(key, None) for key in LORA_FLAGS]),  # noqa: C419 (all are taken)
        "kv_offload": draft.deployment.kv_offload,
    }
    if names := [name for name, is_on in left_out.items() if is_on]:
        draft.notes.append(f"The command leaves out {' and '.join(names)}. Add to its options.")
    if draft.nodes > 1:
        draft.notes.append(f"A replica spans {draft.nodes} nodes: start it on them under MPI.")
    options: dict[str, object] = {}
    if draft.server.layout.dp > 1:
        options["enable_attention_dp"] = True
    if draft.role:
        options["cache_transceiver_config"] = {"backend": "DEFAULT"}
    return options
