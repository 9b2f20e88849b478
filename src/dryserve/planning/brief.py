"""What `plan` is asked: the scenario less the keys that it chooses, and the devices to try."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.devices import find_gpu, gpus
from dryserve.catalog.models import find_model
from dryserve.catalog.prices import price_of
from dryserve.errors import InputError, quoted
from dryserve.planning.run_length import (
    length_notes,
    length_of,
    requests_to_judge,
    with_at_least,
    with_just,
)
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load, read, written
from dryserve.scenario.schema import Deployment, Prices, ScenarioSource, Search

_ANY_DEVICE = "any"
_CHOSEN = {"device": "devices", "tp": "tp", "pp": "pp", "ep": "ep", "replicas": "max_replicas"}
_OWN_KEYS = (*_CHOSEN, "usd_per_hour", "autoscaling")


class Brief(Struct, frozen=True):
    base: dict[str, Any]  # A whole scenario, but for its device.
    search: Search
    devices: list[str]
    notes: list[str]
    asked_length: float  # Of the scenario's own run, over that of `base`.


def brief_of(source: ScenarioSource) -> Brief:
    data = read(source)
    given = data.get("deployment", {})
    if isinstance(given, list) and len(given) > 1:
        raise InputError("deployment lists several pools, and plan sizes one. Use sweep for those.")
    given = given[0] if isinstance(given, list) and given else given
    data["deployment"] = {"device": _ANY_DEVICE} | given if isinstance(given, dict) else given
    scenario = load(data)
    ((_, pool),) = scenario.pools()
    if pool.autoscaling:
        raise InputError(
            "deployment.autoscaling: plan sizes a fixed number of replicas. Set it to null, or "
            "sweep its keys."
        )
    # So that a mistake is one message, and not every device's reason.
    find_model(scenario.model)
    set_up_gateway(scenario.gateway)
    _check_vary(scenario.search)

    notes: list[str] = []
    devices = _named_devices(scenario.search)
    prices = _prices(scenario.prices, pool, devices, notes)
    devices = _priced(devices, prices, pool)
    if chosen := [key for key in _CHOSEN if key in written(pool) and key in given]:
        notes.append(
            f"plan chooses {', '.join(f'deployment.{key}' for key in chosen)} itself. To narrow "
            f"the search, set {', '.join(f'search.{_CHOSEN[key]}' for key in chosen)}."
        )
    pool = replace(pool, device=devices[0], tp=1, pp=1, ep=1, replicas=None, usd_per_hour=None)
    base = replace(scenario, deployment=pool, prices=prices, search=Search())
    notes += length_notes(base)
    requests = requests_to_judge(base)
    asked, base = with_at_least(base, requests), with_just(base, requests)
    return Brief(written(base), scenario.search, devices, notes, length_of(asked) / length_of(base))


def _named_devices(search: Search) -> list[str]:
    return list(
        dict.fromkeys(find_gpu(name, "search.devices").name for name in search.devices or ())
    )


def _prices(prices: Prices, pool: Deployment, devices: list[str], notes: list[str]) -> Prices:
    """A replica's price cannot stand while its size is searched, so it becomes one for a GPU."""
    if pool.usd_per_hour is None:
        return prices
    if pool.device == _ANY_DEVICE and len(devices) != 1:
        raise InputError(
            "deployment.usd_per_hour is the price of no device in particular. Set "
            "prices.usd_per_gpu_hour, as in {H100-SXM: 2.5}."
        )
    device = devices[0] if pool.device == _ANY_DEVICE else find_gpu(pool.device).name
    if device.lower() in map(str.lower, prices.usd_per_gpu_hour):
        raise InputError(
            f"deployment.usd_per_hour and prices.usd_per_gpu_hour conflict: each prices {device}."
        )
    each = pool.usd_per_hour / (pool.tp * pool.pp)
    notes.append(f"deployment.usd_per_hour makes ${each:g} a GPU-hour the price of {device}.")
    return replace(prices, usd_per_gpu_hour=prices.usd_per_gpu_hour | {device: each})


def _priced(named: list[str], prices: Prices, pool: Deployment) -> list[str]:
    """By default the data-centre GPUs, and any other that the scenario names or prices."""
    for device in named:
        if price_of(device, prices) is None:
            where = f" at {prices.provider}" if prices.provider else ""
            raise InputError(
                f"search.devices: {device} has no price{where}. Set "
                f"prices.usd_per_gpu_hour.{device}."
            )
    own = [name.lower() for name in prices.usd_per_gpu_hour]
    own += [find_gpu(pool.device).name.lower()] if pool.device != _ANY_DEVICE else []
    usual = [gpu.name for gpu in gpus() if not gpu.desktop or gpu.name.lower() in own]
    return named or [device for device in usual if price_of(device, prices)]


def _check_vary(search: Search) -> None:
    for key, values in search.vary.items():
        section, _, name = key.partition(".")
        if section not in ("deployment", "gateway") or name.partition(".")[0] in ("", *_OWN_KEYS):
            raise InputError(
                f"search.vary: {key} is not a setting of the engine or the gateway. Devices and "
                "splits have keys of their own in search; for traffic and targets, use sweep."
            )
        read({}, [(key, None)])
        if not isinstance(values, list) or not values:
            raise InputError(f"search.vary.{key} is {quoted(values)}; it must be a list of values.")
