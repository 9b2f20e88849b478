"""What a pool cost over a run, and how much of that went on nothing."""

from msgspec import Struct

from dryserve.cluster.pool import Pool
from dryserve.results.schema import Carbon, Cost, TokenCounts, Utilisation


class Use(Struct, frozen=True, kw_only=True):
    """Of a pool, as means over the run. The first four count replicas."""

    paid: float
    held: float
    busy: float
    needed: float  # To do the same work with every batch full.
    watts_above_idle: float


class Spending:
    """Means over the run. Only an owned pool has `kw` and `co2_grams_per_hour`."""

    def __init__(self, pool: Pool, use: Use) -> None:
        self.use = use
        fixed, meter = pool.billing.fixed_usd_per_hour, pool.billing.meter
        self.usd_per_hour = None if fixed is None else fixed * use.paid
        self.idle_usd_per_hour = (fixed or 0.0) * (use.paid - use.busy)
        self.kw = self.co2_grams_per_hour = None
        if meter and self.usd_per_hour is not None:
            idle_kw = meter.kw(pool.timer.idle_watts, 1)
            self.kw = idle_kw * use.held + meter.kw(use.watts_above_idle, 0)
            self.co2_grams_per_hour = self.kw * meter.co2_grams_per_kwh
            self.usd_per_hour += self.kw * meter.usd_per_kwh
            self.idle_usd_per_hour += idle_kw * (use.held - use.busy) * meter.usd_per_kwh


def total_usd_per_hour(pools: list[Spending]) -> float | None:
    prices = [pool.usd_per_hour for pool in pools]
    return None if None in prices else sum(price or 0.0 for price in prices)


def idle_share(pools: list[Spending]) -> float | None:
    bill = total_usd_per_hour(pools)
    return min(1.0, sum(pool.idle_usd_per_hour for pool in pools) / bill) if bill else None


def utilisation(pools: list[Spending]) -> Utilisation:
    paid = sum(pool.use.paid for pool in pools)
    if not paid:
        return Utilisation()
    return Utilisation(
        busy=sum(pool.use.busy for pool in pools) / paid,
        capacity=sum(min(pool.use.needed, pool.use.busy) for pool in pools) / paid,
    )


def cost(pools: list[Spending], duration_s: float, tokens: TokenCounts) -> Cost:
    usd_per_hour = total_usd_per_hour(pools)
    if usd_per_hour is None:
        return Cost(None, None)
    return Cost(usd_per_hour, *_per_million(usd_per_hour, duration_s, tokens), idle_share(pools))


def carbon(pools: list[Spending], duration_s: float, tokens: TokenCounts) -> Carbon | None:
    """Only if all is owned: a provider does not say where its electricity comes from."""
    if any(pool.kw is None for pool in pools):
        return None
    grams_per_hour = sum(pool.co2_grams_per_hour or 0.0 for pool in pools)
    kw = sum(pool.kw or 0.0 for pool in pools)
    return Carbon(kw, grams_per_hour, *_per_million(grams_per_hour, duration_s, tokens))


def _per_million(
    per_hour: float, duration_s: float, tokens: TokenCounts
) -> tuple[float | None, float | None]:
    """Output tokens, and input tokens."""
    total = per_hour * duration_s / 3600
    of_output, of_input = (total / n * 1e6 if n else None for n in (tokens.output, tokens.input))
    return of_output, of_input
