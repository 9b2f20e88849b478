"""One device's cheapest deployment at each rate of the grid, by a lighter search."""

from dryserve.planning.break_even.evidence import Evidence
from dryserve.planning.break_even.prober import Field, Prober
from dryserve.planning.option import Option

TIMES_BEST = 4  # A dearer deployment is not looked for.


def follow(
    field: Field, options: list[Option], best_usd: dict[float, float], evidence: Evidence
) -> None:
    """`best_usd` is the cheapest cost of all, at each rate at which anything holds."""
    rates = list(best_usd)
    likeliest = Prober(field, [option for option in options if option.place == 0], evidence.copy())
    for index, rate in enumerate(rates):
        budget = TIMES_BEST * best_usd[rate]
        if index == 0:  # So that every device that can serve has a curve.
            budget = max(budget, *(option.usd_per_hour for option in options))
        # An idle server is the slowest to simulate, and at low rates the smallest mostly holds.
        known = likeliest.known(rate)
        smallest = min(likeliest.smallest(rate, budget), key=lambda one: one.rank, default=None)
        if index == 0 and smallest and not (known and known.sized.rank <= smallest.rank):
            likeliest.climb(smallest, rates)
        held = likeliest.cheapest(rate, budget)
        if held and held is not known and held.rate == rate:
            likeliest.climb(held.sized, rates[index + 1 :])
    for rate in filter(likeliest.known, rates):  # One cut off between two points is followed too.
        likeliest.cheapest(rate)
    evidence.learn_from(likeliest.evidence)
