"""What `plan` is asked: the scenario less the keys that it chooses, and the devices to try."""

from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.models import find_model
from dryserve.errors import InputError, quoted
from dryserve.planning.lineup import ANY_DEVICE, Entry, Lineup
from dryserve.planning.remedies import BLINK, CORES, HOST, remedies_of
from dryserve.planning.run_length import (
    length_notes,
    length_of,
    requests_to_judge,
    with_at_least,
    with_just,
)
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.host import Dpu, HostKeys
from dryserve.scenario.load import load, read, written
from dryserve.scenario.schema import Scenario, ScenarioSource, Search
from dryserve.workload.inputs import encoder_of

_CHOSEN = {"device": "devices", "tp": "tp", "pp": "pp", "ep": "ep", "dp": "dp"}
_CHOSEN |= {"replicas": "max_replicas", "role": "roles"}
_OWN_KEYS = (*_CHOSEN, "usd_per_hour", "autoscaling")


class Brief(Struct, frozen=True):
    base: dict[str, Any]  # A whole scenario, but for its device.
    search: Search
    devices: list[str]
    notes: list[str]
    asked_length: float  # Of the scenario's own run, over that of `base`.
    entries: dict[str, Entry] = {}  # By device.
    remedies: dict[str, str] = {}  # For a GPU's host, each with why it is not weighed, if not.
    asks_for_blink: bool = False
    weighs_splitting: bool = False

    def weighs(self, remedy: str) -> bool:
        return self.remedies.get(remedy) == ""

    def sets_aside(self, remedy: str) -> bool:
        """Blink cannot be bought, so unasked it is priced but never wins."""
        return remedy == BLINK and not self.asks_for_blink


def brief_of(source: ScenarioSource) -> Brief:
    data = read(source)
    given = data.get("deployment", {})
    is_split = isinstance(given, list) and len(given) > 1
    if is_split:
        given = _as_one_pool(given)
    given = given[0] if isinstance(given, list) and given else given
    data["deployment"] = {"device": ANY_DEVICE} | given if isinstance(given, dict) else given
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

    lineup = Lineup(scenario, _names_engine(scenario, given))
    notes = lineup.notes
    describes_purchase = pool.owned and pool.owned.purchase_usd is not None
    keys = ["replicas"] if describes_purchase else _CHOSEN
    chosen = [key for key in keys if key in written(pool) and key in given] + ["role"] * is_split
    if chosen:
        notes.append(
            f"plan chooses {', '.join(f'deployment.{key}' for key in chosen)} itself. To narrow "
            f"the search, set {', '.join(f'search.{_CHOSEN[key]}' for key in chosen)}."
        )
    base = replace(scenario, deployment=lineup.shared_keys(), prices=lineup.prices, search=Search())
    notes += length_notes(base)
    requests = requests_to_judge(base)
    asked, base = with_at_least(base, requests), with_just(base, requests)
    times, entries = length_of(asked) / length_of(base), lineup.entries
    remedies = remedies_of(scenario.search, pool.host, _stated_of_host(pool.host, given))
    asks = BLINK in (scenario.search.remedies or ()) or pool.host.dpu != Dpu()
    if CORES in scenario.search.vary and pool.host.included_cores is None:
        notes.append(
            f"The varied host cores cost nothing. To price them, set {HOST}.included_cores."
        )
    if pool.calibration and len(entries) > 1:
        notes.append(
            "deployment.calibration applies to the device and engine that it measured, and the "
            "others have the defaults. If your setup would slow them too, the ranking favours them."
        )
    # Remedies are compared on one pool, and a split beside them would not be like for like.
    splits = _weighs_splitting(scenario) and bool(scenario.search.roles or not remedies)
    return Brief(
        written(base), scenario.search, list(entries), notes, times, entries, remedies, asks, splits
    )


def _as_one_pool(pools: list[Any]) -> dict[str, Any]:
    """The keys that a prefill and a decode pool share, with the decode pool's device."""
    roles = [pool.get("role") if isinstance(pool, dict) else None for pool in pools]
    if (
        len(pools) != 2
        or roles.count("prefill") != 1
        or not all(isinstance(p, dict) for p in pools)
    ):
        raise InputError("deployment lists several pools, and plan sizes one. Use sweep for those.")
    prefill, decode = pools if roles[0] == "prefill" else reversed(pools)
    for key in sorted((prefill.keys() | decode.keys()) - {*_CHOSEN, "name", "pim"}):
        if prefill.get(key) != decode.get(key):
            raise InputError(
                f"deployment.0.{key} and deployment.1.{key} differ, and plan gives both pools the "
                "keys that it does not choose. Make them the same, or use sweep."
            )
    return {key: value for key, value in decode.items() if key != "role"}


def _weighs_splitting(scenario: Scenario) -> bool:
    search, gateway = scenario.search, set_up_gateway(scenario.gateway)
    obstacles = {
        "an encoder has no decode": encoder_of(scenario),
        "search.rates compares only pools that do both": search.rates,
        "gateway.disaggregation.non_cached_tokens is 0, which splits no request": (
            not gateway.disaggregation.non_cached_tokens
        ),
    }
    obstacle = next((text for text, applies in obstacles.items() if applies), None)
    if obstacle and "split" in (search.roles or ()):
        raise InputError(f"search.roles has split, but {obstacle}.")
    return not obstacle and "split" in (search.roles or ["split"])


def _stated_of_host(host: HostKeys, given: dict[str, Any]) -> list[str]:
    """A `Scenario` has every key, so only those that differ from their defaults count there."""
    stated = list(given.get("host", ()))
    return list(written(host)) if len(stated) == len(host.__struct_fields__) else stated


def _names_engine(scenario: Scenario, given: dict[str, Any]) -> bool:
    """A release is one engine's, and so names it too."""
    search, named = scenario.search, {"name", "version"} & set(given.get("engine", {}))
    varied = {"deployment.engine.name", "deployment.engine.version"} & set(search.vary)
    if search.engines and (named or varied):
        key = min(varied or {f"deployment.engine.{key}" for key in named})
        raise InputError(f"search.engines and {key} conflict: each picks the engine.")
    return bool(named or varied)


def _check_vary(search: Search) -> None:
    for key, values in search.vary.items():
        section, _, name = key.partition(".")
        if section not in ("deployment", "gateway") or name.partition(".")[0] in ("", *_OWN_KEYS):
            raise InputError(
                f"search.vary: {key} is not a setting of the engine or the gateway. Devices and "
                "splits have keys of their own in search; for traffic and targets, use sweep."
            )
        if key == HOST or key.startswith(f"{HOST}.neighbours"):
            raise InputError(
                f"search.vary: {key} would let plan choose its neighbours. Vary the host's other "
                "keys one by one, or use sweep."
            )
        read({}, [(key, None)])
        if not isinstance(values, list) or not values:
            raise InputError(f"search.vary.{key} is {quoted(values)}; it must be a list of values.")
