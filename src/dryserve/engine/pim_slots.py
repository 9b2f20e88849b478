"""The settings that make the scheduler a pipeline of slots, each gaining one token a step."""

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import KEY
from dryserve.engine.settings import EngineSettings
from dryserve.scenario.schema import Engine


def slot_settings(
    model: Model, stages: int, capacity_tokens: int, flags: Engine, quirks: bool
) -> tuple[EngineSettings, list[str]]:
    """With warnings."""
    slots = min(stages, flags.max_num_seqs or stages)
    length = flags.max_model_len or model.context
    warnings = []
    if flags.max_num_seqs and flags.max_num_seqs > stages:
        warnings.append(
            f"max_num_seqs is {stages}, not {flags.max_num_seqs}: a stage holds one query."
        )
    if length > model.context:
        warnings.append(
            f"max_model_len is {length:,}, beyond the {model.context:,} tokens that {model.name} "
            "was trained for."
        )
    if quirks and slots * length > capacity_tokens:
        warnings.append(
            f"The memory holds {capacity_tokens:,} tokens of KV, but with {KEY}.quirks every slot "
            f"gets its {length:,}."
        )
        capacity_tokens = slots * length
    if length > capacity_tokens:
        warnings.append(
            f"The KV cache cannot hold one request of {length:,} tokens, so max_model_len is "
            f"{capacity_tokens:,}."
        )
        length = capacity_tokens
    settings = EngineSettings(
        name="pim",
        version="",
        max_num_seqs=slots,
        max_num_batched_tokens=slots + 1,  # Never spent, so that only a queue counts as a limit.
        max_model_len=length,
        # The null block costs no room, since a request's last token is never fed back.
        block_size=1,
        num_gpu_blocks=capacity_tokens,
        enable_prefix_caching=False,
        enable_chunked_prefill=True,
        long_prefill_token_threshold=1,
        async_scheduling=False,
        scheduling_policy=flags.scheduling_policy,
        scheduler_reserve_full_isl=True,
        watermark=0.0,
    )
    return settings, warnings
