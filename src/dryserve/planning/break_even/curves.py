"""One device's cheapest deployment at each rate of the grid, by a lighter search."""

from dryserve.planning.break_even.prober import Prober

TIMES_BEST = 4  # A dearer deployment is not looked for.


def follow(prober: Prober, best_usd: dict[float, float], is_named: bool = False) -> None:
    """`best_usd` is the cheapest cost of all, at each rate at which anything holds."""
    rates, options = list(best_usd), prober.options
    for index, rate in enumerate(rates):
        budget = TIMES_BEST * best_usd[rate]
        if is_named:  # Its own cost is wanted, however far that is from the best.
            least = min(prober.field.fewest(rate, one) * one.usd_per_hour for one in options)
            budget = max(budget, TIMES_BEST * least)
        known = prober.known(rate)
        if index == 0:  # So that every device that can serve has a curve.
            budget = max(budget, *(option.usd_per_hour for option in options))
            # An idle server is the slowest to simulate, and the smallest mostly holds higher up.
            sizes = prober.smallest(rate, budget)
            smallest = min(sizes, key=lambda one: (one.rank, one.option.place), default=None)
            if smallest and not (known and known.sized.rank <= smallest.rank):
                known = prober.climb(smallest, rates) or known
        held = prober.cheapest(rate, budget)
        if held and held is not known and held.rate == rate:
            prober.climb(held.sized, rates[index + 1 :])
    for rate in filter(prober.known, rates):  # One cut off between two points is followed too.
        prober.cheapest(rate)
