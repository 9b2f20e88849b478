"""What an engine would refuse to start with, and what would work instead."""

from msgspec.structs import replace

from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import SHORTEST_MODEL_LEN, Launch, attempt
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import GPUS_PER_NODE, Layout
from dryserve.hardware.gpu.memory import split_problem

_KEY = "deployment.engine"


def check_layout(launch: Launch) -> None:
    model, tp = launch.model, launch.layout.tp
    problem = split_problem(model, tp)
    if not problem and launch.layout.gpus > GPUS_PER_NODE:
        problem = "more than one node is not modelled yet"
    if problem:
        possible = [str(n) for n in range(1, GPUS_PER_NODE + 1) if not split_problem(model, n)]
        raise InputError(
            f"deployment.tp cannot be {tp} for {model.name}: {problem}. It can be "
            f"{', '.join(possible)}."
        )


def check_flags(launch: Launch) -> None:
    model, release, flags = launch.model, launch.release, launch.flags
    for key in release.missing_flags:
        if getattr(flags, key) is not None:
            raise InputError(f"{_KEY}.{key} does not exist in {release.title} {release.version}.")
    if flags.num_gpu_blocks_override and flags.kv_cache_memory_bytes:
        raise InputError(
            f"{_KEY}.num_gpu_blocks_override and {_KEY}.kv_cache_memory_bytes conflict: each sets "
            "the size of the KV cache."
        )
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
    if budget < length and not settings.enable_chunked_prefill:
        raise InputError(
            f"{_KEY}.max_num_batched_tokens ({budget}) is below max_model_len ({length}), which "
            f"{refuses} without chunked prefill."
        )
    if settings.long_prefill_token_threshold > length:
        raise InputError(
            f"{_KEY}.long_prefill_token_threshold ({settings.long_prefill_token_threshold}) is "
            f"above max_model_len ({length}), which {refuses}."
        )


def why_it_does_not_fit(launch: Launch, longest: int | None) -> str:
    """`longest` is the largest `max_model_len` that would start, if any would."""
    model, flags = launch.model, launch.flags
    wanted = flags.max_model_len or SHORTEST_MODEL_LEN
    tried = attempt(launch, flags.max_model_len or model.context)
    if (flags.num_gpu_blocks_override or flags.kv_cache_memory_bytes) and tried.memory.kv > 0:
        key = (
            "num_gpu_blocks_override" if flags.num_gpu_blocks_override else "kv_cache_memory_bytes"
        )
        return (
            f"{_KEY}.{key} gives a KV cache of {tried.settings.usable_tokens:,} usable tokens, "
            f"and one request of max_model_len needs {wanted:,}. Raise it, or lower max_model_len."
        )

    gpus = f"{launch.layout.gpus} x {launch.gpu.name}"
    arithmetic = tried.memory.arithmetic(launch.release.title)
    if longest is None:
        problem = f"{model.name} does not fit on {gpus}: {arithmetic}."
    else:
        problem = (
            f"{_KEY}.max_model_len is {wanted:,}, more than the KV cache of {model.name} on "
            f"{gpus} holds: {arithmetic}. Lower it to {longest:,} or less."
        )
    own_size = replace(flags, num_gpu_blocks_override=None, kv_cache_memory_bytes=None)
    return f"{problem} {_what_would_fit(replace(launch, flags=own_size), wanted)}"


def _what_would_fit(launch: Launch, max_model_len: int) -> str:
    model = launch.model
    for more in range(launch.layout.tp + 1, min(model.heads, 1024) + 1):
        wider = replace(launch, layout=Layout(more, launch.layout.pp))
        if not split_problem(model, more) and attempt(wider, max_model_len).starts:
            beyond = ", but more than one node is not modelled yet" if more > GPUS_PER_NODE else ""
            return f"The smallest tp that would fit is {more}{beyond}."
    return "No tp would fit: use a GPU with more memory, or narrower weights."
