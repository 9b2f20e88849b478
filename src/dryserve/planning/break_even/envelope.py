"""The cheapest deployment of all, at each rate of the grid and wherever it changes between them."""

from functools import partial
from itertools import pairwise

from dryserve.planning.break_even.evidence import Evidence, Held
from dryserve.planning.break_even.prober import Field, Prober
from dryserve.planning.break_even.rates import between
from dryserve.planning.option import Option

# One more replica of such a fleet is a step too small to be worth finding.
_MANY_REPLICAS = 8


def envelope(
    field: Field, options: list[Option], grid: list[float], evidence: Evidence
) -> dict[float, Held | None]:
    """By each rate that was settled, in rising order."""
    prober = Prober(field, options, evidence, thorough=True)
    for index, rate in enumerate(grid):
        if (held := prober.cheapest(rate)) and held.rate == rate:
            prober.climb(held.sized, grid[index + 1 :])
    on_grid = {rate: prober.known(rate) for rate in grid}
    cells = [(Prober(field, options, evidence.copy()), between(*ends)) for ends in pairwise(grid)]
    settled = field.workers.together([partial(_settle, *cell) for cell in cells])
    for finer, _ in cells:
        evidence.learn_from(finer.evidence)
    rates = sorted({*grid, *(rate for rates in settled for rate in rates)})
    winners = {rate: prober.known(rate) for rate in rates}
    # The grid's were judged more thoroughly, so they stay unless another device ties with them.
    return winners | {
        rate: held
        for rate, held in on_grid.items()
        if held and (tie := winners[rate]) and tie.device == held.device
    }


def _settle(prober: Prober, rates: list[float]) -> list[float]:
    """Those at which it finds the cheapest, which is known at both ends.

    Whatever is cheapest at a rate stays so for as long as it holds, so the winner can change only
    where one gives way.
    """
    low, high = prober.known(rates[0]), prober.known(rates[-1])
    if low is None or len(rates) <= 2:
        return []
    is_fleet = low.sized.replicas >= _MANY_REPLICAS
    if high and high.device == low.device and (is_fleet or high.sized.rank == low.sized.rank):
        return []
    if not is_fleet:
        top = prober.climb(low.sized, [rate for rate in rates[1:-1] if rate > low.rate]) or low
        above = [rate for rate in rates if rate > top.rate]
        if len(above) > 1:
            prober.cheapest(above[0])
        return [top.rate, *above[:1], *(_settle(prober, above) if above else [])]
    middle = len(rates) // 2
    prober.cheapest(rates[middle])
    return [*_settle(prober, rates[: middle + 1]), rates[middle], *_settle(prober, rates[middle:])]
