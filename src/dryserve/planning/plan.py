"""The cheapest deployment that holds the SLO."""

from functools import partial

from msgspec.structs import replace

from dryserve.planning.answers import Candidate, Plan, SlowerSteps
from dryserve.planning.bench_command import bench_command
from dryserve.planning.brief import Brief, brief_of
from dryserve.planning.candidates import candidate
from dryserve.planning.capacity import find_capacity
from dryserve.planning.dimensions import ROUTING
from dryserve.planning.judge import Judge
from dryserve.planning.reasons import check_any_starts, closest, out_of_reach, ruled_out, unusable
from dryserve.planning.search import Found, Search, Sized, replicas_within
from dryserve.planning.space import Space, space_of
from dryserve.planning.workers import Workers, start_workers
from dryserve.scenario.load import load
from dryserve.scenario.schema import ScenarioSource
from dryserve.workload.streams import Progress

_SLOWDOWN = 1.2
_MOST_EQUALS = 24
_NOTABLY_SAFER = 0.9  # Of the strain. For less, the likelier and plainer settings stay.
_LARGER = (1.2, 1.5, 2)


def plan(
    scenario: ScenarioSource,
    *,
    processes: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Searches devices, splits, replicas and batch limits. The answer's `best` may be None."""
    brief = brief_of(scenario)
    with start_workers(processes, ray, progress, brief.base) as workers:
        spaces = workers.map(partial(space_of, brief), brief.devices)
        check_any_starts(spaces)
        searches = {
            space.device: Search(
                space.options, brief.search.max_replicas, Judge(brief.base, workers)
            )
            for space in spaces
        }
        leaders = workers.together([search.cheapest for search in searches.values()])
        found = {device: one for device, one in zip(searches, leaders, strict=True) if one}
        if found:
            answer = _with_best(brief, workers, spaces, searches, found)
        else:
            nearest = closest(spaces, searches, Judge(brief.base, workers))
            answer = Plan(
                best=None,
                candidates=[],
                out_of_reach=out_of_reach(spaces, nearest, brief),
                closest=nearest
                and candidate(nearest, bench_command(load(nearest.trials[0].scenario))),
            )
        return replace(
            answer,
            ruled_out={s.device: ruled_out(s, brief) for s in spaces if s.device not in found},
            options=sum(len(space.options) + len(space.too_slow) for space in spaces),
            runs=workers.done - len(spaces),
            notes=brief.notes + unusable(spaces, brief),
        )


def _with_best(
    brief: Brief,
    workers: Workers,
    spaces: list[Space],
    searches: dict[str, Search],
    found: dict[str, Found],
) -> Plan:
    def in_order() -> list[Found]:
        return sorted(found.values(), key=lambda one: (one.sized.rank, one.trials[0].strain))

    def tried(sized: Sized) -> Found:
        return Found(sized, searches[_device(sized)].judge.verdict(sized.keys))

    while True:
        device = _device(in_order()[0].sized)
        best = found[device] = _safest(searches[device], found[device])
        sizes = _rivals(best.sized, spaces, searches, found)
        rivals: list[Found] = workers.together([partial(tried, sized) for sized in sizes])
        # The search takes it that fewer replicas do worse. Where they do not, this corrects it.
        holding = [rival for rival in rivals if rival.trials[0].holds]
        if not holding:
            break
        cheapest = min(holding, key=lambda rival: rival.sized.rank)
        found[_device(cheapest.sized)] = cheapest

    (option, count), hardest = best.sized, best.trials[0]
    judge, scenario = Judge(brief.base, workers), load(brief.base, best.sized.keys.items())
    larger = sorted({max(count + n, round(count * times)) for n, times in enumerate(_LARGER, 1)})
    others = [Sized(option, n) for n in larger if n <= brief.search.max_replicas]
    has_own_routing = best.sized.keys.get(ROUTING, "llm-d") != "llm-d" and not brief.search.routing
    others += [Sized(replace(option, routing={ROUTING: "llm-d"}), count)] * has_own_routing
    capacity, slower_steps, trials, bench = workers.together(
        [
            partial(find_capacity, scenario, workers, 1.0, [], is_sure=True),
            partial(_slower_steps, brief, best.sized, workers),
            partial(judge.in_full, [sized.keys for sized in others], hardest.draw),
            partial(bench_command, load(hardest.scenario)),
        ]
    )
    shown = partial(candidate, bench=bench)
    ranked = [shown(one) for one in (best, *(one for one in in_order() if one is not best))]
    misses = [shown(rival) for rival in sorted(rivals, key=lambda rival: rival.trials[0].strain)]
    sized_up = [shown(Found(sized, [trial])) for sized, trial in zip(others, trials, strict=True)]
    one_fewer: Candidate | None = shown(rivals[0]) if count > 1 else None
    return Plan(
        best=ranked[0],
        candidates=ranked,
        headroom=round(capacity.scale - 1, 6),
        capacity=capacity,
        slower_steps=slower_steps,
        next_cheaper=misses[0] if misses else None,
        one_replica_fewer=one_fewer,
        default_routing=sized_up.pop() if has_own_routing else None,
        others=[miss for miss in misses[1:] if miss != one_fewer] + sized_up,
    )


def _device(sized: Sized) -> str:
    return str(sized.option.keys["deployment.device"])


def _safest(search: Search, leader: Found) -> Found:
    """Of those that cost the same, one with clearly more room under its targets."""
    equals = [leader.sized, *search.equals(leader.sized)[:_MOST_EQUALS]]
    trials = search.judge.screen([sized.keys for sized in equals])
    trial, sized = min(zip(trials, equals, strict=True), key=lambda pair: pair[0].strain)
    if trial.holds and trial.strain < _NOTABLY_SAFER * trials[0].strain:
        confirmed = search.judge.confirm(sized.keys)
        if confirmed[0].holds:
            return Found(sized, confirmed)
    return leader


def _rivals(
    best: Sized, spaces: list[Space], searches: dict[str, Search], found: dict[str, Found]
) -> list[Sized]:
    """`best` less a replica; then each device's likeliest, as large as is still cheaper."""
    rivals = [Sized(best.option, best.replicas - 1)] * (best.replicas > 1)
    budget = best.usd_per_hour * (1 - 1e-6)
    for space in spaces:
        search = searches[space.device]
        options = sorted(space.options + space.too_slow, key=lambda o: (o.idle_strain, o.place))
        sizes = [Sized(o, min(search.most, replicas_within(o, budget))) for o in options]
        sizes.sort(key=lambda sized: sized.replicas < sized.option.fewest)
        if space.device == _device(best):
            failures = sorted(search.failures, key=lambda failure: -failure[1].share_run)
            sizes = [sized for sized, _ in failures] + sizes
        elif leader := found.get(space.device):
            sizes.sort(key=lambda sized: sized.option != leader.sized.option)
        affordable = (sized for sized in sizes if sized.replicas and sized.usd_per_hour < budget)
        if (rival := next(affordable, None)) and rival not in rivals:
            rivals.append(rival)
    return rivals


def _slower_steps(brief: Brief, best: Sized, workers: Workers) -> SlowerSteps:
    slowdown = brief.base["deployment"].get("slowdown", 1) * _SLOWDOWN
    keys = best.option.keys | {"deployment.slowdown": slowdown}
    option = replace(best.option, keys=keys, fewest=best.replicas)
    judge = Judge(brief.base, workers)
    why_not = judge.verdict(Sized(option, best.replicas).keys, thorough=False)[0].why_not
    enough: Sized | None = best
    if why_not:
        option = replace(option, fewest=best.replicas + 1)
        more = Search([option], brief.search.max_replicas, judge).cheapest()
        enough = more.sized if more else None
    return SlowerSteps(
        slowdown=_SLOWDOWN,
        survives=why_not is None,
        why_not=why_not,
        replicas=enough.replicas if enough else None,
        usd_per_hour=enough.usd_per_hour if enough else None,
    )
