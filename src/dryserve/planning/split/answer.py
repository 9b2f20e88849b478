"""What a plan says around a best deployment that is split: its margins, and its neighbours."""

from functools import partial

from msgspec.structs import replace

from dryserve.planning.answers import Candidate, HostCores, Plan, SlowerSteps
from dryserve.planning.brief import Brief
from dryserve.planning.candidates import split_candidate
from dryserve.planning.capacity import headroom
from dryserve.planning.commands.bench import bench_command
from dryserve.planning.host_cores import cores_of_pool
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Sized
from dryserve.planning.slower_steps import MOST_TIMES_REPLICAS, SLOWDOWN, slowed
from dryserve.planning.split.pair import ROLES, FoundPair, Pair, side_judge, split_base
from dryserve.planning.split.ratio import RatioSearch
from dryserve.planning.split.sides import Sides
from dryserve.planning.workers import Workers
from dryserve.scenario.load import load
from dryserve.scenario.schema import MAX_REPLICAS


def shown_split(found: FoundPair) -> Candidate:
    return split_candidate(found, bench_command(load(found.trials[0].scenario)))


def with_best_split(
    brief: Brief, found: FoundPair, mixed: list[Candidate], workers: Workers
) -> Plan:
    """`mixed` are others that were tried, whether they hold or not."""
    best, judge = shown_split(found), Judge(split_base(brief), workers)
    judge.hardest = found.trials[0].draw
    smaller = [
        found.pair.with_side(role, Sized(side.option, side.replicas - 1))
        for role, side in zip(ROLES, found.pair, strict=True)
        if side.replicas > 1
    ]
    scenario = load(judge.base, found.pair.keys.items())
    capacity, slower, cores, verdicts = workers.together(
        [
            partial(headroom, scenario, workers),
            partial(_slower_steps, brief, found.pair, workers),
            partial(_host_cores, brief, found, workers),
            lambda: [FoundPair(pair, judge.verdict(pair.keys)) for pair in smaller],
        ]
    )
    fewer = sorted((shown_split(v) for v in verdicts if not v.trials[0].holds), key=_strain)
    misses = fewer + [one for one in mixed if one.why_not and one.usd_per_hour < best.usd_per_hour]
    nearest = min(misses, key=_strain, default=None)
    one_fewer = fewer[0] if fewer else None
    return Plan(
        best=best,
        candidates=[],
        headroom=round(capacity.scale - 1, 6) if capacity and capacity.limit else None,
        capacity=capacity,
        slower_steps=slower,
        next_cheaper=nearest,
        one_replica_fewer=one_fewer,
        others=[one for one in fewer + mixed if one is not nearest and one is not one_fewer],
        host_cores=cores,
    )


def _strain(candidate: Candidate) -> tuple[bool, float]:
    ratios = [target.reached_ms / target.limit_ms for target in candidate.targets]
    return candidate.result.overloaded, max(ratios, default=0.0)


def _slower_steps(brief: Brief, pair: Pair, workers: Workers) -> SlowerSteps:
    pair = Pair(*(slowed(brief, side) for side in pair))
    trials = Judge(split_base(brief), workers).verdict(pair.keys)
    enough: FoundPair | None = FoundPair(pair, trials)
    if trials[0].why_not:
        most = min(MAX_REPLICAS, MOST_TIMES_REPLICAS * max(side.replicas for side in pair))
        sides = Sides(*([replace(side.option, fewest=side.replicas)] for side in pair))
        budget = MOST_TIMES_REPLICAS * pair.usd_per_hour
        enough = RatioSearch(brief, workers, most, thorough=False).cheapest(sides, budget, budget)
    return SlowerSteps(
        slowdown=SLOWDOWN,
        survives=trials[0].why_not is None,
        why_not=trials[0].why_not,
        replicas=sum(side.replicas for side in enough.pair) if enough else None,
        usd_per_hour=enough.usd_per_hour if enough else None,
    )


def _host_cores(brief: Brief, found: FoundPair, workers: Workers) -> HostCores | None:
    """Of the side that needs more."""
    pair, needs = found.pair, []
    for index, role in enumerate(ROLES):
        judge = side_judge(brief, workers, role, pair[1 - index])
        needs.append(cores_of_pool(judge, Found(pair[index], found.trials), index))
    return max(filter(None, needs), key=lambda one: (one.needed, one.simulated), default=None)
