"""The cheapest deployment that holds the SLO."""

from functools import partial

from msgspec.structs import replace

from dryserve.planning import reasons
from dryserve.planning.answers import Candidate, Plan, Remedy, Splitting
from dryserve.planning.break_even.study import Study
from dryserve.planning.break_even.traffic import with_a_rate
from dryserve.planning.brief import Brief, brief_of
from dryserve.planning.candidates import candidate
from dryserve.planning.capacity import headroom
from dryserve.planning.commands.bench import bench_command
from dryserve.planning.contest import Contest
from dryserve.planning.dimensions import ROUTING
from dryserve.planning.host_cores import host_cores
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Sized
from dryserve.planning.slower_steps import slower_steps
from dryserve.planning.space import Space, space_of
from dryserve.planning.split.answer import shown_split, with_best_split
from dryserve.planning.split.weighing import cheapest_split
from dryserve.planning.workers import Workers, start_workers
from dryserve.scenario.load import load
from dryserve.scenario.schema import ScenarioSource
from dryserve.workload.streams import Progress

_LARGER = (1.25, 1.6)


def plan(
    scenario: ScenarioSource,
    *,
    processes: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
) -> Plan:
    """Searches devices, shapes, roles, replicas and batch limits. Its `best` may be None."""
    brief = brief_of(with_a_rate(scenario))
    study = Study(brief) if brief.search.rates else None
    with start_workers(processes, ray, progress, [brief.base, brief.search.vary]) as workers:
        spaces = workers.map(partial(space_of, brief), brief.devices)
        reasons.check_any_starts(spaces, brief.search)
        contest = Contest(brief, spaces, workers)
        if brief.weighs_splitting:
            answer = _split_or_not(brief, spaces, contest, workers)
        else:
            answer = _mixed(brief, spaces, contest, workers)
        break_even = study.break_even(contest, workers) if study else None
    ruled_out = {
        space.device: reasons.ruled_out(space, brief, contest.budgets.get(space.device))
        for space in spaces
        if all(leader.sized.option.device != space.device for leader in contest.leaders)
        and all(side.device != space.device for one in answer.candidates for side in one.sides)
    }
    return replace(
        answer,
        ruled_out=ruled_out,
        remedies=_remedies(brief, spaces, contest),
        options=sum(len(space.options + space.too_slow + space.aside) for space in spaces),
        runs=workers.done - len(spaces) * (2 if study else 1),
        notes=brief.notes + reasons.unusable(spaces, brief),
        break_even=break_even,
    )


def _mixed(brief: Brief, spaces: list[Space], contest: Contest, workers: Workers) -> Plan:
    if contest.leaders:
        return _with_best(brief, contest, workers)
    return Plan(
        best=None,
        candidates=[],
        out_of_reach=reasons.out_of_reach(spaces, contest.closest, brief),
        closest=next(iter(_shown([contest.closest] if contest.closest else [])), None),
    )


def _split_or_not(brief: Brief, spaces: list[Space], contest: Contest, workers: Workers) -> Plan:
    """At one price, one pool is the better: it is simpler, and measured runs back it."""
    leader = next(iter(contest.leaders), None)
    must_split = "mixed" not in (brief.search.roles or ["mixed"])
    found = cheapest_split(brief, spaces, leader, workers)
    if isinstance(found, str) and must_split:
        splitting = Splitting(
            split=None, mixed=next(iter(_shown(contest.leaders)), None), why_not=found
        )
        return Plan(best=None, candidates=[], out_of_reach=[found], splitting=splitting)
    if isinstance(found, str):
        answer = _mixed(brief, spaces, contest, workers)
        return replace(answer, splitting=Splitting(split=None, mixed=answer.best, why_not=found))

    if must_split or not leader or found.usd_per_hour < leader.usd_per_hour:
        mixed = _shown(contest.leaders)
        answer = with_best_split(brief, found, _shown(contest.rivals) * (not must_split), workers)
        split = answer.best
    else:
        answer, split = _with_best(brief, contest, workers), shown_split(found)
        mixed = answer.candidates
    assert split is not None
    return replace(
        answer,
        candidates=sorted([*mixed * (not must_split), split], key=lambda one: one.usd_per_hour),
        splitting=Splitting(split=split, mixed=next(iter(mixed), None), why_not=None),
    )


def _shown(found: list[Found]) -> list[Candidate]:
    """All have the benchmark of the first."""
    bench = bench_command(load(found[0].trials[0].scenario)) if found else None
    return [candidate(one, bench) for one in found] if bench else []


def _remedies(brief: Brief, spaces: list[Space], contest: Contest) -> list[Remedy]:
    held = []
    for name, found in sorted(contest.by_remedy.items(), key=lambda pair: pair[1].rank):
        held.append(Remedy(name=name, candidate=_shown([found])[0], why_not=None))
    return held + [
        Remedy(
            name=name,
            candidate=None,
            why_not=why or reasons.remedy_ruled_out(name, spaces, brief, contest.budgets.get(name)),
        )
        for name, why in brief.remedies.items()
        if name not in contest.by_remedy
    ]


def _with_best(brief: Brief, contest: Contest, workers: Workers) -> Plan:
    best = contest.leaders[0]
    (option, count), hardest = best.sized, best.trials[0]
    larger = sorted({max(count + n, round(count * times)) for n, times in enumerate(_LARGER, 1)})
    others = [Sized(option, n) for n in larger if n <= brief.search.max_replicas]
    has_own_routing = best.sized.keys.get(ROUTING, "llm-d") != "llm-d" and not brief.search.routing
    others += [Sized(replace(option, routing={ROUTING: "llm-d"}), count)] * has_own_routing
    scenario = load(brief.base, best.sized.keys.items())
    capacity, slower, trials, bench, cores = workers.together(
        [
            partial(headroom, scenario, workers),
            partial(slower_steps, brief, [one.sized for one in contest.leaders], workers),
            partial(Judge(brief.base, workers).in_full, [s.keys for s in others], hardest.draw),
            partial(bench_command, load(hardest.scenario)),
            partial(host_cores, brief, best, workers),
        ]
    )
    shown = partial(candidate, bench=bench)
    ranked, misses = list(map(shown, contest.leaders)), list(map(shown, contest.rivals))
    sized_up = [shown(Found(sized, [trial])) for sized, trial in zip(others, trials, strict=True)]
    by_size = zip(contest.rivals, misses, strict=True)
    one_fewer = next((miss for one, miss in by_size if one.sized == (option, count - 1)), None)
    return Plan(
        best=ranked[0],
        candidates=ranked,
        headroom=round(capacity.scale - 1, 6) if capacity and capacity.limit else None,
        capacity=capacity,
        slower_steps=slower,
        next_cheaper=misses[0] if misses else None,
        one_replica_fewer=one_fewer,
        default_routing=sized_up.pop() if has_own_routing else None,
        others=[miss for miss in misses[1:] if miss is not one_fewer] + sized_up,
        host_cores=cores,
    )
