"""The lines of a run's facts on what its money bought."""

from dryserve.report.shares import percent
from dryserve.results.figures import counted, figure
from dryserve.results.schema import Result, Utilisation


def buying_facts(result: Result) -> dict[str, str]:
    """Empty where there is nothing to say."""
    use = [_use(result.utilisation, result.cost.idle_share)]
    spot, overflow = [], []
    for name, pool in result.pools.items():
        lead = f"{name}: " * (len(result.pools) > 1)
        if lead:
            use.append(lead + _use(pool.utilisation, pool.idle_share))
        if pool.buy == "spot":
            spot.append(lead + counted(pool.interruptions, "interruption"))
        if pool.spilled:
            share = percent(pool.spilled / result.requests.arrived)
            overflow.append(f"{counted(pool.spilled, 'request')} ({share}) spilled into {name}")
    return {
        "Utilisation": "\n".join(use),
        "Carbon": _carbon(result),
        "Spot": "\n".join(spot),
        "Overflow": "\n".join(overflow),
    }


def _use(use: Utilisation, idle_share: float | None) -> str:
    if use.busy is None or use.capacity is None:
        return "never started"
    line = f"{percent(use.capacity)} of peak throughput, serving {percent(use.busy)} of the time"
    return line if idle_share is None else f"{line}, {percent(idle_share)} of the bill idle"


def _carbon(result: Result) -> str:
    if (carbon := result.carbon) is None:
        owned = {name: pool.co2_grams_per_hour for name, pool in result.pools.items()}
        return "\n".join(
            f"{name}: {figure(grams)} g of CO2 an hour"
            for name, grams in owned.items()
            if grams is not None
        )
    line = f"{figure(carbon.co2_grams_per_hour)} g of CO2 an hour"
    per_million = {
        "output": carbon.co2_grams_per_million_output_tokens,
        "input": carbon.co2_grams_per_million_input_tokens,
    }
    for kind, grams in per_million.items():
        if grams is not None:
            return f"{line}, {figure(grams)} g per million {kind} tokens"
    return line
