"""The ways in which a model departs from a dense decoder with full attention."""

from msgspec import Struct


class Experts(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Layers whose MLP is a mixture of experts."""

    layers: int
    count: int
    per_token: int
    width: int
    shared_width: int = 0  # Of all the shared experts together, which every token passes.
    # Of the routed experts' weights, the share that a quantised checkpoint leaves in 16 bits.
    unquantised_share: float = 0.0


class Indexer(Struct, frozen=True, kw_only=True):
    """Sparse attention: it scores every earlier token, and only the best are attended to."""

    tokens: int
    heads: int
    head_dim: int

    @property
    def bytes_per_token(self) -> int:
        """In one layer: an fp8 key, with a 32-bit scale for each 128 values."""
        return self.head_dim + self.head_dim // 128 * 4


class Latent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Latent attention (MLA): one vector a token stands for all heads' keys and values."""

    rank: int
    rope_dim: int  # The part of the model's head_dim that is rotated, and cached beside the rank.
    value_dim: int
    query_rank: int = 0  # 0 if queries are not compressed.
    indexer: Indexer | None = None


class Window(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Attention layers that see only the last `tokens`, or only their own chunk of that size."""

    layers: int
    tokens: int
    chunked: bool = False


class Recurrent(Struct, frozen=True, kw_only=True):
    """Mamba-2 or gated linear attention: a state of fixed size stands for the whole context."""

    layers: int
    heads: int
    head_dim: int
    groups: int  # Mamba's groups, or linear attention's key heads.
    state_dim: int
    conv_kernel: int
    state_element_bytes: int

    def width(self, tp: int = 1) -> int:
        return self.heads * self.head_dim // tp

    def conv_width(self, tp: int = 1) -> int:
        """With more GPUs than groups, each keeps a copy of one."""
        return self.width(tp) + 2 * max(1, self.groups // tp) * self.state_dim

    def weights(self, hidden: int, tp: int = 1) -> int:
        """In one layer on one GPU: the projections in and out."""
        return hidden * (2 * self.width(tp) + self.conv_width(tp) + self.heads // tp)

    def state_bytes(self, tp: int = 1) -> int:
        """Of one sequence, in one layer on one GPU."""
        conv_bytes = 2 * (self.conv_kernel - 1) * self.conv_width(tp)
        return self.width(tp) * self.state_dim * self.state_element_bytes + conv_bytes
