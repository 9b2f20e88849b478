"""The batch sizes for which an engine captures CUDA graphs."""

from functools import lru_cache

from dryserve.engine.releases import Release
from dryserve.engine.settings import EngineSettings

# Each is (from this size on, the stride).
_STANDARD = ((1, 1), (2, 2), (4, 4), (8, 8), (256, 16))
_BLACKWELL_PREFILL = (
    *_STANDARD[:4],
    (64, 16),
    (128, 32),
    (256, 64),
    (512, 128),
    (1024, 256),
    (7424, 512),
)
_BLACKWELL_DECODE = ((1, 1), (6, 2), (16, 4), (48, 8), (128, 16), (352, 32), (992, 64), (2816, 128))
_DECODE_ONLY = {
    "sglang": ((1, 1), (2, 2), (4, 4), (16, 8), (256, 16), (512, 32)),
    "trtllm": (*_STANDARD[:4], (128, 64)),  # With enable_padding.
}
_MAX_TOKENS = 512
_MAX_DECODE_ONLY_SEQS = 4096
_MAX_BLACKWELL_TOKENS = 8192


def graphs_for(
    settings: EngineSettings, release: Release, gpu_family: str
) -> tuple[list[int], list[int]]:
    """For steps with a prefill in them, which may have none, and for steps that only decode."""
    seqs, budget = settings.max_num_seqs, settings.max_num_batched_tokens
    each = 1 + settings.draft_tokens  # Of a decode.
    if not release.graphs_hold_prefills:
        most = min(seqs, budget // each, _MAX_DECODE_ONLY_SEQS)
        return [], _decode_sizes(_DECODE_ONLY[release.engine], most, each)
    blackwell = release.has_blackwell_graphs and gpu_family == "blackwell"
    mixed, decode = graph_sizes(seqs * each, budget, blackwell, settings.max_cudagraph_capture_size)
    if each > 1 and release.graphs_hold_drafts:
        most = min(seqs, budget // each, _MAX_TOKENS)
        decode = sorted({*decode, *_decode_sizes(_STANDARD, most, each)})
    return mixed, decode


def _decode_sizes(strides: tuple[tuple[int, int], ...], most_seqs: int, each: int) -> list[int]:
    return [each * seqs for seqs in sorted({*_grid(strides, most_seqs), most_seqs})]


def graph_sizes(
    max_num_seqs: int, budget: int, blackwell: bool, capture_size: int | None = None
) -> tuple[list[int], list[int]]:
    """vLLM's, mixed and then decode (VllmConfig._set_cudagraph_sizes)."""
    if blackwell:
        prefill, decode = (min(n, _MAX_BLACKWELL_TOKENS) for n in (budget, max_num_seqs))
        return (
            sorted({*_grid(_BLACKWELL_PREFILL, prefill), prefill}),
            sorted({*_grid(_BLACKWELL_DECODE, decode), decode}),
        )
    largest = min(capture_size or min(2 * max_num_seqs, _MAX_TOKENS), budget)
    extras = [size for size in (max_num_seqs, budget) if size <= largest]
    sizes = sorted({*_grid(_STANDARD, largest), *extras})
    return sizes, sizes


@lru_cache(maxsize=64)
def padding_tables(
    settings: EngineSettings, release: Release, gpu_family: str
) -> tuple[list[int], list[int]]:
    """Mixed and then decode. All replicas of a pool share them."""
    if not gpu_family or settings.enforce_eager:
        return [], []
    mixed, decode = graphs_for(settings, release, gpu_family)
    return padding_table(mixed), padding_table(decode)


def padding_table(sizes: list[int]) -> list[int]:
    """At each token count that fits a graph, the size of that graph."""
    table: list[int] = []
    for size in sizes:
        table += [size] * (size + 1 - len(table))
    return table


def _grid(strides: tuple[tuple[int, int], ...], largest: int) -> list[int]:
    sizes, size = [], 1
    while size <= largest:
        sizes.append(size)
        stride = max(stride for start, stride in strides if start <= size)
        size += stride - size % stride
    return sizes
