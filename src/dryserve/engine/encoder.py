"""The settings that an embedding model or a reranker is served with, on any device."""

from dryserve.catalog.model import Model
from dryserve.engine.refusals import check_context, check_limits
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.errors import InputError
from dryserve.scenario.schema import Deployment, Engine

_KEY = "deployment.engine"
_SMALL_DEVICE_DEFAULTS = (2048, 256)  # vLLM's max_num_batched_tokens and max_num_seqs.
_NO_EFFECT = {
    "keeps no KV cache": (
        "block_size",
        "gpu_memory_utilization",
        "kv_cache_memory_bytes",
        "num_gpu_blocks_override",
        "kv_cache_dtype",
        "enable_prefix_caching",
        "scheduler_reserve_full_isl",
        "watermark",
    ),
    "takes each input whole": ("long_prefill_token_threshold",),
    "runs one batch at a time": ("async_scheduling",),
}


class EncoderSettings(EngineSettings, frozen=True, kw_only=True):
    """In its steps' shapes every input is a prefill, and `prefill_pairs` counts both directions."""

    max_batch_wait_ms: float = 0.0


def batch_wait_us(settings: EngineSettings) -> int:
    """How long an idle replica may hold a request, in the hope of a larger batch."""
    return round(settings.max_batch_wait_ms * 1000) if isinstance(settings, EncoderSettings) else 0


def start_encoder(
    model: Model, flags: Engine, defaults: tuple[int, int] = _SMALL_DEVICE_DEFAULTS
) -> tuple[EngineSettings, list[str]]:
    """With warnings. `defaults` are the engine's token budget and batch size on this device."""
    check_context(model, flags)
    release = nearest_release(flags.version, flags.name)
    length = flags.max_model_len or model.context
    scale = 2 if flags.performance_mode == "throughput" else 1
    budget = flags.max_num_batched_tokens or max(
        scale * defaults[0], length, flags.max_num_seqs or 0
    )
    if budget < length:
        raise InputError(
            f"{_KEY}.max_num_batched_tokens ({budget:,}) is below max_model_len ({length:,}), and "
            "an encoder takes each input whole. Raise the one, or lower the other."
        )
    settings = EncoderSettings(
        name=release.engine,
        version=release.version,
        max_num_seqs=flags.max_num_seqs or min(scale * defaults[1], budget),
        max_num_batched_tokens=budget,
        max_model_len=length,
        block_size=release.block_size,
        num_gpu_blocks=0,
        enable_prefix_caching=False,
        enable_chunked_prefill=False,
        long_prefill_token_threshold=0,
        async_scheduling=False,
        scheduling_policy=flags.scheduling_policy,
        scheduler_reserve_full_isl=False,
        watermark=0.0,
        max_batch_wait_ms=flags.max_batch_wait_ms or 0.0,
    )
    check_limits(settings)
    return settings, _idle_flags(model, flags)


def check_kind_of_model(model: Model, keys: Deployment, place: str) -> None:
    """Refuses an encoder's keys for a decoder, and the other way round, on any device."""
    if model.pooling and keys.autoscaling and keys.autoscaling.kv_usage is not None:
        raise InputError(
            f"{place}.autoscaling.kv_usage would always read 0: {model.name} is an encoder, which "
            "keeps no KV cache. Scale on queue_length."
        )
    if keys.engine.max_batch_wait_ms is not None and not model.pooling:
        raise InputError(
            f"{place}.engine.max_batch_wait_ms is for embedding models and rerankers. {model.name} "
            "is a decoder, whose requests join the running batch at its next step."
        )


def encoder_assumptions(model: Model) -> list[str]:
    """Of the model in the format that it is served in. A decoder has none."""
    if not model.pooling:
        return []
    what = "pair of a query and a document" if model.pooling == "score" else "text"
    notes = [
        f"A request is one {what}, and costs the host what a decoder's request does. It is taken "
        "whole, whatever enable_chunked_prefill says."
    ]
    if model.is_narrowed_from_fp32:
        notes.append("The checkpoint is in fp32, and is served in 16 bits.")
    return notes


def _idle_flags(model: Model, flags: Engine) -> list[str]:
    return [
        f"{_KEY}.{key} has no effect: {model.name} is an encoder, which {reason}."
        for reason, keys in _NO_EFFECT.items()
        for key in keys
        if getattr(flags, key) not in (None, False, "auto")
    ]
