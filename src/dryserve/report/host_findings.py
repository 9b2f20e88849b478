"""What a plan says of its hosts, in the same words for the terminal and the page."""

from typing import Any

from dryserve.planning.answers import Candidate, Plan
from dryserve.planning.candidates import BLINK_IS_NOT_SOLD
from dryserve.results.figures import counted, dollars

REMEDY_TITLES = {
    "as-is": "As it is",
    "more-cores": "More cores",
    "reserved-cores": "Reserved cores",
    "blink": "Blink",
}
NOT_FOR_SALE = "not for sale"
_WITHOUT_TARGET = {"overload": "it is overloaded", "losses": "it loses requests"}


def cores_needed(plan: Plan) -> str:
    cores, shown = plan.host_cores, plan.best
    if cores is None or shown is None:
        return ""
    alone = " to itself" * bool(_neighbours(shown))
    text = f"A replica needs {counted(cores.needed, 'core')}{alone}"
    below = ""
    if cores.limit:
        missed = (f"it misses its {t.name}" for t in shown.targets if t.key == cores.limit)
        below = f"with {cores.simulated - 1}, {_WITHOUT_TARGET.get(cores.limit) or next(missed)}"
    gpus = shown.gpus // shown.replicas
    terms = f"{cores.documented_floor - gpus} + {counted(gpus, 'GPU')}"
    if shown.sides:
        terms = "in the pool that needs more"
    if cores.simulated >= cores.documented_floor:
        return f"{text}: {below}. vLLM documents a floor of {cores.documented_floor} ({terms})"
    text += f", the floor that vLLM documents ({terms}). In the simulation it holds with "
    return f"{text}{cores.simulated}" + f"; {below}" * bool(below)


def about_blink(plan: Plan) -> str:
    """Where it is the cheapest, whether or not it was allowed to win."""
    held = [remedy.candidate for remedy in plan.remedies if remedy.candidate]
    chosen = plan.best or plan.closest
    if chosen and chosen.on_blink:
        other = next((one for one in held if not one.on_blink), None)
        instead = f" The cheapest remedy that can is {priced(other)}." if other else ""
        return BLINK_IS_NOT_SOLD + instead
    for one in held:
        if one.on_blink and (plan.best is None or one.usd_per_hour < plan.best.usd_per_hour):
            return f"{priced(one)}, would hold{' for less' * bool(plan.best)}. {BLINK_IS_NOT_SOLD}"
    return ""


def priced(candidate: Candidate) -> str:
    return f"{candidate.label}, at {dollars(candidate.usd_per_hour)} an hour"


def remedies_title(plan: Plan) -> str:
    """The remedies are for GPUs, whatever the best is."""
    known = filter(None, [*(one.candidate for one in plan.remedies), plan.closest])
    count = max(map(_neighbours, known), default=0)
    return f"With {counted(count, 'neighbour')} on each host" if count else "Remedies for the host"


def _neighbours(candidate: Candidate) -> int:
    return int(_host_keys(candidate).get("neighbours", 0))


def _host_keys(candidate: Candidate) -> dict[str, Any]:
    """A prefill pool is always on GPUs, so it has them if either pool does."""
    pools = candidate.scenario["deployment"]
    return dict((pools[0] if candidate.sides else pools).get("host", {}))


def host_usd_per_hour(candidate: Candidate) -> float:
    """Of all its replicas."""
    return sum(side.price.host_usd_per_replica_hour * side.replicas for side in candidate.pools)


def host_extra(candidate: Candidate) -> str:
    """What that pays for."""
    if not candidate.on_blink:
        return "host cores"
    return "DPU" + " and host cores" * ("included_cores" in _host_keys(candidate))
