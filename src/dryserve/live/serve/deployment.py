"""From a scenario's keys to the one replica that is served."""

from typing import Any

from dryserve.cluster.pool import Pool
from dryserve.engine.encoder import EncoderSettings
from dryserve.errors import InputError
from dryserve.hardware.gpu.constants import constants
from dryserve.results.mechanisms import unvalidated_warnings
from dryserve.scenario.load import load, written
from dryserve.scenario.schema import Scenario

_ONE_EACH = "Start one `dryserve serve` for each replica, behind your own gateway."
_FLEET_KEYS = ("autoscaling", "losses", "overflow", "spot")
_PRICE_KEYS = ("usd_per_hour", "buy", "owned")
_HOST_PRICE_KEYS = ("included_cores", "usd_per_core_hour", "watts_per_core")
_UNUSED_SECTIONS = ("gateway", "slo", "prices", "search")


def pool_to_serve(keys: dict[str, Any]) -> tuple[Scenario, Pool, list[str]]:
    """With warnings. Clients bring the load, so the scenario needs no workload."""
    scenario = load(keys | {"workload": {"concurrency": 1}})
    _check_one_replica(scenario)
    pool = Pool(scenario, 0, constants())
    if isinstance(pool.server.settings, EncoderSettings):
        raise InputError(
            f"model: {scenario.model} is an encoder, and `serve` has only the endpoints that "
            "generate text."
        )
    unused = ["workload"] * bool(keys.get("workload")) + _unused_keys(scenario)
    warnings = pool.warnings + unvalidated_warnings([pool])
    if pool.server.settings.max_loras:
        warnings.append("`serve` has no adapters to ask for, so their slots only take memory.")
    if unused:
        warnings.append(
            f"No effect on `serve`, which only times one replica for its clients: "
            f"{', '.join(unused)}."
        )
    return scenario, pool, warnings


def _check_one_replica(scenario: Scenario) -> None:
    pools = scenario.pools()
    if len(pools) > 1:
        raise InputError(f"deployment has {len(pools)} pools, and `serve` runs one. {_ONE_EACH}")
    place, pool = pools[0]
    given = [key for key in _FLEET_KEYS if getattr(pool, key)]
    given += ["buy: spot"] * (pool.buy == "spot")
    if given:
        raise InputError(
            f"{place}.{given[0]} is about a fleet, and `serve` runs one replica that stays up. "
            f"{_ONE_EACH}"
        )
    if pool.first_replicas > 1:
        raise InputError(f"{place}.replicas is {pool.replicas}, and `serve` runs one. {_ONE_EACH}")


def _unused_keys(scenario: Scenario) -> list[str]:
    place, pool = scenario.pools()[0]
    unused = [section for section in _UNUSED_SECTIONS if section in written(scenario)]
    unused += [f"{place}.{key}" for key in _PRICE_KEYS if key in written(pool)]
    unused += [f"{place}.host.{key}" for key in _HOST_PRICE_KEYS if key in written(pool.host)]
    dpu = written(pool.host.dpu)
    return unused + [f"{place}.host.dpu.{key}" for key in ("usd_per_hour", "watts") if key in dpu]
