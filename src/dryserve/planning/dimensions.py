"""The keys that `plan` searches, and the values that it tries for each.

A dimension is a key and a function of the keys chosen so far. To search another, add it to a table.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from dryserve.catalog.cpus import Cpu
from dryserve.catalog.model import BYTES_PER_WEIGHT, Model
from dryserve.cluster.pool import Pool
from dryserve.engine.layouts import expert_groups_that_work
from dryserve.engine.releases import Release
from dryserve.engine.startup import with_formats
from dryserve.planning.bounds import BATCHES, largest_batch
from dryserve.planning.sample import Sample
from dryserve.planning.trial import Keys
from dryserve.scenario.schema import Deployment, Gateway, Search

TP, PP, EP = "deployment.tp", "deployment.pp", "deployment.ep"
DP = "deployment.dp"
WEIGHTS, KV = "deployment.weight_dtype", "deployment.engine.kv_cache_dtype"
SEQS, BUDGET = "deployment.engine.max_num_seqs", "deployment.engine.max_num_batched_tokens"
ROUTING = "gateway.routing"

_ROUTING_KEYS = ("routing", "scorers", "filters", "picker", "prefix_index", "epp_config")
_SHORT_STEPS = 512
_BUDGETS = (2048, _SHORT_STEPS, 8192)
_BUDGETS_FOR_ITL = (1024, 256)  # A step's length then is the target, so finer steps pay.
_CPU_BUDGETS_FOR_ITL = (128,)
_SLOTS = (16, 64)  # Of llama.cpp, whose cache grows with them.
_ROOM_FOR_SHORT_REQUESTS = 2
_USUAL_NODES = 4


class Context(NamedTuple):
    search: Search
    given: Deployment
    gateway: Gateway
    model: Model
    release: Release
    sample: Sample
    pool: Pool | None = None  # The hardware chosen so far, with the engine's default limits.
    nodes: int = 1  # Of the shapes that are being listed.

    @property
    def most_gpus(self) -> int:
        return self.nodes * self.given.network.gpus_per_node


class Dimension(NamedTuple):
    key: str
    values: Callable[[Context, Keys], Sequence[Any]]  # None among them leaves the key as it is.


def expand(dimensions: Sequence[Dimension], context: Context, keys: Keys) -> Iterator[Keys]:
    if not dimensions:
        yield keys
        return
    key, values = dimensions[0]
    for value in values(context, keys):
        yield from expand(dimensions[1:], context, keys if value is None else keys | {key: value})


def narrowed(context: Context, keys: Keys) -> int:
    """How many formats are less precise than the scenario's."""
    given = with_formats(context.model, context.given).weight_dtype
    narrower_weights = BYTES_PER_WEIGHT[keys.get(WEIGHTS, given)] <= BYTES_PER_WEIGHT[given]
    is_wide = keys.get(WEIGHTS, "bf16") in ("bf16", "fp16")
    return int(narrower_weights and not is_wide) + int(keys.get(KV, "auto") != "auto")


def _weights(context: Context, keys: Keys) -> list[str | None]:
    given = with_formats(context.model, context.given).weight_dtype
    return [None, *(name for name in context.search.weight_dtype or () if name != given)]


def _kv(context: Context, keys: Keys) -> list[str | None]:
    given = context.given.engine.kv_cache_dtype
    return [None, *(name for name in context.search.kv_cache_dtype or () if name != given)]


def _groups(context: Context, keys: Keys, tp: int) -> list[int]:
    given = replace(context.given, weight_dtype=keys.get(WEIGHTS, context.given.weight_dtype))
    return expert_groups_that_work(with_formats(context.model, given), context.release, tp)


def node_counts(context: Context) -> list[int]:
    """1, 2, 4 and so on, and the most that is allowed."""
    most = context.search.max_nodes or (1 if context.model.pooling else _USUAL_NODES)
    return sorted({min(most, 1 << shift) for shift in range(most.bit_length() + 1)})


def gpus_of(keys: Keys) -> int:
    return int(keys[TP]) * int(keys[PP]) * int(keys.get(DP, 1))


def is_of_its_nodes(context: Context, keys: Keys) -> bool:
    """Beyond one node, a shape fills whole ones, and so does each of its stages unless asked."""
    has_small_stages = keys[PP] > 1 and keys[TP] < context.given.network.gpus_per_node
    fills = gpus_of(keys) == context.most_gpus and (bool(context.search.tp) or not has_small_stages)
    return context.nodes == 1 or fills


def _tp(context: Context, keys: Keys) -> Sequence[int]:
    sizes = [1] if context.model.pooling else range(1, context.most_gpus + 1)
    return context.search.tp or [tp for tp in sizes if _groups(context, keys, tp)]


def _dp(context: Context, keys: Keys) -> Sequence[int | None]:
    """Unasked, only for a latent cache, of which every GPU of `tp` would hold a whole copy."""
    model, search = context.model, context.search
    usual = [1, context.most_gpus] if model.latent and model.experts and keys[TP] == 1 else [1]
    if search.ep and not search.dp:
        usual = [size for size in usual if size == 1 or size in search.ep]
    return [None if size == 1 else size for size in dict.fromkeys(search.dp or usual)]


def _pp(context: Context, keys: Keys) -> Sequence[int]:
    if DP in keys:
        return [min(context.search.pp or [1])]
    most = 1 if context.model.pooling else min(context.most_gpus // keys[TP], context.model.layers)
    return context.search.pp or range(1, max(1, most) + 1)


def _ep(context: Context, keys: Keys) -> Sequence[int]:
    if DP in keys:
        return context.search.ep or [keys[TP] * keys[DP]]
    return context.search.ep or _groups(context, keys, keys[TP]) or [1]


def _budgets(context: Context, keys: Keys) -> Sequence[int | None]:
    listed = context.search.max_num_batched_tokens
    if listed or context.given.engine.max_num_batched_tokens:
        return listed or [None]
    has_itl = any(target.metric == "itl" for target, _ in context.sample.targets)
    if context.pool and isinstance(context.pool.server.device, Cpu):  # Few tokens fill its cores.
        return [None, _SHORT_STEPS, *_CPU_BUDGETS_FOR_ITL * has_itl]
    budgets = [None, *_BUDGETS, *_BUDGETS_FOR_ITL * has_itl]
    # Short steps suit an ITL limit, and let a pipeline's stages work on one prompt at once.
    is_piped = context.pool is not None and context.pool.keys.pp > 1
    return [_SHORT_STEPS, *budgets] if has_itl or is_piped else budgets


def _seqs(context: Context, keys: Keys) -> Sequence[int | None]:
    """Beside the default, as many as can decode within the TPOT limit and fit in the cache."""
    pool, sample = context.pool, context.sample
    if context.search.max_num_seqs or context.given.engine.max_num_seqs or pool is None:
        return context.search.max_num_seqs or [None]
    if context.model.pooling:
        return [None]
    settings = pool.server.settings
    if settings.name == "llama.cpp":
        return [None, *_SLOTS]
    limits_ms = [target.limit_ms for target, _ in sample.targets if target.metric == "tpot"]
    holds = settings.usable_blocks / settings.blocks_held(math.ceil(sample.mean_length))
    fitting = [seqs for seqs in BATCHES if seqs <= holds * _ROOM_FOR_SHORT_REQUESTS] or BATCHES[:1]
    most = min(fitting[-1], largest_batch(pool, sample, min(limits_ms, default=math.inf)))
    return [None, min(most, keys.get(BUDGET, most))]


def sets_routing(gateway: Gateway) -> bool:
    return any(getattr(gateway, key) is not None for key in _ROUTING_KEYS)


def _routings(context: Context, keys: Keys) -> Sequence[Any]:
    varied = [key.split(".")[1] for key in context.search.vary if key.startswith("gateway.")]
    if context.search.routing or sets_routing(context.gateway) or set(varied) & set(_ROUTING_KEYS):
        return context.search.routing or [None]
    if context.sample.shares_prefixes:
        return ["llm-d", "least-loaded", "round-robin"]
    if context.sample.lengths_vary:
        return ["least-loaded", "round-robin", "llm-d"]
    return ["round-robin", "least-loaded", "llm-d"]


def listed(search: Search) -> list[Dimension]:
    def dimension(key: str, values: list[Any]) -> Dimension:
        return Dimension(key, lambda context, keys: values)

    return [dimension(key, values) for key, values in search.vary.items()]


FORMATS = (Dimension(WEIGHTS, _weights), Dimension(KV, _kv))
GPU_HARDWARE = (
    *FORMATS,
    Dimension(TP, _tp),
    Dimension(DP, _dp),
    Dimension(PP, _pp),
    Dimension(EP, _ep),
)
BATCH_LIMITS = (Dimension(BUDGET, _budgets), Dimension(SEQS, _seqs))
GATEWAY = (Dimension(ROUTING, _routings),)
