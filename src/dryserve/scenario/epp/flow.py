"""The `flowControl` section of an EndpointPickerConfig."""

from typing import Any, Literal

from msgspec.structs import replace

from dryserve.scenario.epp.document import Part
from dryserve.scenario.epp.plugins import Plugins
from dryserve.scenario.policies import BAND_BYTES, BAND_REQUESTS, ORDERINGS
from dryserve.scenario.schema import (
    Band,
    Bytes,
    Count,
    FlowControl,
    NotNegative,
    Positive,
    Priority,
)

_TEMPLATES = {"defaultPriorityBand": "any", "defaultNegativePriorityBand": "sheddable"}
_FAIRNESS = {f"{name}-fairness-policy": name for name in ("global-strict", "round-robin")}
_ORDERINGS = {f"{name}-ordering-policy": name for name in ORDERINGS}


def read_flow_control(section: Part, plugins: Plugins, parts: list[Part]) -> FlowControl:
    """Adds to `parts` those that it opens."""
    bands = [(name, section.part(key)) for key, name in _TEMPLATES.items() if key in section.unread]
    bands += [(part.take("priority", Priority, 0), part) for part in section.parts("priorityBands")]
    parts += [part for _, part in bands]
    ttl_s = section.seconds("defaultRequestTTL", NotNegative)
    flow = FlowControl(
        max_requests=section.quantity("maxRequests", Count),
        max_bytes=section.quantity("maxBytes", Bytes),
        no_replica_ttl_s=section.seconds("noEndpointRequestTTL", NotNegative),
        bands=[_band(priority, part, plugins) for priority, part in bands],
    )
    if not section.unread.get("enableEviction"):
        section.unread.pop("enableEviction", None)
    if ttl_s is not None:
        flow = replace(flow, ttl_s=ttl_s)

    limit = plugins.referred_to(section, "usageLimitPolicyPluginRef")
    if limit is None:
        return flow
    limit.is_used, given = True, limit.parameters
    if limit.type == "priority-holdback-policy":
        given.take("shape", Literal["linear"])
        return replace(
            flow,
            ceiling=given.take("maxCeiling", Positive, flow.ceiling),
            lowest_ceiling=given.need("minCeiling", NotNegative),
            holdback_by=given.take("domain", Literal["rank", "value"], flow.holdback_by),
        )
    if limit.type == "static-usage-limit-policy":
        return replace(flow, ceiling=given.take("threshold", Positive, flow.ceiling))
    return flow


def _band(priority: Any, part: Part, plugins: Plugins) -> Band:
    """llm-d fills a band in from its own defaults, and not from the templates."""

    def policy(key: str, names: dict[str, str]) -> Any:
        plugin = plugins.referred_to(part, key)
        return names.get(plugin.type if plugin else "", next(iter(names.values())))

    part.take("priority", Priority)
    return Band(
        priority=priority,
        max_requests=part.quantity("maxRequests", Count) or BAND_REQUESTS,
        max_bytes=part.quantity("maxBytes", Bytes) or BAND_BYTES,
        fairness=policy("fairnessPolicyRef", _FAIRNESS),
        ordering=policy("orderingPolicyRef", _ORDERINGS),
    )
