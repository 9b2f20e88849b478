"""The `plugins` of an EndpointPickerConfig, and their parameters as our settings."""

import re

from msgspec import structs

from dryserve.errors import InputError, did_you_mean
from dryserve.scenario import policies
from dryserve.scenario.epp.document import Part
from dryserve.scenario.schema import Section

HANDLER, OLD_HANDLER = "disagg-profile-handler", "pd-profile-handler"
DECIDER, ALWAYS_DECIDER = "prefix-based-pd-decider", "always-disagg-pd-decider"
# The Gateway API Inference Extension's earlier names.
_RENAMED = {"kv-cache-scorer": "kv-cache-utilization-scorer"}
_RENAMED_PARAMETERS = {"blockSize": "blockSizeTokens", "hashBlockSize": "blockSizeTokens"}
# They move data about, or pass the replicas of a role, as a pool's `role` does here.
_PLUMBING = re.compile(
    r"single-profile-handler|token-producer|tokenizer|session-id-producer"
    r"|(prefill|decode)-filter|disagg-headers-handler|prefill-header-handler"
    r"|(openai|anthropic|vllmhttp|vllmgrpc|sglanghttp|vertexai|passthrough)-parser"
    r"|(metrics|models)-data-source|(k8s|endpoint)-notification-source|file-discovery"
    r"|core-metrics-extractor|models-data-extractor"
)
# Parameters that only say how parts reach each other.
_WIRING = (
    *("indexerConfig", "kvEventsConfig", "inFlightLoadProducerName", "syncCrossReplicaState"),
    *("primaryPort", "prefixPluginName", "prefixPluginType"),
)
_OTHER_TYPES = (
    *("approx-prefix-cache-producer", "precise-prefix-cache-producer", "inflight-load-producer"),
    *("precise-prefix-cache-scorer", "static-usage-limit-policy", "priority-holdback-policy"),
    *("global-strict-fairness-policy", "round-robin-fairness-policy"),
    *(f"{name}-ordering-policy" for name in policies.ORDERINGS),
    *(HANDLER, OLD_HANDLER, DECIDER, ALWAYS_DECIDER),
)
_IMPLICIT = (
    *("utilization-detector", "static-usage-limit-policy", "approx-prefix-cache-producer"),
    *("global-strict-fairness-policy", "fcfs-ordering-policy"),
)
_MODELLED = (*policies.SCORERS, *policies.FILTERS, *policies.PICKERS, *_OTHER_TYPES)


class Plugin:
    def __init__(self, part: Part) -> None:
        written: str = part.need("type", str)
        self.type = _RENAMED.get(written, written)
        self.name: str = part.take("name", str, written)
        self.parameters = part.part("parameters")
        self.is_used = False
        self._settings: dict[type[Section], dict[str, object]] = {}
        if part.unread:
            key = next(iter(part.unread))
            raise InputError(f"{part.place}{key} is not a key: type, name and parameters are.")
        unread = self.parameters.unread
        for old, new in _RENAMED_PARAMETERS.items():
            if old in unread:
                unread.setdefault(new, unread.pop(old))

    def settings(self, kind: type[Section]) -> dict[str, object]:
        """Ours are llm-d's in snake case, and a duration's ends in _s."""
        self.is_used = True
        found = self._settings.setdefault(kind, {})
        for field in structs.fields(kind):
            for key in list(self.parameters.unread):
                if key.lower() == field.name.removesuffix("_s").replace("_", ""):
                    read = self.parameters.seconds if field.name.endswith("_s") else None
                    found[field.name] = (read or self.parameters.take)(key, field.type)
        return found

    def left_out(self) -> str | None:
        """What the user must be told about it, once all else has been read."""
        label = self.type if self.name == self.type else f"{self.type} ({self.name})"
        if _PLUMBING.fullmatch(self.type):
            return None
        if self.type not in _MODELLED:
            return f"the plug-in {label} is not modelled, and is left out."
        unread = [key for key in self.parameters.unread if key not in _WIRING]
        if unread and (self.is_used or self.type == "inflight-load-producer"):
            return f"of {label}, these are not modelled, and are left out: {', '.join(unread)}."
        return None


class Plugins:
    def __init__(self, config: Part) -> None:
        self.by_name: dict[str, Plugin] = {}
        for part in config.parts("plugins"):
            plugin = Plugin(part)
            if self.by_name.setdefault(plugin.name, plugin) is not plugin:
                raise InputError(f"{part.place}name: two plug-ins are called {plugin.name}.")

    def of_type(self, *types: str) -> Plugin | None:
        return next((plugin for plugin in self.by_name.values() if plugin.type in types), None)

    def referred_to(self, part: Part, key: str) -> Plugin | None:
        """llm-d adds some under their type's name, so those need not be listed."""
        name = part.take(key, str)
        if name is None:
            return None
        if name not in self.by_name and name in _IMPLICIT:
            self.by_name[name] = Plugin(Part({"type": name}, part.place))
        if name not in self.by_name:
            hint = did_you_mean(name, self.by_name)
            raise InputError(f"{part.place}{key}: no plug-in is called {name}.{hint}")
        return self.by_name[name]
