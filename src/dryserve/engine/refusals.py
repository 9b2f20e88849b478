"""The flags and sizes that an engine would refuse, and what would work instead."""

from msgspec.structs import replace

from dryserve.catalog.kv_formats import COMPRESSED
from dryserve.catalog.model import BYTES_PER_WEIGHT, GGUF_FORMATS, Model
from dryserve.engine.layouts import expert_groups_that_work, fills_nodes
from dryserve.engine.releases import Release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import SHORTEST_MODEL_LEN, Launch, added_weight_bytes, attempt
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.memory import GIB
from dryserve.scenario.schema import Engine

_KEY = "deployment.engine"
_WIDEST_TP = 1024


def check_flags(launch: Launch) -> None:
    model, release, flags = launch.model, launch.release, launch.flags
    family = launch.gpu.family
    if (family, model.weight_dtype) in release.cannot_load:
        formats = (name for name in BYTES_PER_WEIGHT if name not in GGUF_FORMATS)
        others = ", ".join(name for name in formats if (family, name) not in release.cannot_load)
        raise InputError(
            f"deployment.device: {release.title} {release.version} cannot load "
            f"{model.weight_dtype} weights on {launch.gpu.name}. Use another GPU, or set "
            f"deployment.weight_dtype to one of {others}."
        )
    check_keys(release, flags)
    _check_drafts(release, flags)
    _check_kv_format(launch)
    check_context(model, flags)


def _check_drafts(release: Release, flags: Engine) -> None:
    if flags.speculative is None:
        return
    method, engine = flags.speculative.drafts_by, f"{release.title} {release.version}"
    if method not in release.draft_methods:
        raise InputError(f"{_KEY}.speculative.method: {engine} has no {method}.")
    if flags.async_scheduling and method in release.only_sync_drafts:
        raise InputError(
            f"{_KEY}.async_scheduling and {_KEY}.speculative conflict: {engine} refuses to run "
            f"{method} with async scheduling."
        )


def _check_kv_format(launch: Launch) -> None:
    model, release, dtype = launch.model, launch.release, launch.model.kv_dtype
    if dtype not in COMPRESSED:
        return
    key, engine = f"{_KEY}.kv_cache_dtype", f"{release.title} {release.version}"
    if not release.compresses_kv:
        raise InputError(f"{key}: {dtype} is modelled for vLLM 0.27 and later, not for {engine}.")
    if model.latent:
        raise InputError(f"{key}: {dtype} cannot hold the latent cache of {model.name}. Use fp8.")
    if dtype == "nvfp4" and launch.gpu.family not in release.nvfp4_kv_families:
        raise InputError(f"{key}: {engine} has no kernel for nvfp4 on {launch.gpu.name}.")


def check_keys(release: Release, flags: Engine) -> None:
    for key in release.missing_flags:
        if getattr(flags, key) is not None:
            version = flags.version or release.version
            raise InputError(f"{_KEY}.{key} does not exist in {release.title} {version}.")
    if flags.num_gpu_blocks_override and flags.kv_cache_memory_bytes:
        raise InputError(
            f"{_KEY}.num_gpu_blocks_override and {_KEY}.kv_cache_memory_bytes conflict: each sets "
            "the size of the KV cache."
        )


def check_context(model: Model, flags: Engine) -> None:
    if flags.max_model_len and flags.max_model_len > model.context:
        raise InputError(
            f"{_KEY}.max_model_len is {flags.max_model_len:,}, but the context of {model.name} is "
            f"{model.context:,} tokens."
        )


def check_limits(settings: EngineSettings) -> None:
    """Follows SchedulerConfig.verify_max_model_len."""
    budget, length = settings.max_num_batched_tokens, settings.max_model_len
    refuses = "vLLM refuses" if settings.name == "vllm" else "the simulated scheduler refuses"
    if settings.max_num_seqs > budget:
        raise InputError(
            f"{_KEY}.max_num_seqs ({settings.max_num_seqs}) is above max_num_batched_tokens "
            f"({budget}), which {refuses}."
        )
    if budget < length and not settings.enable_chunked_prefill and settings.control != "blink":
        raise InputError(
            f"{_KEY}.max_num_batched_tokens ({budget}) is below max_model_len ({length}), which "
            f"{refuses} without chunked prefill."
        )
    if settings.draft_tokens and budget < settings.draft_tokens + 2:
        raise InputError(
            f"{_KEY}.max_num_batched_tokens ({budget}) leaves no room to verify "
            f"{settings.draft_tokens} drafts. Make it {settings.draft_tokens + 2} or more."
        )
    if settings.long_prefill_token_threshold > length:
        raise InputError(
            f"{_KEY}.long_prefill_token_threshold ({settings.long_prefill_token_threshold}) is "
            f"above max_model_len ({length}), which {refuses}."
        )


def real_refusals(settings: EngineSettings) -> list[str]:
    """Why the real engine would not start. Stored scenarios have these, so only a plan refuses."""
    release, drafts = settings.release, settings.speculative
    seqs, budget = settings.max_num_seqs, settings.max_num_batched_tokens
    method = drafts.drafts_by if drafts else None
    has_draft_model = method == "draft_model"
    refused = []
    if settings.async_scheduling:
        if settings.pipeline_parallel_size > 1 and not release.has_async_pipelines:
            refused.append("async_scheduling with pp")
        if has_draft_model and not release.has_async_draft_models:
            refused.append("async_scheduling with a draft model")
    if release.engine == "sglang":
        if settings.max_loras and method not in (None, "ngram"):
            refused.append(f"{method} drafts with LoRA. Only ngram goes with adapters")
        if settings.data_parallel_size > 1 and method in ("ngram", "draft_model"):
            refused.append(f"{method} drafts with data-parallel attention")
    # Follows VllmConfig._set_max_num_scheduled_tokens.
    if has_draft_model and release.drafts_take_budget_of_all_seqs and seqs >= budget:
        refused.append(
            f"a draft model unless max_num_batched_tokens ({budget}) is over max_num_seqs ({seqs})"
        )
    return [f"{release.title} {release.version} refuses {what}." for what in refused]


def why_it_does_not_fit(launch: Launch, longest: int | None) -> str:
    """`longest` is the largest `max_model_len` that would start, if any would."""
    model, flags = launch.model, launch.flags
    wanted = flags.max_model_len or SHORTEST_MODEL_LEN
    tried = attempt(launch, flags.max_model_len or model.context)
    if (flags.num_gpu_blocks_override or flags.kv_cache_memory_bytes) and tried.memory.kv > 0:
        key = (
            "num_gpu_blocks_override" if flags.num_gpu_blocks_override else "kv_cache_memory_bytes"
        )
        return f"{_KEY}.{key} gives {_shortfall(launch, wanted)}. Raise it, or lower max_model_len."

    gpus = f"{launch.layout.gpus} x {launch.gpu.name}"
    arithmetic = tried.memory.arithmetic(launch.release.title)
    for key, size in added_weight_bytes(launch).items():
        if gib := size / launch.layout.pp / GIB:
            arithmetic += f". Of the weights, {gib:.1f} GiB are for {_KEY}.{key}"
    if longest is None:
        problem = f"{model.name} does not fit on {gpus}: {arithmetic}."
    else:
        problem = (
            f"{_KEY}.max_model_len is {wanted:,}, more than the KV cache of {model.name} on "
            f"{gpus} holds: {arithmetic}. Lower it to {longest:,} or less."
        )
    own_size = replace(flags, num_gpu_blocks_override=None, kv_cache_memory_bytes=None)
    return f"{problem} {_what_would_fit(replace(launch, flags=own_size), wanted)}"


def _shortfall(launch: Launch, max_model_len: int) -> str:
    settings = attempt(launch, max_model_len).settings
    if sum(group.count for group in settings.kv_groups) == 1:
        has, needs = f"{settings.usable_tokens:,} usable tokens", max_model_len
    else:  # Each group of layers takes blocks of its own, so tokens would mislead.
        has, needs = f"{settings.usable_blocks:,} usable blocks", settings.blocks_for_one_request
    return f"a KV cache of {has}, and one request of max_model_len needs {needs:,}"


def _what_would_fit(launch: Launch, max_model_len: int) -> str:
    """A wider tp if one node has it; then a pipeline; then a wider tp all the same."""
    model, asked = launch.model, launch.layout
    if launch.gpu.card:
        return "A replica cannot span MIG slices: use a larger one, or narrower weights."
    if asked.dp > 1:
        return "More ranks would leave each GPU fewer experts, and a wider tp less of the rest."
    wider = [(tp, asked.pp) for tp in range(asked.tp + 1, min(model.heads, _WIDEST_TP) + 1)]
    in_node = [
        (gpus // pp, pp)
        for gpus in range(asked.gpus + 1, asked.network.gpus_per_node + 1)
        for pp in range(1, min(gpus, model.layers) + 1)
        if gpus % pp == 0
    ]
    for tp, pp in (*(split for split in wider if split in in_node), *in_node, *wider):
        groups = expert_groups_that_work(model, launch.release, tp)
        if not groups:
            continue
        layout = Layout(tp, pp, groups[0] if asked.ep == 1 else groups[-1], 1, asked.network)
        if fills_nodes(layout) and attempt(replace(launch, layout=layout), max_model_len).starts:
            ep = f" with ep {layout.ep}" if layout.ep != asked.ep else ""
            if pp != asked.pp:
                return f"The fewest GPUs that would fit are tp {tp} x pp {pp}{ep}."
            note = f", on {layout.nodes} nodes" if layout.nodes > 1 else ""
            return f"The smallest tp that would fit is {tp}{ep}{note}."
    share = f"raise {_KEY}.gpu_memory_utilization, " if launch.flags.gpu_memory_utilization else ""
    return f"No tp would fit: {share}use a GPU with more memory, or narrower weights."
