"""The searches price owned replicas as if idle, so under load another may be billed less."""

from functools import partial
from itertools import pairwise
from statistics import median_low

from dryserve.planning.break_even.evidence import Evidence, Held
from dryserve.planning.break_even.prober import Field, Prober
from dryserve.planning.break_even.rates import GRAIN, between
from dryserve.planning.break_even.usage import Usage
from dryserve.planning.option import Option


def with_electricity(
    field: Field, options: list[Option], rates: list[float], evidence: Evidence, usage: Usage
) -> dict[float, Held | None]:
    """The cheapest by its bill at each rate, and on each side of every change among them."""
    everything = Prober(field, options, evidence)
    groups: dict[str | None, list[Option]] = {}  # Each owned device, and all that are rented.
    for option in options:
        groups.setdefault(option.device if option.is_owned else None, []).append(option)
    rivals = [Prober(field, group, evidence) for group in groups.values()]

    def cheapest(rate: float) -> Held | None:
        held = everything.cheapest(rate)
        if held is None or not held.sized.option.is_owned:
            return held
        billed = partial(usage.usd_per_hour, rate)
        found = (rival.cheapest(rate, billed(held)) for rival in rivals)
        return min([held, *filter(None, found)], key=billed)

    winners = {rate: cheapest(rate) for rate in rates}
    while middles := [
        median_low(between(low, high))
        for low, high in pairwise(sorted(winners))
        if high > low * (1 + GRAIN) and _device(winners[low]) != _device(winners[high])
    ]:
        winners |= {rate: cheapest(rate) for rate in middles}
    return {rate: winners[rate] for rate in sorted(winners)}


def _device(held: Held | None) -> str | None:
    return held.device if held else None
