"""An engine's settings, with every default filled in."""

from msgspec import Struct

from dryserve.engine.cache_rules import CacheRules, cache_rules
from dryserve.engine.kv_groups import FULL_ATTENTION, KvGroup
from dryserve.engine.releases import Release, nearest_release
from dryserve.scenario.mechanisms import Speculative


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
    max_cudagraph_capture_size: int | None = None  # None if it follows from max_num_seqs.
    kv_groups: tuple[KvGroup, ...] = FULL_ATTENTION  # From `kv_layout`, as block_size must be.
    enforce_eager: bool = False
    api_server_count: int = 1
    tokenizer_mode: str = "auto"
    control: str = "cpu"  # Or blink, whose policy then replaces the release's.
    data_parallel_size: int = 1  # Each rank has the limits and the cache that are given here.
    speculative: Speculative | None = None  # With its method.
    max_loras: int = 0
    max_cpu_loras: int = 0
    max_lora_rank: int = 0

    @property
    def release(self) -> Release:
        release = nearest_release(self.version, self.name)
        return release.under_blink() if self.control == "blink" else release

    @property
    def rules(self) -> CacheRules:
        return cache_rules(self.name, self.version)

    @property
    def draft_tokens(self) -> int:
        return self.speculative.tokens if self.speculative else 0

    @property
    def has_draft_head(self) -> bool:
        return self.speculative is not None and self.speculative.drafts_by in ("eagle", "mtp")

    @property
    def replica_capacity_tokens(self) -> int:
        return self.data_parallel_size * self.capacity_tokens

    @property
    def usable_blocks(self) -> int:
        return max(0, self.num_gpu_blocks - 1)

    @property
    def usable_tokens(self) -> int:
        """If every block held tokens of its own, which is so with one group only."""
        return self.usable_blocks * self.block_size

    @property
    def tokens_in_flight(self) -> int:
        """The most that a request can have scheduled beyond where its window was last moved."""
        stages, rules = self.pipeline_parallel_size, self.rules
        if self.control == "blink":  # A prompt goes whole.
            return self.max_model_len
        if not rules.keeps_windows_in_flight:
            return self.max_num_batched_tokens
        ahead = self.async_scheduling and (stages == 1 or rules.overlaps_pipelines)
        return (stages + ahead) * self.max_num_batched_tokens

    @property
    def blocks_for_one_request(self) -> int:
        """At max_model_len. The engine can start only if this is at most `usable_blocks`."""
        return sum(group.count * self.most_blocks_in(group) for group in self.kv_groups)

    @property
    def capacity_tokens(self) -> int:
        """The "GPU KV cache size" that this release logs."""
        groups = sum(group.count for group in self.kv_groups)
        if groups > 1 and self.rules.logs_whole_requests:
            return self.num_gpu_blocks * self.max_model_len // self.blocks_for_one_request
        return self.num_gpu_blocks // groups * self.block_size

    def most_blocks_in(self, group: KvGroup) -> int:
        """For one request, in one of the groups."""
        in_flight = self.tokens_in_flight + self.draft_tokens  # With the drafter's look-ahead.
        return group.most_blocks(
            self.max_model_len, in_flight, self.block_size, self.enable_prefix_caching
        )

    def blocks_held(self, context: int) -> int:
        """Over all groups, by a request that is decoding at `context` tokens and shares none."""
        return sum(
            group.count * group.blocks_held(context, self.block_size) for group in self.kv_groups
        )
