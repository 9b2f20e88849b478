"""Splits a model's layers into groups that share one pool of equal blocks.

Follows get_kv_cache_groups in vLLM. A block holds one page for each layer of a single group.
"""

from typing import Literal

from msgspec import Struct

from dryserve.catalog.drafters import Drafter
from dryserve.catalog.model import Model
from dryserve.engine.cache_rules import CacheRules, cache_rules
from dryserve.engine.releases import Release
from dryserve.hardware.gpu.layout import Layout

Kind = Literal["full", "window", "chunk", "state"]

_KERNEL_BLOCK = 16
_LATENT_KERNEL_BLOCK = 128
_SIMILAR_LAYER_RATIO = 1.5


class KvGroup(Struct, frozen=True, kw_only=True):
    """`count` groups of one kind, each with its own list of blocks for a request."""

    kind: Kind = "full"
    count: int = 1
    tokens: int = 0  # Of the window or the chunk.

    def blocks_held(self, context: int, block_size: int) -> int:
        """In one group, by a lone decode step that brings a request to `context` tokens."""
        if self.kind == "state":
            return 1
        skipped = 0
        if self.kind == "window":
            skipped = max(0, context - self.tokens)
        elif self.kind == "chunk":
            skipped = max(0, context - 1) // self.tokens * self.tokens
        return _ceil_div(context, block_size) - skipped // block_size

    def most_blocks(self, length: int, in_flight: int, block_size: int, caching: bool) -> int:
        """In one group, as vLLM bounds it for a request with `in_flight` tokens being computed."""
        if self.kind == "state":
            return 2 if caching else 1  # The state that a step starts from is kept for the cache.
        if self.kind == "window":  # It need not start where a block does.
            return _ceil_div(min(self.tokens - 1 + in_flight, length), block_size) + 1
        if self.kind == "chunk":
            overhang = block_size - 1 if self.tokens % block_size else 0
            length = min(self.tokens + overhang + in_flight, length)
        return _ceil_div(length, block_size)


FULL_ATTENTION = (KvGroup(),)


class KvLayout(Struct, frozen=True, kw_only=True):
    """All but `block_bytes` go into EngineSettings. The pool is KV bytes // `block_bytes`."""

    block_size: int
    block_bytes: int  # On the fullest GPU.
    groups: tuple[KvGroup, ...]
    prefix_caching: bool


def kv_layout(
    model: Model,
    layout: Layout,
    block_size: int,
    release: Release,
    prefix_caching: bool | None,
    drafter: Drafter | None = None,
) -> KvLayout:
    """`prefix_caching` is the user's flag, or None for the release's default for this model.

    A recurrent model can come back with a larger block size than was asked for, and in old
    releases with prefix caching off though it was asked for. The caller should say so.
    """
    rules = cache_rules(release.engine, release.version)
    token_bytes = _token_bytes(model, layout.tp)
    page_bytes = block_size * token_bytes
    if model.recurrent:
        state_bytes = model.recurrent.state_bytes(layout.tp)
        if model.attention_layers:  # The attention page grows until a state fits in it.
            step = max(block_size, _LATENT_KERNEL_BLOCK if model.latent else _KERNEL_BLOCK)
            block_size = step * _ceil_div(state_bytes, step * token_bytes)
        page_bytes = block_size * token_bytes if model.attention_layers else state_bytes
        wanted = rules.caches_states_by_default if prefix_caching is None else prefix_caching
        prefix_caching = wanted and rules.can_cache_states

    layers = _layers_by_kind(model, rules)
    fewest, most = min(layers.values()), max(layers.values())
    similar = rules.pads_similar_groups and most < _SIMILAR_LAYER_RATIO * fewest
    group_layers = most if similar else fewest
    window_tokens = model.window.tokens if model.window else 0
    groups = tuple(
        KvGroup(
            kind=kind,
            count=_ceil_div(count, group_layers),
            tokens=window_tokens if kind in ("window", "chunk") else 0,
        )
        for kind, count in layers.items()
    )
    # The kinds of layer alternate, so each stage has its share of every group.
    stage_layers = _ceil_div(model.layers, layout.pp)
    pages = _ceil_div(group_layers * stage_layers, model.layers)
    block_bytes = pages * page_bytes
    if drafter:  # Its layers join the groups with full attention, and all blocks are one size.
        added = drafter.model.layers * block_size * _token_bytes(drafter.model, layout.tp)
        block_bytes += added // groups[0].count
    return KvLayout(
        block_size=block_size,
        block_bytes=block_bytes,
        groups=groups,
        prefix_caching=prefix_caching is not False,
    )


def _token_bytes(model: Model, tp: int) -> int:
    """In one layer on one GPU."""
    indexer = model.latent.indexer if model.latent else None
    return model.layer_kv_bytes(tp) + (indexer.bytes_per_token if indexer else 0)


def _layers_by_kind(model: Model, rules: CacheRules) -> dict[Kind, int]:
    layers: dict[Kind, int] = {"full": model.attention_layers}
    window = model.window
    if window and (rules.frees_old_chunks or not window.chunked):
        layers["full"] -= window.layers
        layers["chunk" if window.chunked else "window"] = window.layers
    if model.recurrent:
        layers["state"] = model.recurrent.layers
    return {kind: count for kind, count in layers.items() if count}


def _ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
