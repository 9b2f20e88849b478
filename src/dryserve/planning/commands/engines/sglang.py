"""SGLang's `launch_server`."""

from dryserve.planning.commands.command import shell_line
from dryserve.planning.commands.engines.draft import ReplicaDraft
from dryserve.planning.commands.engines.weights import weight_flags

_ALGORITHMS = {"eagle": "EAGLE", "mtp": "NEXTN", "ngram": "NGRAM", "draft_model": "STANDALONE"}
_PREFILL_TOKENS = 16_384  # The default of --max-prefill-tokens, which caps a chunk too.


def sglang_text(draft: ReplicaDraft) -> str:
    keys, settings = draft.keys, draft.settings
    words: list[object] = ["python3", "-m", "sglang.launch_server"]
    if settings.speculative and settings.async_scheduling:  # Or drafts turn the overlap off.
        words.insert(0, "SGLANG_ENABLE_SPEC_V2=1")
    # The port is the other engines', where the benchmark looks.
    words += ["--model-path", draft.checkpoint.argument, "--port", 8000]
    words += draft.sizes("--tp-size", "--pp-size", "--ep-size") + weight_flags(draft)
    words += ["--is-embedding"] * bool(draft.server.model.pooling) + _mechanism_flags(draft)
    ranks = settings.data_parallel_size  # It divides these two limits among them.
    if "max_num_seqs" in keys or settings.speculative:  # With drafts its default is only 48.
        keys["max_num_seqs"] = settings.max_num_seqs * ranks
    if keys.get("kv_cache_dtype") == "fp8":
        keys["kv_cache_dtype"] = "fp8_e4m3"
    words += draft.flags(
        max_model_len="--context-length",
        max_num_seqs="--max-running-requests",
        block_size="--page-size",
        gpu_memory_utilization="--mem-fraction-static",
        kv_cache_dtype="--kv-cache-dtype",
        api_server_count="--tokenizer-worker-num",
        tokenizer_mode="--tokenizer-mode",
        max_loras="--max-loras-per-batch",
        max_cpu_loras="--max-loaded-loras",
        max_lora_rank="--max-lora-rank",
    )
    if settings.api_server_count > 1:
        draft.notes.append(
            f"The tokenizer workers of {draft.title} share one detokenizer, whereas each simulated "
            "API process has its own."
        )
    budget = settings.max_num_batched_tokens
    has_budget = keys.pop("max_num_batched_tokens", None)
    if not keys.pop("enable_chunked_prefill", True):
        words += ["--chunked-prefill-size", -1, "--max-prefill-tokens", budget]
    elif has_budget or ranks > 1 or budget % settings.block_size:
        chunk = max(1, budget // settings.block_size) * settings.block_size
        words += ["--chunked-prefill-size", chunk * ranks]
        if chunk > _PREFILL_TOKENS:
            words += ["--max-prefill-tokens", chunk]
        if chunk != budget:
            draft.notes.append(
                f"{draft.title} needs a chunk of whole pages: {chunk:,} tokens, not {budget:,}."
            )
    if tokens := draft.cache_tokens():
        words += ["--max-total-tokens", tokens]
    if keys.pop("enforce_eager", False):
        words.append("--disable-cuda-graph")
    elif batch := draft.graph_batch():
        words += ["--cuda-graph-max-bs", batch]
    if not keys.pop("enable_prefix_caching", True):
        words.append("--disable-radix-cache")
    if not keys.pop("async_scheduling", True):
        words.append("--disable-overlap-schedule")
    elif draft.server.layout.pp > 1:
        draft.notes.append(
            f"{draft.title} turns its overlap scheduler off in a pipeline. To simulate that, set "
            "deployment.engine.async_scheduling to false."
        )
    if keys.pop("scheduling_policy", None):  # With vLLM's sign, which the benchmark sends.
        words += ["--enable-priority-scheduling", "--schedule-low-priority-values-first"]
    return shell_line(words)


def _mechanism_flags(draft: ReplicaDraft) -> list[object]:
    settings = draft.settings
    words: list[object] = []
    if settings.max_loras:
        words += ["--enable-lora", "--lora-target-modules", "all"]
        draft.notes.append(
            "Add your adapters through /load_lora_adapter. --lora-paths takes no more than "
            "--max-loaded-loras."
        )
    if settings.data_parallel_size > 1:
        words += ["--dp-size", settings.data_parallel_size, "--enable-dp-attention"]
    if draft.nodes > 1:
        nodes = draft.even_nodes()
        words += ["--nnodes", nodes, "--node-rank", 0]
        draft.notes.append(
            f"That is for the first of a replica's {nodes} nodes. On all of them add "
            "--dist-init-addr with the first one's address and a port, and on the others their own "
            "--node-rank."
        )
    if draft.role:
        words += ["--disaggregation-mode", draft.role]
    if draft.role == "decode" and settings.enable_prefix_caching:
        draft.notes.append(
            f"{draft.title} keeps no prefixes on a decode replica. To simulate that, set its "
            "engine.enable_prefix_caching to false."
        )
    if drafts := draft.keys.pop("speculative", None):
        words += ["--speculative-algorithm", _ALGORITHMS[drafts.drafts_by]]
        if drafts.drafts_by == "ngram":  # One chain, and not a tree.
            words += ["--speculative-ngram-max-bfs-breadth", 1]
        else:
            words += ["--speculative-num-steps", drafts.tokens, "--speculative-eagle-topk", 1]
        words += ["--speculative-num-draft-tokens", drafts.tokens + 1]
        if model := draft.drafter():
            words += ["--speculative-draft-model-path", model]
    if draft.deployment.kv_offload:
        draft.notes.append("The command leaves out kv_offload: see --enable-hierarchical-cache.")
    return words
