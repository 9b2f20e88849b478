"""The bytes of a model's weights in memory, by how a step reads them."""

from msgspec import Struct

from dryserve.catalog.model import GGUF_FORMATS, Model

# Bytes a weight, from the sizes of ggml's blocks.
_Q4_K, _Q5_K, _Q6_K = 144 / 256, 176 / 256, 210 / 256
_Q5_0, _Q5_1, _Q8_0 = 22 / 32, 24 / 32, 34 / 32
_F16, _F32 = 2.0, 4.0
_K_BLOCK, _BLOCK = 256, 32
_FALLBACKS = {_Q4_K: _Q5_0, _Q5_K: _Q5_1, _Q6_K: _Q8_0}  # For rows that K-blocks do not divide.
_LAYERS_OF_70B = 80


class WeightBytes(Struct, frozen=True, kw_only=True):
    """In one process."""

    dense: float  # Every pass reads these.
    routed: float  # All the experts.
    head: float
    unread: float  # The input table, of which a token reads one row, and a vision tower.
    fallback_share: float = 0.0  # Of the layers' weights, those in Q5_0 or Q5_1.

    @property
    def total(self) -> float:
        return self.dense + self.routed + self.head + self.unread


def weight_bytes(model: Model, tp: int = 1) -> WeightBytes:
    if model.weight_dtype in GGUF_FORMATS:
        return _Gguf(model).count()
    dense = model.dense_weights(tp) * model.bytes_per_layer_weight
    routed = model.routed_weights(tp) * model.bytes_per_routed_weight
    head = _F16 * model.head_weights / tp
    unread = model.weight_bytes(tp) - dense - routed - head
    return WeightBytes(dense=dense, routed=routed, head=head, unread=unread)


class _Gguf:
    """Follows llama_tensor_get_type in llama.cpp's src/llama-quant.cpp."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.fallback_weights = 0.0

    def count(self) -> WeightBytes:
        model, experts = self.model, self.model.experts
        dense = self._attention() + self._mlps(model.mlp_layers, model.mlp_width)
        routed = 0.0
        if experts:
            dense += self._mlps(experts.layers, experts.shared_width)
            dense += _F32 * experts.layers * experts.count * model.hidden  # The routers.
            routed = self._mlps(experts.layers, experts.width, experts.count)
        if state := model.recurrent:
            dense += self._bytes(state.layers * state.weights(model.hidden), model.hidden, _Q4_K)
        dense += _F32 * (2 * model.layers + 1) * model.hidden  # The norms.
        share = self.fallback_weights / max(1, model.dense_weights() + model.routed_weights())

        table = model.table_weights or model.vocab * model.hidden
        head, unread = (self._bytes(table, model.hidden, kind) for kind in (_Q6_K, _Q4_K))
        if model.pooling:
            head, unread = _F32 * model.head_weights, head
        elif model.tied_embeddings:
            unread = 0.0
        return WeightBytes(
            dense=dense, routed=routed, head=head, unread=unread, fallback_share=share
        )

    def _attention(self) -> float:
        model, layers, hidden = self.model, self.model.attention_layers, self.model.hidden
        if model.latent:
            return self._bytes(layers * model.attention_weights(), hidden, _Q4_K)
        width = model.heads * model.head_dim
        keys, outputs = hidden * model.kv_heads * model.head_dim, hidden * width
        queries = model.attention_weights() - 2 * keys - outputs
        total = self._bytes(layers * queries, hidden, _Q4_K)
        if model.experts and model.experts.count == 8:
            total += self._bytes(2 * layers * keys, hidden, _Q8_0)
            return total + self._bytes(layers * outputs, width, _Q5_K)
        is_70b = model.layers == _LAYERS_OF_70B and model.kv_heads < model.heads
        total += self._bytes(layers * keys, hidden, _Q4_K)
        total += self._mixed(layers, keys, hidden, _Q5_K if is_70b else _Q4_K)  # The values.
        return total + self._bytes(layers * outputs, width, _Q4_K)

    def _mlps(self, layers: int, width: int, count: int = 1) -> float:
        hidden = self.model.hidden
        matrix = count * hidden * width
        up = self._bytes(layers * (self.model.mlp_matrices - 1) * matrix, hidden, _Q4_K)
        return up + self._mixed(layers, matrix, width, _Q4_K)

    def _mixed(self, layers: int, weights: int, row: int, usual: float) -> float:
        """The first and last eighths of the layers, and every third between, get more bits."""
        first, last = layers // 8, 7 * layers // 8
        wide = sum(n < first or n >= last or (n - first) % 3 == 2 for n in range(layers))
        narrow = self._bytes((layers - wide) * weights, row, usual)
        return narrow + self._bytes(wide * weights, row, _Q6_K)

    def _bytes(self, weights: int, row: int, kind: float) -> float:
        if row % _BLOCK:
            return weights * _F16
        if self.model.weight_dtype == "q8_0":
            return weights * _Q8_0
        if row % _K_BLOCK:
            kind = _FALLBACKS.get(kind, kind)
            self.fallback_weights += weights * (kind != _Q8_0)
        return weights * kind
