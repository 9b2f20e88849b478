"""All that a device is told about a step, and all that it answers."""

from abc import abstractmethod
from typing import Final

from mypy_extensions import i64, mypyc_attr

# What took most of a step. These index LIMIT_NAMES.
COMPUTE: Final = 0
MEMORY_BANDWIDTH: Final = 1
INTERCONNECT: Final = 2
HOST_CPU: Final = 3
LIMIT_NAMES: Final = ("compute", "memory-bandwidth", "interconnect", "host-cpu")

# Seconds, and one of the limits above.
StepCost = tuple[float, i64]


@mypyc_attr(acyclic=True)
class BatchShape:
    """Running sums over a batch. A sequence that feeds in one token counts as decoding."""

    def __init__(self) -> None:
        self.tokens: i64 = 0
        self.sequences: i64 = 0
        self.prefills: i64 = 0
        self.decode_context: i64 = 0  # Tokens of KV that the decodes read.
        self.prefill_context: i64 = 0
        self.prefill_pairs: i64 = 0  # Causal (query, key) pairs.
        # The same three in layers that see only part of the context, if the model has any.
        self.local_decode_context: i64 = 0
        self.local_prefill_context: i64 = 0
        self.local_prefill_pairs: i64 = 0
        self.drafts: i64 = 0  # Of `tokens`, those that the decodes bring to be verified.
        self.proposes = False  # Whether any sequence can use drafts in its next step.
        self.adapters: i64 = 0  # Different ones.
        self.adapted_tokens: i64 = 0
        self.all_tokens: i64 = 0  # Of all data-parallel ranks, unless each has this shape.

    def add(self, tokens: i64, context: i64) -> None:
        """One sequence's new tokens, and its length including them."""
        if tokens == 1:
            self.add_decodes(1, context)
            return
        self.tokens += tokens
        self.sequences += 1
        self.prefills += 1
        self.prefill_context += context
        self.prefill_pairs += tokens * context - tokens * (tokens - 1) // 2

    def add_decodes(self, count: i64, context: i64) -> None:
        self.tokens += count
        self.sequences += count
        self.decode_context += context

    def add_drafts(self, drafts: i64) -> None:
        self.tokens += drafts
        self.drafts += drafts

    def join(self, other: "BatchShape") -> None:
        self.tokens += other.tokens
        self.sequences += other.sequences
        self.prefills += other.prefills
        self.decode_context += other.decode_context
        self.prefill_context += other.prefill_context
        self.prefill_pairs += other.prefill_pairs
        self.drafts += other.drafts
        self.proposes |= other.proposes

    def add_local(self, tokens: i64, context: i64, reach: i64, chunked: bool) -> None:
        """What `add` was given, as a layer sees it whose window or chunk is `reach` tokens."""
        before = context - tokens
        seen = tokens + (before % reach if chunked else min(before, reach - 1))
        if tokens == 1:
            self.local_decode_context += seen
            return
        self.local_prefill_context += seen
        self.local_prefill_pairs += _pairs(context, reach, chunked) - _pairs(before, reach, chunked)


@mypyc_attr(allow_interpreted_subclasses=True)
class Timer:
    """A replica's devices, as the engine sees them. Replicas of a pool share one."""

    def __init__(self, idle_watts: float, reach: i64 = 0, chunked: bool = False) -> None:
        self.idle_watts = idle_watts
        # The window or chunk for `BatchShape.add_local`, or 0 if no layer has one.
        self.reach = reach
        self.chunked = chunked
        # Of the step that was priced last.
        self.joules_above_idle = 0.0
        self.head_s = 0.0  # The part that only a pipeline's last stage runs.
        # If no graph ran it: the host's work in launching its kernels, and what they alone take.
        self.launch_s = 0.0
        self.kernels_s = 0.0
        self.kernels_limit: i64 = COMPUTE

    @abstractmethod
    def price(self, shape: BatchShape, graph_tokens: i64) -> StepCost:
        """`graph_tokens` is the size of the CUDA graph that runs the step, or 0 if none does."""


def _pairs(length: i64, reach: i64, chunked: bool) -> i64:
    """The keys that each of the first `length` tokens sees, summed."""
    if chunked:
        rest = length % reach
        return length // reach * (reach * (reach + 1) // 2) + rest * (rest + 1) // 2
    ramp = min(length, reach)
    return ramp * (ramp + 1) // 2 + (length - ramp) * reach
