"""Weighs splitting against the best deployment that does not split."""

import math
from functools import partial
from operator import attrgetter

from dryserve.cluster.pairing import check_pairs
from dryserve.cluster.pool import Pool
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.brief import Brief
from dryserve.planning.option import Found, Sized
from dryserve.planning.space import Space
from dryserve.planning.split.pair import FoundPair, Pair, split_base
from dryserve.planning.split.ratio import JUST_UNDER, RatioSearch
from dryserve.planning.split.sides import Sides, groups_of
from dryserve.planning.workers import Workers
from dryserve.results.figures import counted, dollars
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load

_TIMES_MIXED = 4  # How far a split that was asked for is followed, if it does not have to win.
_NO_SIDES = (
    "No GPU of the search starts without pipeline stages and is fast enough, even when idle, to "
    "prefill while another device decodes."
)


def cheapest_split(
    brief: Brief, spaces: list[Space], mixed: Found | None, workers: Workers
) -> FoundPair | str:
    """Or why there is none. Unless it was asked for, it is only sought below the mixed cost."""
    groups = groups_of(brief, spaces, mixed.sized.option if mixed else None)
    refusals = [_refusal(brief, sides) for sides in groups]
    if all(refusals):
        return refusals[0] if refusals else _NO_SIDES
    roles, most = brief.search.roles, brief.search.max_replicas
    spare_usd = mixed.usd_per_hour * (_TIMES_MIXED if roles else 1) if mixed else math.inf
    budget = spare_usd * JUST_UNDER if not roles else spare_usd if "mixed" in roles else math.inf
    search = RatioSearch(brief, workers, most, thorough=True)
    found = workers.together(
        [
            partial(search.cheapest, sides, budget, spare_usd)
            for sides, refusal in zip(groups, refusals, strict=True)
            if not refusal
        ]
    )
    best: FoundPair | None = min(filter(None, found), key=_rank, default=None)
    if best and (roles or not mixed or best.usd_per_hour < mixed.usd_per_hour):
        return best
    if budget == math.inf:
        return f"No prefill and decode pools hold with up to {counted(most, 'replica')} each."
    limit = f"up to {dollars(budget)} an hour" if roles else "less"
    return f"No prefill and decode pools were found to hold for {limit}."


def _rank(found: FoundPair) -> tuple[float, int]:
    return found.usd_per_hour, found.pair.decode.option.narrowed


def _refusal(brief: Brief, sides: Sides) -> str:
    """Of something that the scenario sets, and that does not go with a split."""
    pair = Pair(*(Sized(min(options, key=attrgetter("place")), 1) for options in sides))
    try:
        scenario = load(split_base(brief), pair.keys.items())
        pools = [Pool(scenario, index, constants()) for index in range(len(pair))]
        check_pairs(pools, set_up_gateway(scenario.gateway))
    except InputError as error:
        return str(error)
    return ""
