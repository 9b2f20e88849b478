"""An engine's settings, with every default filled in."""

from msgspec import Struct


class EngineSettings(Struct, frozen=True, kw_only=True):
    """Named as vLLM's flags are."""

    name: str = "vllm"
    version: str  # The release whose rules apply.
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    num_gpu_blocks: int  # With the null block, which holds nothing.
    enable_prefix_caching: bool
    enable_chunked_prefill: bool
    long_prefill_token_threshold: int
    async_scheduling: bool
    scheduling_policy: str
    scheduler_reserve_full_isl: bool
    watermark: float
    pipeline_parallel_size: int = 1

    @property
    def usable_tokens(self) -> int:
        return max(0, self.num_gpu_blocks - 1) * self.block_size
