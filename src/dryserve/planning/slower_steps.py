"""Whether a plan survives an error in our step times, and what would if it does not."""

import math

from msgspec.structs import replace

from dryserve.planning.answers import SlowerSteps
from dryserve.planning.brief import Brief
from dryserve.planning.candidates import label
from dryserve.planning.judge import Judge
from dryserve.planning.option import Found, Sized
from dryserve.planning.search import Search
from dryserve.planning.workers import Workers
from dryserve.scenario.schema import MAX_REPLICAS, MAX_SLOWDOWN

_KEY = "deployment.slowdown"
SLOWDOWN = 1.2
MOST_TIMES_REPLICAS = 4


def slower_steps(brief: Brief, leaders: list[Sized], workers: Workers) -> SlowerSteps:
    """`leaders` are the best of each device, cheapest first."""
    best, *others = (slowed(brief, sized) for sized in leaders)
    judge = Judge(brief.base, workers)
    trials = judge.verdict(best.keys)
    why_not = trials[0].why_not
    enough: Found | None = Found(best, trials)
    instead = None
    if why_not:
        most = min(MAX_REPLICAS, MOST_TIMES_REPLICAS * best.replicas)
        enough = Search([best.option], most, judge).cheapest()
        cheaper = (
            s for s in others if s.usd_per_hour < (enough.usd_per_hour if enough else math.inf)
        )
        surviving = (s for s in cheaper if judge.screen([s.keys])[0].holds)
        instead = next((s for s in surviving if judge.confirm(s.keys)[0].holds), None)
    return SlowerSteps(
        slowdown=SLOWDOWN,
        survives=why_not is None,
        why_not=why_not,
        replicas=enough.sized.replicas if enough else None,
        usd_per_hour=enough.usd_per_hour if enough else None,
        instead=label(instead) if instead else None,
    )


def slowed(brief: Brief, sized: Sized) -> Sized:
    option, count = sized
    given = option.settings.get(_KEY) or brief.base["deployment"].get("slowdown", 1)
    settings = option.settings | {_KEY: min(MAX_SLOWDOWN, float(given) * SLOWDOWN)}
    return Sized(replace(option, settings=settings, fewest=count + 1), count)
