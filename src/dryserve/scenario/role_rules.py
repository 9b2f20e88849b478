"""What a scenario with prefill and decode pools must have, and what it cannot."""

from dryserve.errors import InputError
from dryserve.scenario.schema import Scenario


def check_roles(scenario: Scenario) -> None:
    pools = dict(zip(scenario.pool_names(), scenario.pools(), strict=True))
    prefills = {name: pool for name, pool in pools.items() if pool[1].role == "prefill"}
    for place, pool in pools.values():
        if pool.role == "decode" and not prefills:
            raise InputError(
                f"{place}.role is decode, and no pool prefills for it. Make deployment a list, "
                "with a second pool whose role is prefill."
            )
        if pool.role == "prefill" and len(prefills) == len(pools):
            raise InputError(
                f"{place}.role is prefill, and no pool decodes for it. Make deployment a list, "
                "with a second pool whose role is decode."
            )
        if pool.overflow and (pool.role == "prefill" or pool.overflow.pool in prefills):
            raise InputError(f"{place}.overflow from or to a prefill pool is not modelled.")
    for place, pool in prefills.values():
        if pool.autoscaling and not pool.autoscaling.min_replicas:
            raise InputError(
                f"{place}.autoscaling.min_replicas is 0, but nothing would wake a prefill pool: "
                "with none ready, decode replicas do their own prefills. Make it 1 or more."
            )
    for place, stream in scenario.streams():
        if stream.pool in prefills:
            raise InputError(
                f"{place}.pool is {stream.pool}, which only prefills. Name a pool that decodes."
            )


def is_split(scenario: Scenario) -> bool:
    """Every other pool then decodes for those that prefill, as llm-d's unlabelled pods do."""
    return any(pool.role == "prefill" for _, pool in scenario.pools())
