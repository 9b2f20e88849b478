"""A scenario's `gateway`, with every policy looked up and every default filled in."""

from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from dryserve.errors import InputError
from dryserve.scenario import policies
from dryserve.scenario.choices import Choice, choose
from dryserve.scenario.keys import checked_value
from dryserve.scenario.mechanisms import Disaggregation
from dryserve.scenario.plug_ins import Modules
from dryserve.scenario.schema import FlowControl, Gateway

_LLM_D_KEYS = ("scorers", "filters", "picker")
_PREFILL_SCORERS = "disaggregation.prefill_scorers"
_IN_EPP_CONFIG = (*_LLM_D_KEYS, "prefix_index", "saturation", "flow_control")


class GatewaySetup(Struct, frozen=True, kw_only=True):
    routing: Choice
    scorers: list[Choice]
    filters: list[Choice]
    picker: Choice
    prefix_index: Choice
    admission: Choice
    saturation: Choice
    flow_control: FlowControl | None  # Its orderings are choices.
    scrape_interval_ms: float
    retries: int
    warnings: list[str]
    disaggregation: Disaggregation = Disaggregation()
    prefill_scorers: list[Choice] | None = None  # None if they are the same as `scorers`.
    asks_to_split: bool = False  # Its keys or its file set up disaggregation.

    @property
    def choices(self) -> list[Choice]:
        """Those that can read an endpoint."""
        single = [self.routing, self.admission, self.saturation, self.prefix_index]
        flow = self.flow_control
        orders = [flow.ordering, *(band.ordering for band in flow.bands)] if flow else []
        own_orders = [order for order in orders if order and order.code]
        return [*single, *self.scorers, *(self.prefill_scorers or ()), *self.filters, *own_orders]

    @property
    def weights(self) -> dict[str, float]:
        """Of the scorers that are in use."""
        weights: dict[str, float] = {}
        for scorer in self.scorers if self.routing.name == "llm-d" else ():
            weights[scorer.name] = weights.get(scorer.name, 0.0) + scorer.weight
        return weights

    @property
    def weighs_priority(self) -> bool:
        """Or may do: Python code can."""
        by_name = self.admission.name not in ("always", "token-bucket")
        return by_name or bool(self.flow_control or self.routing.code)


def set_up_gateway(keys: Gateway) -> GatewaySetup:
    warnings: list[str] = []
    modules: Modules = {}
    written = keys
    if keys.epp_config:
        from dryserve.scenario.epp.reader import read_epp_config  # Kept out of start-up.

        for key in _IN_EPP_CONFIG:
            if getattr(keys, key) is not None:
                raise InputError(
                    f"gateway.epp_config and gateway.{key} conflict: the file sets that. Remove "
                    "one, or set it to null."
                )
        keys, warnings = read_epp_config(Path(keys.epp_config), keys)

    def chosen(key: str, table: policies.Table, modules: Modules | None = None) -> Choice:
        value, default = getattr(keys, key), next(iter(table))
        return choose(default if value is None else value, table, f"gateway.{key}", modules)

    scorers = policies.DEFAULT_WEIGHTS if keys.scorers is None else keys.scorers
    split = keys.disaggregation or Disaggregation()
    setup = GatewaySetup(
        routing=chosen("routing", policies.ROUTERS, modules),
        scorers=_scorers(scorers, "gateway.scorers", modules),
        filters=[
            choose(value, policies.FILTERS, f"gateway.filters.{index}")
            for index, value in enumerate(keys.filters or ())
        ],
        picker=chosen("picker", policies.PICKERS),
        prefix_index=chosen("prefix_index", policies.INDEXES),
        admission=chosen("admission", policies.ADMISSIONS, modules),
        saturation=chosen("saturation", policies.DETECTORS),
        flow_control=_flow_control(keys.flow_control, modules),
        scrape_interval_ms=keys.scrape_interval_ms,
        retries=keys.retries,
        warnings=warnings,
        disaggregation=split,
        asks_to_split=keys.disaggregation is not None,
    )
    if split.prefill_scorers is not None:
        own = _scorers(split.prefill_scorers, f"gateway.{_PREFILL_SCORERS}", modules)
        setup = replace(setup, prefill_scorers=own)
    return replace(setup, warnings=warnings + _unused_keys(written, setup))


def _scorers(given: dict[Any, Any], key: str, modules: Modules) -> list[Choice]:
    return [_scorer(name, v, key, modules) for name, v in given.items() if v is not None]


def _scorer(name: object, value: object, key: str, modules: Modules) -> Choice:
    """A section may have a `name` of its own, so that one scorer can be listed twice."""
    place = f"{key}.{getattr(name, '__name__', None) or Path(str(name)).name}"
    given = dict(value) if isinstance(value, dict) else {"weight": value}
    weight_place = f"{place}.weight" if isinstance(value, dict) else place
    weight = given.pop("weight", None)
    weight = checked_value(1 if weight is None else weight, policies.Weight, weight_place)
    return replace(choose({"name": name} | given, policies.SCORERS, place, modules), weight=weight)


def _flow_control(keys: bool | FlowControl | None, modules: Modules) -> FlowControl | None:
    if not keys:
        return None
    flow, place = FlowControl() if keys is True else keys, "gateway.flow_control"
    if flow.lowest_ceiling is not None and flow.lowest_ceiling > flow.ceiling:
        raise InputError(f"{place}.lowest_ceiling is above ceiling ({flow.ceiling:g}).")
    if flow.lowest_ceiling == 0 and not flow.ttl_s:
        raise InputError(
            f"{place}: with lowest_ceiling and ttl_s at 0, a band would wait for ever."
        )
    bands = []
    for index, band in enumerate(flow.bands):
        at = f"{place}.bands.{index}"
        if any(band.priority == other.priority for other in flow.bands[:index]):
            raise InputError(f"{at}.priority: two bands are for {band.priority}.")
        if band.ordering is not None:
            band = replace(
                band, ordering=choose(band.ordering, policies.ORDERINGS, f"{at}.ordering", modules)
            )
        bands.append(band)
    ordering = choose(flow.ordering, policies.ORDERINGS, f"{place}.ordering", modules)
    return replace(flow, ordering=ordering, bands=bands)


def _unused_keys(keys: Gateway, setup: GatewaySetup) -> list[str]:
    """Warnings and not errors, so that one file can be run under several policies."""
    warnings = []
    if setup.routing.name != "llm-d":
        unused = [f"gateway.{key}" for key in _LLM_D_KEYS if getattr(keys, key) is not None]
        if keys.disaggregation and keys.disaggregation.prefill_scorers is not None:
            unused.append(f"gateway.{_PREFILL_SCORERS}")
        unused += ["the profile in gateway.epp_config"] * bool(keys.epp_config)
        warnings += [f"Routing is {setup.routing.name}, which does not use {u}." for u in unused]
    detects = setup.admission.name == "saturation" or setup.flow_control
    if keys.saturation and not detects:
        warnings.append("gateway.saturation needs admission: saturation, or flow_control.")
    stale_s = getattr(setup.saturation.settings, "metrics_staleness_threshold_s", None)
    if detects and stale_s and setup.scrape_interval_ms > stale_s * 1000:
        warnings.append(
            f"gateway.scrape_interval_ms is over the {stale_s * 1000:g} ms after which metrics are "
            "stale, so for part of each interval the pool counts as saturated."
        )
    return warnings
