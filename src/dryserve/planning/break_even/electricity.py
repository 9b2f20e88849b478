"""The searches price owned replicas as if idle, so under load a rented one may be billed less."""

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
    rented = Prober(field, [option for option in options if not option.is_owned], evidence)

    def cheapest(rate: float) -> Held | None:
        held = everything.cheapest(rate)
        if held is None or not held.sized.option.is_owned:
            return held
        usd_per_hour = usage.usd_per_hour(rate, held)
        rival = rented.cheapest(rate, usd_per_hour)
        return rival if rival and rival.sized.usd_per_hour < usd_per_hour else held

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
