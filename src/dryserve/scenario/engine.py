"""The keys of the server that runs a replica."""

from typing import Annotated, Literal

from msgspec import Meta

from dryserve.scenario.mechanisms import (
    Adapters,
    LoraRank,
    Speculative,
)
from dryserve.scenario.values import (
    MAX_TOKENS,
    Bytes,
    Section,
    Text,
    Tokens,
)

EngineName = Literal["vllm", "sglang", "trtllm", "llama.cpp"]
CompressedKv = Literal[
    "nvfp4",
    "int4_per_token_head",
    "turboquant_k8v4",
    "turboquant_4bit_nc",
    "turboquant_k3v4_nc",
    "turboquant_3bit_nc",
]
KvCacheDtype = Literal["auto", "fp8", "fp8_e4m3", "fp8_e5m2", CompressedKv]


class Engine(Section, frozen=True, kw_only=True):
    """vLLM's flags, whatever the engine. The result's `engine` shows what the defaults came to.
    Those here are vLLM's for a decoder on a GPU: [CPUs](cpu.md#engines),
    [CENT](cent.md#under-traffic) and [encoders](encoders.md#batching) have their own."""

    name: EngineName = "vllm"
    """SGLang and TensorRT-LLM are [approximations](startup.md#sglang-and-tensorrt-llm), and
    llama.cpp is for CPUs. The flag is `--engine`."""
    version: Text | None = None
    """Any version takes the [rules](startup.md#releases) of the nearest known release, with a
    warning. Default: `0.35.0`."""
    max_num_seqs: Tokens | None = None
    """Requests in a step. Default: 1,024, or 256 where the default token budget is 2,048."""
    max_num_batched_tokens: Tokens | None = None
    """Tokens in a step. Default: 16,384 from 160 GiB (0.35.0), 8,192 from 70 GiB except on an A100,
    else 2,048."""
    max_model_len: Annotated[int, Meta(ge=2, le=MAX_TOKENS)] | None = None
    """A prompt this long is rejected, and an answer that reaches it is cut short. Both are counted
    in the warnings. Default: the model's context, or with a warning the longest that fits the
    cache."""
    block_size: Tokens | None = None
    """Tokens in a KV block. One that does not divide by 16 gets a warning. A recurrent model raises
    it until a block holds a state. Default: by release."""
    gpu_memory_utilization: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The share of memory that the engine may use. Default: by release."""
    kv_cache_memory_bytes: Bytes | None = None
    """The cache's size on each GPU. More than fits is allowed, with a warning."""
    num_gpu_blocks_override: Annotated[int, Meta(ge=2, le=2**32)] | None = None
    """The cache's size in blocks. More than fits is allowed, with a warning."""
    kv_cache_dtype: KvCacheDtype = "auto"
    """`auto` is the checkpoint's. The fp8 formats take one byte an element, and the rest are
    [narrower](offload.md#compression)."""
    enable_prefix_caching: bool | None = None
    """Reuses the KV of a prefix that was seen before. Default: true, but for recurrent models false
    before 0.35.0."""
    enable_chunked_prefill: bool = True
    """Lets a prompt be split over several steps."""
    long_prefill_token_threshold: Annotated[int, Meta(ge=0, le=MAX_TOKENS)] = 0
    """The largest chunk of one prompt. 0 is no cap."""
    async_scheduling: bool | None = None
    """Schedules a step while the last one runs. Default: by release."""
    scheduling_policy: Literal["fcfs", "priority"] = "fcfs"
    """The order of the queue: by arrival, or by the stream's `priority`."""
    scheduler_reserve_full_isl: bool | None = None
    """Admits a request only if its whole prompt fits. Default: by release."""
    watermark: Annotated[float, Meta(ge=0, lt=1)] | None = None
    """The share of blocks that admission leaves free. Default: 0."""
    performance_mode: Literal["balanced", "throughput"] | None = None
    """`throughput` doubles the defaults of `max_num_seqs` and `max_num_batched_tokens`. Default:
    `balanced`."""
    ubatch_size: Tokens | None = None
    """llama.cpp's micro-batch. Default: 512."""
    max_batch_wait_ms: Annotated[float, Meta(ge=0, le=3_600_000)] | None = None
    """How long an encoder may hold an input for a larger batch. Default: 0."""
    enforce_eager: bool = False
    """No CUDA graphs: the [host](host.md#threads) launches every kernel, and their memory goes to
    the cache."""
    api_server_count: Annotated[int, Meta(ge=1, le=256)] = 1
    """API processes, which share the tokenising and streaming."""
    tokenizer_mode: Literal["auto", "slow"] = "auto"
    """`slow` is a tokenizer in pure Python."""
    speculative: Speculative | None = None
    """[Speculative decoding](speculation.md)."""
    max_loras: Annotated[int, Meta(ge=1, le=4096)] | None = None
    """[LoRA](lora.md) slots on the GPU, and so the adapters in a batch. Default: 1."""
    max_cpu_loras: Adapters | None = None
    """Adapters that are kept in host memory. Default: `max_loras`."""
    max_lora_rank: LoraRank | None = None
    """The rank of a slot. Default: the least that holds every stream's."""
