"""Which options could prefill for which, and in what order to try them."""

from typing import NamedTuple

from msgspec.structs import replace

from dryserve.cluster.pairing import heads_map
from dryserve.planning.brief import Brief
from dryserve.planning.dimensions import BUDGET, SEQS, TP
from dryserve.planning.option import Option
from dryserve.planning.space import Space
from dryserve.planning.split.pair import DECODE, PREFILL

_METRICS = {PREFILL: ("ttft",), DECODE: ("tpot", "itl")}
_SHORTEST_USEFUL_BUDGET = 2048  # With no decodes to keep going, shorter steps only cost more.


class Sides(NamedTuple):
    prefills: list[Option]
    decodes: list[Option]

    @property
    def least_usd_per_hour(self) -> float:
        return sum(map(least_usd_per_hour, self))


def least_usd_per_hour(options: list[Option]) -> float:
    return min(option.fewest * option.usd_per_hour for option in options)


def groups_of(brief: Brief, spaces: list[Space], like: Option | None) -> list[Sides]:
    """Each has one engine and format, and one GPU unless the user named the devices.

    `like` is the best that does not split, whose routing and remedy are kept.
    """
    options = [o for space in spaces for o in space.options + space.too_slow if o.as_side]
    if not options:
        return []
    routing = (like or options[0]).routing
    remedy = like.remedy if like and like.as_side else None
    options = [o for o in options if o.routing == routing]
    on_gpus: dict[object, list[Option]] = {}
    for option in options:
        assert option.as_side is not None
        if PREFILL in option.as_side.fewest and remedy in (None, option.remedy):
            device = None if brief.search.devices else option.device
            kind = (option.as_side.engine, option.as_side.weight_dtype, _shared(option), device)
            on_gpus.setdefault(kind, []).append(option)
    in_memory = [o for o in options if o.as_side and PREFILL not in o.as_side.fewest]
    groups = [
        Sides(
            _as_side(PREFILL, own),
            _as_side(DECODE, own + [o for o in in_memory if _shared(o) == _shared(own[0])]),
        )
        for own in on_gpus.values()
    ]
    return [sides for sides in groups if all(sides)]


def can_pair(option: Option, other: Option) -> bool:
    are_gpus = all(one.as_side and PREFILL in one.as_side.fewest for one in (option, other))
    return not are_gpus or heads_map(option.hardware[TP], other.hardware[TP])


def _shared(option: Option) -> tuple[str, str]:
    """What both sides must agree on."""
    assert option.as_side is not None
    of_gateway = {key: value for key, value in option.keys.items() if key.startswith("gateway")}
    return option.as_side.kv_dtype, repr(of_gateway)


def _as_side(role: str, options: list[Option]) -> list[Option]:
    """Only the token budget matters much to a prefill pool, and only the slots to a decode pool."""
    own, other = (BUDGET, SEQS) if role == PREFILL else (SEQS, BUDGET)
    by_replica: dict[str, dict[object, Option]] = {}
    for option in sorted(options, key=lambda o: (own in o.settings, other in o.settings, o.place)):
        assert option.as_side is not None
        idle = [target for target in option.idle if target.metric in _METRICS[role]]
        if all(target.met for target in idle):
            rest = {key: value for key, value in option.keys.items() if key not in (own, other)}
            side = replace(option, fewest=option.as_side.fewest[role], idle=idle)
            by_replica.setdefault(repr(rest), {}).setdefault(option.settings.get(own), side)
    return [
        replace(option, place=place)
        for by_limit in by_replica.values()
        for place, option in enumerate(by_limit.values())
        if not place or option.settings.get(BUDGET, 0) >= _SHORTEST_USEFUL_BUDGET or role == DECODE
    ]
