"""Writes the `flowControl` section of an EndpointPickerConfig: the inverse of flow.py."""

from typing import Any

from dryserve.scenario.epp.writer_plugins import Draft, Mapping, go_duration, go_number
from dryserve.scenario.schema import FlowControl


def flow_control_section(file: Draft, flow: FlowControl) -> Mapping:
    section: Mapping = {
        "maxRequests": flow.max_requests,
        "maxBytes": flow.max_bytes,
        "defaultRequestTTL": go_duration(flow.ttl_s),
    }
    if flow.no_replica_ttl_s is not None:
        section["noEndpointRequestTTL"] = go_duration(flow.no_replica_ttl_s)
    named = [band.priority for band in flow.bands]
    section["defaultPriorityBand"] = _band(file, flow, "any") or None
    if "sheddable" in named:
        section["defaultNegativePriorityBand"] = _band(file, flow, "sheddable")
    numbered = [{"priority": p} | _band(file, flow, p) for p in named if isinstance(p, int)]
    section["priorityBands"] = numbered or None
    section["usageLimitPolicyPluginRef"] = _usage_limit(file, flow)
    return {key: value for key, value in section.items() if value is not None}


def _band(file: Draft, flow: FlowControl, priority: int | str) -> Mapping:
    """With all that it inherits, since llm-d fills a band in from its own defaults only."""
    is_sheddable = isinstance(priority, int) and priority < 0
    names = [priority, "sheddable", "any"] if is_sheddable else [priority, "any"]
    bands = [band for name in names for band in flow.bands if band.priority == name]

    def setting(key: str, default: object = None) -> Any:
        return next(filter(None, [getattr(band, key) for band in bands]), default)

    band = {"maxRequests": setting("max_requests"), "maxBytes": setting("max_bytes")}
    if (fairness := setting("fairness", flow.fairness)) != "global-strict":
        band["fairnessPolicyRef"] = file.add(f"{fairness}-fairness-policy")
    ordering = setting("ordering", flow.ordering)
    if ordering.code:
        file.notes.append(f"{ordering.place} is Python code. The file has fcfs in its place.")
    elif ordering.name != "fcfs":
        band["orderingPolicyRef"] = file.add(f"{ordering.name}-ordering-policy")
    return {key: value for key, value in band.items() if value}


def _usage_limit(file: Draft, flow: FlowControl) -> str | None:
    ceiling, lowest = go_number(flow.ceiling), flow.lowest_ceiling
    if lowest is not None and lowest < ceiling:
        if ceiling <= 1:
            limits = {"minCeiling": go_number(lowest), "maxCeiling": ceiling}
            return file.add("priority-holdback-policy", limits | {"domain": flow.holdback_by})
        file.notes.append(
            "gateway.flow_control.lowest_ceiling is left out: llm-d spreads only ceilings up to 1."
        )
    return None if ceiling == 1 else file.add("static-usage-limit-policy", {"threshold": ceiling})
