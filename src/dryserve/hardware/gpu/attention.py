"""The time of the layers that mix tokens: attention of each kind, and recurrences."""

from typing import Final

from mypy_extensions import i64

from dryserve.catalog.model import Model
from dryserve.hardware.gpu.rates import Rates
from dryserve.hardware.gpu.roof import roof
from dryserve.hardware.step import BatchShape

_TIMED_DIM: Final = 128
_LEAST_QUERY_ROWS: Final = 64  # Latent decoding fills a tensor-core tile with heads, or pads it.
# Assumed: a prefill's scan writes and reads a 32-bit state twice for each chunk of tokens.
_SCAN_CHUNK: Final = 64
_SCAN_BYTES_PER_STATE: Final = 16
_SCAN_PASSES: Final = 12  # Over a token's 16-bit values: convolution, gates, norm and the scan.


class AttentionTimer:
    """Each field is the seconds that one GPU spends on one unit of work, over all layers.

    Local layers see a window, a chunk, or the tokens that a sparse indexer picks.
    """

    def __init__(self, model: Model, tp: int, rates: Rates) -> None:
        decode, prefill = rates.decode_attention, rates.prefill_attention
        layers, heads = float(model.attention_layers), model.heads / tp
        window, latent = model.window, model.latent
        indexer = latent.indexer if latent else None
        self.reach = window.tokens if window else indexer.tokens if indexer else 0
        self.chunked = bool(window and window.chunked)
        local = float(window.layers) if window else layers if indexer else 0.0

        # One layer's costs. A latent decode attends in the latent space; a prefill expands it.
        decode_flops = prefill_flops = 4 * heads * model.head_dim
        if latent:
            decode_flops = 2 * max(heads, _LEAST_QUERY_ROWS) * (2 * latent.rank + latent.rope_dim)
            prefill_flops = 2 * heads * (model.head_dim + latent.value_dim)
        # The softmax costs the same whatever the head's width, so narrow heads do worse.
        softmax = rates.shared.softmax_dims
        with_softmax = (prefill_flops + 4 * heads * softmax) * _TIMED_DIM / (_TIMED_DIM + softmax)
        prefill_flops = max(prefill_flops, with_softmax)
        if indexer:
            prefill_flops = decode_flops
        read_s = model.layer_kv_bytes(tp) / decode.bytes_per_s
        decode_s = roof(decode_flops / decode.flops_per_s, read_s)
        # To verify drafts, it reads the cache once for several queries, which also fill a tile.
        self.read_s, self.decode_s = read_s, decode_s
        self.compute_s = decode_flops / decode.flops_per_s
        self.query_s = self.compute_s * (min(1.0, heads / _LEAST_QUERY_ROWS) if latent else 1.0)
        pair_s = prefill_flops / prefill.flops_per_s

        self.decode_s_per_token = (layers - local) * decode_s
        self.s_per_pair = (layers - local) * pair_s
        self.read_s_per_token = (layers - local) * read_s
        self.local_decode_s_per_token = local * decode_s
        self.local_s_per_pair = local * pair_s
        self.local_read_s_per_token = local * read_s
        if indexer:
            score_s = 2 * indexer.heads * indexer.head_dim / prefill.flops_per_s
            read_key_s = indexer.bytes_per_token / decode.bytes_per_s
            self.decode_s_per_token = layers * roof(score_s, read_key_s)
            self.s_per_pair = layers * score_s
            self.read_s_per_token = layers * read_key_s

        mixers = layers
        self.s_per_decode = layers * model.kv_heads_per_gpu(tp) * rates.s_per_kv_head
        self.s_per_prefill_token = layers * rates.wasted_keys * pair_s
        if state := model.recurrent:
            mixers += state.layers
            self.s_per_decode += state.layers * 2 * state.state_bytes(tp) / decode.bytes_per_s
            per_value = 2 * _SCAN_PASSES + state.state_dim * _SCAN_BYTES_PER_STATE / _SCAN_CHUNK
            self.s_per_prefill_token += (
                state.layers * state.width(tp) * per_value / decode.bytes_per_s
            )
        self.decode_fixed_s = mixers * decode.fixed_s
        self.prefill_fixed_s = mixers * prefill.fixed_s

    def price(self, shape: BatchShape) -> tuple[float, float, float]:
        """Seconds in all, and of them compute and reading."""
        decodes = shape.sequences - shape.prefills
        memory_s = (
            float(shape.decode_context) * self.decode_s_per_token
            + float(shape.local_decode_context) * self.local_decode_s_per_token
            + float(decodes) * self.s_per_decode
        )
        seconds = memory_s + self.decode_fixed_s if decodes else 0.0
        verify_s = self._verify_s(shape, decodes) if shape.drafts else 0.0
        seconds += verify_s
        if not shape.prefills:
            return seconds, verify_s, memory_s
        compute_s = (
            float(shape.prefill_pairs) * self.s_per_pair
            + float(shape.local_prefill_pairs) * self.local_s_per_pair
            + float(shape.tokens - decodes - shape.drafts) * self.s_per_prefill_token
        )
        read_s = (
            float(shape.prefill_context) * self.read_s_per_token
            + float(shape.local_prefill_context) * self.local_read_s_per_token
        )
        seconds = seconds + self.prefill_fixed_s + roof(compute_s, read_s)
        return seconds, compute_s + verify_s, memory_s

    def _verify_s(self, shape: BatchShape, decodes: i64) -> float:
        """Beyond the time of one query each."""
        queries = 1 + float(shape.drafts) / float(max(i64(1), decodes))
        stretch = roof(max(self.compute_s, queries * self.query_s), self.read_s) / self.decode_s
        return (stretch - 1) * (
            float(shape.decode_context) * self.decode_s_per_token
            + float(shape.local_decode_context) * self.local_decode_s_per_token
        )
