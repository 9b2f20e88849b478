"""The rules that span the keys of buying and of overflow."""

from dryserve.errors import InputError, did_you_mean
from dryserve.scenario.buying import Buy
from dryserve.scenario.schema import Deployment, Scenario

_PARTS_OF_BILL = ("purchase_usd", "lifetime_years", "usd_per_kwh")


def stated_buy(keys: Deployment) -> Buy | None:
    """A section implies its way to buy."""
    if keys.spot is not None:
        return "spot"
    return "owned" if keys.owned is not None else keys.buy


def check_buying(keys: Deployment, place: str) -> None:
    sections = [name for name in ("spot", "owned") if getattr(keys, name) is not None]
    if len(sections) > 1:
        raise InputError(f"{place}.spot and {place}.owned conflict: a pool is bought in one way.")
    if sections and keys.buy not in (None, *sections):
        raise InputError(
            f"{place}.{sections[0]} and {place}.buy: {keys.buy} conflict: a pool is bought in one "
            "way. Remove one, or set it to null."
        )
    for key in _PARTS_OF_BILL if keys.owned and keys.usd_per_hour is not None else ():
        if getattr(keys.owned, key) is not None:
            raise InputError(
                f"{place}.usd_per_hour and {place}.owned.{key} conflict: the first is the whole "
                "bill. Remove one, or set it to null."
            )
    if keys.spot and keys.spot.outages == "steady" and keys.autoscaling:
        raise InputError(
            f"{place}.spot.outages: steady is for a fixed number of replicas, and this pool has "
            "autoscaling."
        )


def overflow_chain(scenario: Scenario, first: str) -> list[str]:
    """That pool's name, and those that it overflows into, in turn."""
    pools = dict(zip(scenario.pool_names(), scenario.pools(), strict=True))
    chain = [first]
    while overflow := pools[chain[-1]][1].overflow:
        key, name = f"{pools[chain[-1]][0]}.overflow.pool", overflow.pool
        if name not in pools:
            others = [other for other in pools if other != chain[-1]]
            hint = f" The others are {', '.join(others)}." if others else " There is no other."
            raise InputError(
                f"{key}: no pool is called {name}.{did_you_mean(name, others) or hint}"
            )
        if name in chain:
            circle = " to ".join([*chain[chain.index(name) :], name])
            raise InputError(f"{key}: the overflow goes in a circle, from {circle}.")
        chain.append(name)
    return chain
