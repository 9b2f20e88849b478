"""A decoder or an encoder: its shape, and the weights and cache that follow from it."""

from typing import Literal

from msgspec import Struct

from dryserve.catalog.kv_formats import COMPRESSED, compressed_head_bytes
from dryserve.catalog.mechanisms import Experts, Latent, Recurrent, Window
from dryserve.scenario.schema import CompressedKv, WeightDtype

# The narrow formats add scales to each group of weights.
BYTES_PER_WEIGHT: dict[str, float] = {
    "bf16": 2,
    "fp16": 2,
    "fp8": 1,
    "int8": 1,
    "int4": 0.5 + 2.5 / 128,  # A 16-bit scale and a 4-bit zero point.
    "mxfp4": 0.5 + 1 / 32,
    "nvfp4": 0.5 + 1 / 16,
    "q8_0": 34 / 32,
    "q4_k_m": 144 / 256,  # Most of its tensors. Some are wider.
}
GGUF_FORMATS = ("q8_0", "q4_k_m")  # llama.cpp's own.


class Model(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A layer holds attention or a recurrence, then an MLP or experts; some hold only one."""

    name: str
    layers: int
    hidden: int
    heads: int
    kv_heads: int  # 1 with latent attention.
    head_dim: int  # Of a query.
    mlp_width: int
    mlp_matrices: int  # 3 if gated, else 2.
    vocab: int
    context: int
    yarn_context: int | None = None  # The original context times the YaRN factor.
    tied_embeddings: bool
    experts: Experts | None = None
    latent: Latent | None = None
    window: Window | None = None
    recurrent: Recurrent | None = None
    layers_without_mixer: int = 0  # With neither attention nor a recurrence.
    layers_without_mlp: int = 0
    gated_attention: bool = False  # The query projection also yields a gate of the same width.
    vision_weights: int = 0  # Loaded in 16 bits, though text never passes through them.
    graph_tokens: int | None = None  # vLLM's largest CUDA graph, if its class sets one.
    weight_dtype: WeightDtype
    # Of the layers' weights outside routed experts, the share that is left in 16 bits.
    unquantised_share: float = 0.0
    weight_only: bool = False  # The checkpoint keeps activations in 16 bits, whatever the GPU.
    scale_group: int = 0  # Weights along a row that share a scale, if not the whole row.
    symmetric: bool = False  # Its int4 groups have no zero point.
    kv_dtype: Literal["16-bit", "fp8", CompressedKv] = "16-bit"  # What kv_cache_dtype "auto" gives.
    source: str = ""
    pooling: Literal["embed", "score"] | None = None  # An encoder's output. It has no LM head.
    table_weights: int = (
        0  # An encoder's embeddings: of tokens, and of positions if it learns them.
    )
    learns_positions: bool = False  # It rotates no queries or keys.
    stored_in_fp32: bool = False  # Of an encoder, most of which are.

    @property
    def attention_layers(self) -> int:
        """With the windowed ones."""
        recurrent = self.recurrent.layers if self.recurrent else 0
        return self.layers - self.layers_without_mixer - recurrent

    @property
    def mlp_layers(self) -> int:
        """With a plain MLP."""
        return self.layers - self.layers_without_mlp - (self.experts.layers if self.experts else 0)

    @property
    def mechanisms(self) -> list[str]:
        """The ways in which it departs from a dense text decoder with full attention."""
        window = self.window
        has = {
            "moe": self.experts,
            "mla": self.latent,
            "sparse": self.latent and self.latent.indexer,
            "window": window and not window.chunked,
            "chunked": window and window.chunked,
            "hybrid": self.recurrent,
            "vision": self.vision_weights,
        }
        return [name for name, present in has.items() if present]

    def kv_heads_per_gpu(self, tp: int) -> int:
        return max(1, self.kv_heads // tp)  # With more GPUs than heads, each keeps a copy of one.

    def attention_weights(self, tp: int = 1) -> int:
        """In one layer on one GPU: the query, key, value and output projections."""
        heads, latent = self.heads // tp, self.latent
        if latent is None:
            matrices = (2 + self.gated_attention) * heads + 2 * self.kv_heads_per_gpu(tp)
            return self.hidden * self.head_dim * matrices
        # Every GPU has the whole of the projections down, and its heads' share of those up.
        query_input = latent.query_rank or self.hidden
        whole = self.hidden * (latent.query_rank + latent.rank + latent.rope_dim)
        if indexer := latent.indexer:
            whole += query_input * indexer.heads * indexer.head_dim
            whole += self.hidden * (indexer.heads + indexer.head_dim)
        per_head = (
            query_input * self.head_dim
            + latent.rank * (self.head_dim - latent.rope_dim + latent.value_dim)
            + latent.value_dim * self.hidden
        )
        return whole + heads * per_head

    def mlp_weights(self, tp: int = 1) -> int:
        return self.mlp_matrices * self.hidden * self.mlp_width // tp

    @property
    def head_weights(self) -> int:
        """Those that each sequence of a step meets once: the LM head, or a reranker's."""
        if self.pooling:
            return self.hidden * (self.hidden + 1) if self.pooling == "score" else 0
        return self.vocab * self.hidden

    def embedding_weights(self, tp: int = 1) -> int:
        """The input table and the head, on one GPU."""
        if self.pooling:
            return (self.table_weights + self.head_weights) // tp
        return (1 if self.tied_embeddings else 2) * self.vocab * self.hidden // tp

    def dense_weights(self, tp: int = 1) -> int:
        """On one GPU, over all layers: those that every token is multiplied by."""
        total = self.attention_layers * self.attention_weights(tp)
        total += self.mlp_layers * self.mlp_weights(tp)
        if self.recurrent:
            total += self.recurrent.layers * self.recurrent.weights(self.hidden, tp)
        if experts := self.experts:
            shared = self.mlp_matrices * experts.shared_width // tp
            total += experts.layers * self.hidden * (shared + experts.count)  # With the router.
        return total

    def routed_weights(self, tp: int = 1) -> int:
        """On one GPU, over all layers. Expert parallelism gives a GPU the same share."""
        if not (experts := self.experts):
            return 0
        in_layer = experts.count * self.mlp_matrices * self.hidden * experts.width
        return experts.layers * in_layer // tp

    @property
    def parameters(self) -> int:
        """Of the text model, without norms and biases, which are under 0.1%."""
        return self.dense_weights() + self.routed_weights() + self.embedding_weights()

    @property
    def active_parameters(self) -> int:
        """Those that one token meets, with both embedding tables."""
        if not (experts := self.experts):
            return self.parameters
        idle = self.routed_weights() * (experts.count - experts.per_token) // experts.count
        return self.parameters - idle

    @property
    def bytes_per_layer_weight(self) -> float:
        """Outside routed experts."""
        return self._bytes_per_weight(self.unquantised_share)

    @property
    def bytes_per_routed_weight(self) -> float:
        return self._bytes_per_weight(self.experts.unquantised_share if self.experts else 0.0)

    def layer_weight_bytes(self, tp: int = 1) -> float:
        """On one GPU, over all layers."""
        return (
            self.dense_weights(tp) * self.bytes_per_layer_weight
            + self.routed_weights(tp) * self.bytes_per_routed_weight
        )

    @property
    def is_narrowed_from_fp32(self) -> bool:
        """As it is loaded. A narrower format than 16 bits needs a checkpoint of its own."""
        return self.stored_in_fp32 and self.weight_dtype in ("bf16", "fp16")

    def weight_bytes(self, tp: int = 1) -> float:
        """On one GPU. Embeddings are never quantised."""
        outside_layers = self.embedding_weights(tp) + self.vision_weights / tp
        return self.layer_weight_bytes(tp) + 2 * outside_layers

    def layer_kv_bytes(self, tp: int = 1) -> int:
        """Of one token, in one attention layer on one GPU, without a sparse indexer's key."""
        if self.kv_dtype in COMPRESSED:
            each = compressed_head_bytes(
                self.kv_dtype, self.head_dim, self.layers, self.recurrent is not None
            )
            return round(self.kv_heads_per_gpu(tp) * each)
        element_bytes = 1 if self.kv_dtype == "fp8" else 2
        if self.latent:
            return (self.latent.rank + self.latent.rope_dim) * element_bytes
        return self.kv_heads_per_gpu(tp) * 2 * self.head_dim * element_bytes

    def kv_bytes_per_token(self, tp: int = 1) -> int:
        """On one GPU, over all layers, while the context is within any window."""
        return 0 if self.pooling else self.attention_layers * self.layer_kv_bytes(tp)

    def _bytes_per_weight(self, unquantised_share: float) -> float:
        quantised = BYTES_PER_WEIGHT[self.weight_dtype]
        if self.weight_dtype == "int4" and self.scale_group:
            quantised = 0.5 + (2 if self.symmetric else 2.5) / self.scale_group
        return unquantised_share * 2 + (1 - unquantised_share) * quantised
