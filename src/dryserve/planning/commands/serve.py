"""The command that starts one replica of a scenario's deployment."""

from typing import Any

from msgspec.structs import asdict

from dryserve.engine.releases import nearest_release
from dryserve.engine.server import start_server
from dryserve.errors import InputError
from dryserve.planning.commands.command import Command, find_checkpoint, is_at_least, shell_line
from dryserve.scenario.schema import Engine, Scenario

_WIDE_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}
# Later releases take any number.
_VLLM_BLOCK_SIZES = {
    "0.11.0": (1, 8, 16, 32, 64, 128),
    "0.11.1": (1, 8, 16, 32, 64, 128, 256),
    "0.15.1": (1, 8, 16, 32, 64, 128, 256),
}
_SGLANG_PREFILL_TOKENS = 16_384  # The default of --max-prefill-tokens, which caps a chunk too.
_TRTLLM_OPTIONS = "trtllm-options.json"


def serve_command(scenario: Scenario) -> Command:
    """Raises `InputError` unless there is one pool, and where the engine would not start."""
    if (count := len(scenario.pools())) != 1:
        raise InputError(f"deployment has {count} pools, and a serve command starts one.")
    draft = _Draft(scenario)
    text = {"vllm": _vllm, "sglang": _sglang, "trtllm": _trtllm}[draft.release.engine](draft)
    for key in draft.keys:
        draft.notes.append(f"{draft.title} has no flag for {key}, so the command leaves it out.")
    return Command(text, draft.notes)


class _Draft:
    """An engine's writer takes from `keys` those that it has a flag for."""

    def __init__(self, scenario: Scenario) -> None:
        self.deployment = scenario.pools()[0][1]
        self.server, _ = start_server(scenario)
        self.settings = self.server.settings
        self.checkpoint = find_checkpoint(scenario.model)
        engine = self.deployment.engine
        self.release = nearest_release(engine.version, engine.name)
        version = (engine.version or self.release.version).removeprefix("v")
        self.title = f"{self.release.title} {version}"
        self.notes = list(self.checkpoint.notes)
        if version != self.release.version:
            self.notes.append(
                f"The flags are those of {self.release.title} {self.release.version}, the nearest "
                "release that dryserve knows."
            )
        unset = asdict(Engine())
        self.keys: dict[str, Any] = {"max_model_len": self.settings.max_model_len} | {
            key: value
            for key, value in asdict(engine).items()
            if value != unset[key] and key not in ("name", "version")
        }

    def flags(self, **names: str) -> list[object]:
        """For the keys that are set and only need another name."""
        given = [key for key in names if key in self.keys]
        return [word for key in given for word in (names[key], self.keys.pop(key))]

    def sizes(self, tp: str, pp: str, ep: str = "") -> list[object]:
        layout = self.server.layout
        words: list[object] = [tp, layout.tp]
        words += [pp, layout.pp] * (layout.pp > 1)
        return words + [ep, layout.ep] * bool(ep and layout.ep > 1)

    def cache_tokens(self) -> int | None:
        """For engines that size the cache in tokens."""
        sizes = [
            self.keys.pop(key, 0) for key in ("num_gpu_blocks_override", "kv_cache_memory_bytes")
        ]
        if not any(sizes):
            return None
        self.notes.append(
            f"{self.title} takes the KV cache's size as a cap in tokens. It allocates less if its "
            "memory fraction leaves less."
        )
        return self.settings.usable_tokens

    def graph_batch(self) -> int | None:
        """The simulation has a CUDA graph for every decode batch, and these engines do not."""
        if self.deployment.engine.max_num_seqs is None:
            self.notes.append(
                f"By default {self.title} has CUDA graphs only for smaller batches than were "
                "simulated. Set deployment.engine.max_num_seqs, and the command covers them all."
            )
        return self.deployment.engine.max_num_seqs


def _vllm(draft: _Draft) -> str:
    release, keys = draft.release, draft.keys
    is_old = release.version in ("0.11.0", "0.11.1")

    def leave_out(key: str, reason: str) -> None:
        del keys[key]
        draft.notes.append(f"{draft.title} {reason}, so the command leaves out {key}.")

    sizes = _VLLM_BLOCK_SIZES.get(release.version)
    if sizes and keys.get("block_size", sizes[0]) not in sizes:
        leave_out("block_size", f"takes only powers of two up to {sizes[-1]} tokens for a block")
    if is_old and keys.get("async_scheduling") and draft.server.layout.pp > 1:
        leave_out("async_scheduling", "cannot schedule a pipeline ahead")
    if release.version == "0.11.0" and "enable_chunked_prefill" in keys:
        leave_out("enable_chunked_prefill", "always chunks prefills")

    words = ["vllm", "serve", draft.checkpoint.argument]
    flags = draft.sizes("--tensor-parallel-size", "--pipeline-parallel-size")
    flags += ["--enable-expert-parallel"] * (draft.server.layout.ep > 1)
    flags += _weight_flags(draft)
    for key in [key for key in keys if key not in release.later_flags]:
        name, value = key.replace("_", "-"), keys.pop(key)
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        else:
            flags += [f"--{name}", value]
    return shell_line([*words, *flags])


def _sglang(draft: _Draft) -> str:
    keys, settings = draft.keys, draft.settings
    words: list[object] = ["python3", "-m", "sglang.launch_server"]
    # The port is the other engines', where the benchmark looks.
    words += ["--model-path", draft.checkpoint.argument, "--port", 8000]
    words += draft.sizes("--tp-size", "--pp-size", "--ep-size") + _weight_flags(draft)
    if keys.get("kv_cache_dtype") == "fp8":
        keys["kv_cache_dtype"] = "fp8_e4m3"
    words += draft.flags(
        max_model_len="--context-length",
        max_num_seqs="--max-running-requests",
        block_size="--page-size",
        gpu_memory_utilization="--mem-fraction-static",
        kv_cache_dtype="--kv-cache-dtype",
    )
    budget = settings.max_num_batched_tokens
    has_budget = keys.pop("max_num_batched_tokens", None)
    if not keys.pop("enable_chunked_prefill", True):
        words += ["--chunked-prefill-size", -1, "--max-prefill-tokens", budget]
    elif has_budget or budget % settings.block_size:
        chunk = max(1, budget // settings.block_size) * settings.block_size
        words += ["--chunked-prefill-size", chunk]
        words += ["--max-prefill-tokens", chunk] * (chunk > _SGLANG_PREFILL_TOKENS)
        if chunk != budget:
            draft.notes.append(
                f"{draft.title} needs a chunk of whole pages: {chunk:,} tokens, not {budget:,}."
            )
    if tokens := draft.cache_tokens():
        words += ["--max-total-tokens", tokens]
    if batch := draft.graph_batch():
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


def _trtllm(draft: _Draft) -> str:
    keys = draft.keys
    words: list[object] = ["trtllm-serve", draft.checkpoint.argument, "--backend", "pytorch"]
    words += draft.sizes("--tp_size", "--pp_size", "--ep_size") + _weight_flags(draft)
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
    if batch := draft.graph_batch():
        options["cuda_graph_config"] = {"max_batch_size": batch, "enable_padding": True}
    if not keys.pop("async_scheduling", True):
        options["disable_overlap_scheduler"] = True
    if not options:
        return shell_line(words)
    words += ["--extra_llm_api_options", _TRTLLM_OPTIONS]
    return f"{shell_line(['echo', options])} > {_TRTLLM_OPTIONS} && {shell_line(words)}"


def _weight_flags(draft: _Draft) -> list[object]:
    """Only conversions at load that give the simulated format, in every layer."""
    stored, wanted = draft.checkpoint.model.weight_dtype, draft.server.model.weight_dtype
    gpu, engine = draft.server.gpu, draft.release.engine
    lacks_bf16 = wanted == "bf16" and stored in _WIDE_DTYPES and not gpu.bf16_tflops
    if lacks_bf16:
        wanted = "fp16"
    if (stored, wanted, engine) == ("bf16", "fp16", "vllm") and draft.checkpoint.refuses_fp16:
        instead = "bf16" if gpu.bf16_tflops else "fp32, at twice the simulated size"
        draft.notes.append(f"{draft.title} refuses fp16 for this model, and serves {instead}.")
        return []
    if lacks_bf16:
        draft.notes.append(f"{gpu.name} has no bf16, so the model runs in fp16. Check its answers.")
    if wanted == stored:
        return []
    if stored in _WIDE_DTYPES and engine != "trtllm":
        if wanted in _WIDE_DTYPES:
            return ["--dtype", _WIDE_DTYPES[wanted]]
        if wanted == "fp8" and _can_quantise_at_load(draft):
            is_renamed = engine == "vllm" and draft.release.version == "0.35.0"
            return ["--quantization", "fp8_per_tensor" if is_renamed else "fp8"]
        if wanted == "fp8":
            draft.notes.append(
                f"{draft.title} loads all the {stored} weights before it converts them, and they "
                "do not fit. Put a checkpoint in fp8 in the model's place."
            )
            return []
    draft.notes.append(
        f"The checkpoint is {stored}, and {draft.title} cannot convert it at load to the {wanted} "
        f"that was simulated. Put a checkpoint in {wanted} in its place: this one is served as "
        f"{stored}, if it fits."
    )
    return []


def _can_quantise_at_load(draft: _Draft) -> bool:
    """SGLang and older vLLM hold all the 16-bit weights on the GPU before they narrow any."""
    if draft.release.engine == "vllm" and is_at_least(draft.release.version, (0, 18, 0)):
        return True
    layout = draft.server.layout
    wide_bytes = draft.checkpoint.model.weight_bytes(layout.tp) / layout.pp
    return wide_bytes < draft.server.gpu.memory_mib * 2**20
