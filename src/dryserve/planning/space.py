"""One device's options: every mix of the dimensions that would start, each with its bounds."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.any_device import find_device
from dryserve.catalog.devices import Gpu
from dryserve.catalog.models import find_model
from dryserve.catalog.pims import Pim
from dryserve.cluster.pool import Pool
from dryserve.engine.refusals import real_refusals
from dryserve.engine.releases import nearest_release
from dryserve.engine.startup import context_of
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.planning import dimensions, remedies
from dryserve.planning.bounds import fewest_replicas, idle_targets, may_serve_less, side_bounds
from dryserve.planning.brief import Brief
from dryserve.planning.dimensions import Context, Dimension, expand
from dryserve.planning.lineup import Entry, kind_of
from dryserve.planning.option import Option
from dryserve.planning.remedies import AS_IS, BLINK, MORE_CORES, RESERVED_CORES, Rung
from dryserve.planning.sample import Sample
from dryserve.planning.shapes import shapes
from dryserve.planning.trial import Keys
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load
from dryserve.scenario.schema import Search

MODEL_LEN = "deployment.engine.max_model_len"
_ONE_REQUEST_SHARE = 0.9  # Of the cache. The rest is for our error in sizing it.
_USEFUL_BATCH = 64  # Beyond it, a CPU's steps grow with their tokens.
_HOPELESS = 1.5  # Times a limit, when idle. No batch limit makes up for that on a CPU.
_SIZED_BY_REQUEST = ("llama.cpp", "pim")  # Their caches hold no surprise.
_LEAN = {dimensions.BUDGET: 512, dimensions.SEQS: 32}
# A pipeline is no faster with fewer slots, so only the user's limits are tried.
_SLOT_LIMITS = (
    Dimension(dimensions.SEQS, lambda context, _: context.search.max_num_seqs or [None]),
)

_Bounded = tuple[Option, Pool]  # With the replica that its bounds are of.


class Space(Struct):
    device: str
    options: list[Option] = []
    too_slow: list[Option] = []  # Even when idle.
    refusals: list[tuple[Keys, str]] = []
    refused_remedies: list[tuple[str, Keys, str]] = []  # On hardware that starts without them.
    aside: list[Option] = []  # Blink's, unless it was asked for. They are priced, and cannot win.

    def with_remedy(self, remedy: str) -> "Space":
        own = [one for one in self.options + self.too_slow + self.aside if one.remedy == remedy]
        return Space(
            self.device,
            [option for option in own if _is_fast(option)],
            [option for option in own if not _is_fast(option)],
            [(keys, why) for name, keys, why in self.refused_remedies if name == remedy]
            or self.refusals,
        )


def space_of(brief: Brief, device: str) -> Space:
    entry = brief.entries.get(device, Entry(engines=[None]))
    scenario = load(brief.base, entry.keys.items())
    ((_, given),) = scenario.pools()
    model, _ = find_model(scenario.model)
    release = nearest_release(given.engine.version, given.engine.name)
    most = context_of(model, release)
    longest = given.engine.max_model_len or most
    # Only processing-in-memory goes beyond the model's context. The others then refuse to start.
    has_pim = any(isinstance(find_device(name), Pim) for name in brief.devices)
    sample = Sample(scenario, longest if has_pim else min(most, longest))
    context = Context(brief.search, given, scenario.gateway, model, release, sample)
    routings = list(expand(dimensions.GATEWAY, context, {}))
    for routing in routings:
        set_up_gateway(load(brief.base, routing.items()).gateway)

    space = Space(device)
    own = [key for key in entry.keys if key != dimensions.TP and key not in brief.search.vary]
    sheds = may_serve_less(scenario) or any(key.startswith("gateway") for key in brief.search.vary)

    def bounded(hardware: Keys, host: Keys, pools: list[tuple[Keys, Pool]]) -> list[_Bounded]:
        judged = [(keys, pool, idle_targets(pool, sample)) for keys, pool in pools]
        judged.sort(key=lambda one: not all(target.met for target in one[2]))
        found = []
        for place, (keys, pool, idle) in enumerate(judged):
            option = Option(
                device=device,
                hardware=hardware,
                settings={k: v for k, v in keys.items() if k not in hardware and k not in host},
                usd_per_hour=pool.usd_per_hour or 0.0,
                fewest=1 if sheds else fewest_replicas(pool, sample),
                narrowed=dimensions.narrowed(context, keys),
                idle=idle,
                is_owned=pool.billing.buy == "owned",
                kept=tuple(key for key in own if keys[key] == entry.keys[key]),
                on_blink=pool.server.settings.control == "blink",
                as_side=side_bounds(pool, sample, sheds) if brief.weighs_splitting else None,
            )
            found += [
                (replace(option, routing=routing, place=place + len(pools) * turn), pool)
                for turn, routing in enumerate(routings)
            ]
        return found

    def on_host(hardware: Keys, host: Keys) -> list[_Bounded]:
        return bounded(hardware, host, _settings_of(brief, context, hardware | host, Space(device)))

    weighs_hosts = bool(brief.remedies) and isinstance(find_device(device), Gpu)
    for hardware, pools in _that_start(brief, context, entry, space):
        options = []
        if not weighs_hosts or brief.weighs(AS_IS):
            options = [option for option, _ in bounded(hardware, {}, pools)]
        if weighs_hosts and pools:
            options += _remedied(brief, hardware, pools[0][1], partial(on_host, hardware), space)
        for option in options:
            if brief.sets_aside(option.remedy):
                space.aside.append(option)
            else:
                (space.options if _is_fast(option) else space.too_slow).append(option)
    return space


def _is_fast(option: Option) -> bool:
    return all(target.met for target in option.idle)


def _remedied(
    brief: Brief,
    hardware: Keys,
    as_is: Pool,
    on_host: Callable[[Keys], list[_Bounded]],
    space: Space,
) -> list[Option]:
    """All numbers of cores share the settings and the bounds of a quiet host."""
    options, on_quiet_host = [], cache(partial(on_host, remedies.QUIET_HOST))
    for remedy in filter(brief.weighs, (MORE_CORES, RESERVED_CORES, BLINK)):
        try:
            if remedy == BLINK:
                host = remedies.blink_keys(as_is)
                options += [replace(one, remedy=BLINK, host=host) for one, _ in on_host(host)]
            else:
                rungs = remedies.ladder(remedy, as_is, brief.weighs(MORE_CORES))
                options += [o for one in on_quiet_host() for o in _on_rungs(*one, remedy, rungs)]
        except InputError as error:
            space.refused_remedies.append((remedy, hardware, str(error)))
    return options


def _on_rungs(option: Option, pool: Pool, remedy: str, rungs: list[Rung]) -> list[Option]:
    bare_usd = option.usd_per_hour - remedies.host_usd_per_hour(pool)
    option = replace(option, remedy=remedy, ladder=repr((remedy, option.keys, option.routing)))
    return [
        replace(option, host=keys, rung=rung, usd_per_hour=round(bare_usd + host_usd, 9))
        for rung, (keys, host_usd) in enumerate(rungs, start=1)
    ]


def _that_start(
    brief: Brief, context: Context, entry: Entry, space: Space
) -> Iterator[tuple[Keys, list[tuple[Keys, Pool]]]]:
    """On one node, and on more if that is asked for or no other start is possible."""
    is_gpu, any_starts = isinstance(find_device(space.device), Gpu), False
    tried: set[str] = set()  # Sizes that the user lists come up for any number of nodes.
    for nodes in dimensions.node_counts(context) if is_gpu else [1]:
        if any_starts and not brief.search.max_nodes:
            return
        for alike in _shapes(brief, context._replace(nodes=nodes), entry, space.device):
            if repr(alike) in tried:
                continue
            tried.add(repr(alike))
            for hardware in alike:
                try:
                    pools = _settings_of(brief, context, hardware, space)
                except InputError as error:
                    space.refusals.append((hardware, str(error)))
                    continue
                any_starts = True
                yield hardware, pools
                if not any(_cache_binds(pool, context.sample) for _, pool in pools):
                    break


def _shapes(brief: Brief, context: Context, entry: Entry, device: str) -> Iterator[list[Keys]]:
    """What is varied of a CPU's share or of a design decides which shapes there are."""
    for varied in expand(dimensions.listed(Search(vary=entry.vary)), context, {}):
        own = replace(entry, keys=entry.keys | varied)
        scenario = load(brief.base, own.keys.items())
        given = scenario.pools()[0][1]
        yield from shapes(find_device(device), own, context._replace(given=given), scenario.prices)


def _cache_binds(pool: Pool, sample: Sample) -> bool:
    """Whether a dearer machine with only more memory could do better."""
    settings = pool.server.settings
    holds = settings.usable_blocks / max(1, settings.blocks_held(math.ceil(sample.mean_length)))
    return holds < min(settings.max_num_seqs, _USEFUL_BATCH)


def _settings_of(
    brief: Brief, context: Context, hardware: Keys, space: Space
) -> list[tuple[Keys, Pool]]:
    """Without those that come to the same. Raises if none starts."""
    try:
        keys, first = _start(brief, context, hardware)
    except InputError as error:
        try:  # Lower limits leave more memory.
            keys, first = _start(brief, context, hardware | _LEAN)
        except InputError:
            raise error from None
    vary = {key: values for key, values in brief.search.vary.items() if not kind_of(key)}
    if not isinstance(first.server.device, Gpu) and not vary:
        strains = (t.reached_ms / t.limit_ms for t in idle_targets(first, context.sample))
        if max(strains, default=0) > _HOPELESS:
            return [(keys, first)]
    limits_tried = _SLOT_LIMITS if isinstance(first.server.device, Pim) else dimensions.BATCH_LIMITS
    found: dict[object, tuple[Keys, Pool]] = {}
    for varied in expand(dimensions.listed(Search(vary=vary)), context, {}):
        for limits in expand(limits_tried, context._replace(pool=first), {}):
            try:
                keys, pool = _start(brief, context, hardware | limits | varied)
                found.setdefault((repr(varied), pool.server.settings), (keys, pool))
            except InputError as error:
                space.refusals.append((hardware | limits | varied, str(error)))
    return list(found.values())


def _start(brief: Brief, context: Context, keys: Keys) -> tuple[Keys, Pool]:
    """With a `max_model_len` that has room for the traffic, and for which the cache has room."""

    def pool_of(keys: Keys) -> Pool:
        pool = Pool(load(brief.base, keys.items()), 0, constants())
        if pool.rental is None:
            raise InputError(pool.billing.warnings[0])
        if refusals := real_refusals(pool.server.settings):
            raise InputError(refusals[0])
        # Processing-in-memory starts all the same, with the length that it has room for.
        held, asked = pool.server.settings.max_model_len, pool.keys.engine.max_model_len or 0
        if isinstance(pool.server.device, Pim) and held < min(asked, context.sample.longest):
            raise InputError(
                f"The KV cache of {pool.server.label} holds {held:,} tokens, which is less than "
                "the longest request."
            )
        return pool

    engine, sample = context.given.engine, context.sample
    if engine.max_model_len or MODEL_LEN in keys or context.model.pooling:
        return keys, pool_of(keys)
    most = context_of(context.model, context.release)
    needed = min(most, max(sample.longest, engine.long_prefill_token_threshold))
    # Other seeds draw longer requests, and a chat template adds a few tokens.
    roomy = min(most, 1 << (needed * (8 if sample.lengths_vary else 5) // 4).bit_length())
    is_exact = engine.num_gpu_blocks_override or engine.kv_cache_memory_bytes
    for length in (roomy, (roomy + needed) // 2, needed):
        try:
            pool = pool_of(keys | {MODEL_LEN: length})
        except InputError:
            if length == needed:
                raise
            continue
        settings = pool.server.settings
        if (
            is_exact
            or settings.name in _SIZED_BY_REQUEST
            or settings.blocks_for_one_request <= _ONE_REQUEST_SHARE * settings.usable_blocks
        ):
            return keys | {MODEL_LEN: length}, pool
    raise InputError(
        f"The KV cache barely holds the longest request, of {needed:,} tokens, so the real server "
        "might not start."
    )
