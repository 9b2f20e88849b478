"""Writes a scenario's gateway as an EndpointPickerConfig: the inverse of reader.py."""

from typing import Any

import yaml
from msgspec.structs import asdict

from dryserve.errors import InputError
from dryserve.scenario import policies
from dryserve.scenario.choices import Choice
from dryserve.scenario.gateway_setup import GatewaySetup, set_up_gateway
from dryserve.scenario.schema import FlowControl, Gateway

Mapping = dict[str, Any]

_PRECISE = "precise-prefix-cache-producer"
_READ_THE_INDEX = ("prefix-cache-scorer", "no-hit-lru-scorer", "prefix-cache-affinity-filter")
_ALPHA = ("session-affinity-scorer", "session-affinity-filter", "priority-holdback-policy")
_SPELLINGS = {"max_ttft_penalty_ms": "maxTTFTPenaltyMs", "speculative_ttl_s": "speculativeTTL"}
_WHOLE_IN_LLM_D = ("queue_threshold_tokens", "max_token_concurrency")
_SCRAPE_MS = 50  # llm-d's default, and its minimum.
_TEMPLATES = {"any": "defaultPriorityBand", "sheddable": "defaultNegativePriorityBand"}


def epp_config_text(gateway: Gateway) -> tuple[str, list[str]]:
    """The YAML, and notes on what the file cannot carry or needs beside it."""
    setup = set_up_gateway(gateway)
    if setup.routing.name != "llm-d" or setup.routing.code:
        raise InputError(
            f"gateway.routing is {setup.routing.name}, and an EndpointPickerConfig can only hold "
            "llm-d routing. Set gateway.routing to llm-d."
        )
    if own := next((scorer for scorer in setup.scorers if scorer.code), None):
        raise InputError(f"{own.place} is Python code, which an EndpointPickerConfig cannot hold.")

    file = _File()
    wiring = _add_index(file, setup)

    def reference(choice: Choice) -> Mapping:
        parameters = file.parameters(choice) | (wiring if choice.name in _READ_THE_INDEX else {})
        return {"pluginRef": file.add(choice.name, parameters)}

    profile = [reference(choice) for choice in setup.filters]
    profile += [reference(scorer) | {"weight": _number(scorer.weight)} for scorer in setup.scorers]
    profile.append(reference(setup.picker))

    section = _flow_control(file, setup.flow_control) if setup.flow_control else {}
    # Unless it is told otherwise, llm-d takes the plug-in of this name, even if that is a filter.
    if (
        setup.saturation.settings != policies.Utilization()
        or "utilization-detector" in file.plugins
    ):
        section["saturationDetector"] = reference(setup.saturation)

    config: Mapping = {"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig"}
    if setup.flow_control:
        config["featureGates"] = ["flowControl"]
    config["plugins"] = list(file.plugins.values())
    config["schedulingProfiles"] = [{"name": "default", "plugins": profile}]
    if section:
        config["flowControl"] = section
    notes = file.notes + _notes(gateway, setup, file)
    return yaml.safe_dump(config, sort_keys=False), list(dict.fromkeys(notes))


class _File:
    def __init__(self) -> None:
        self.plugins: dict[str, Mapping] = {}  # By name.
        self.notes: list[str] = []

    def add(self, kind: str, parameters: Mapping | None = None) -> str:
        """Returns its name. Equal plug-ins are listed once, but a scorer once for each weight."""
        name, count = kind, 1
        while name in self.plugins:
            is_equal = self.plugins[name].get("parameters", {}) == (parameters or {})
            if is_equal and kind not in policies.SCORERS:
                return name
            count += 1
            name = f"{kind}-{count}"
        entry = {"type": kind, "name": name if count > 1 else None, "parameters": parameters}
        self.plugins[name] = {key: value for key, value in entry.items() if value}
        return name

    def parameters(self, choice: Choice) -> Mapping:
        """The settings that are not llm-d's defaults."""
        defaults, found = asdict(type(choice.settings)()), {}
        for key, value in asdict(choice.settings).items():
            if value == defaults[key]:
                continue
            if key == "event_delay_ms":
                self.notes.append(f"{choice.place}.{key} describes the network, and is left out.")
                continue
            if key in _WHOLE_IN_LLM_D and value % 1:
                value = max(1, round(value))
                self.notes.append(f"{choice.place}.{key} is rounded to {value}, as llm-d needs.")
            first, *others = key.removesuffix("_s").split("_")
            name = _SPELLINGS.get(key, first + "".join(map(str.title, others)))
            found[name] = _duration(value) if key.endswith("_s") else _number(value)
        return found


def _add_index(file: _File, setup: GatewaySetup) -> Mapping:
    """Returns the parameters by which a plug-in finds it. llm-d finds the approximate one alone."""
    parameters = file.parameters(setup.prefix_index)
    if setup.prefix_index.name == "approximate":
        if parameters:
            file.add("approx-prefix-cache-producer", parameters)
        return {}
    if not any(choice.name in _READ_THE_INDEX for choice in (*setup.scorers, *setup.filters)):
        file.notes.append("No scorer or filter reads the precise prefix index, so it is left out.")
        return {}
    file.notes.append(
        "The precise index needs KV events from every replica (vLLM's --kv-events-config), and "
        "real tokens: add a token-producer with your modelName, or it will match nothing."
    )
    if any(map(_counts_pending_tokens, setup.choices)):
        file.notes.append(
            "For pending tokens to follow the precise index too, add an inflight-load-producer "
            f"with prefixMatchInfoProducerName: {_PRECISE}."
        )
    return {"prefixMatchInfoProducerName": file.add(_PRECISE, parameters)}


def _counts_pending_tokens(choice: Choice) -> bool:
    by_name = choice.name in ("token-load-scorer", "prefix-cache-affinity-filter")
    return by_name or getattr(choice.settings, "concurrency_mode", "requests") != "requests"


def _flow_control(file: _File, flow: FlowControl) -> Mapping:
    section: Mapping = {
        "maxRequests": flow.max_requests,
        "maxBytes": flow.max_bytes,
        "defaultRequestTTL": _duration(flow.ttl_s),
    }
    if flow.no_replica_ttl_s is not None:
        section["noEndpointRequestTTL"] = _duration(flow.no_replica_ttl_s)
    named = [band.priority for band in flow.bands]
    section[_TEMPLATES["any"]] = _band(file, flow, "any") or None
    if "sheddable" in named:
        section[_TEMPLATES["sheddable"]] = _band(file, flow, "sheddable")
    numbered = [{"priority": p} | _band(file, flow, p) for p in named if isinstance(p, int)]
    section["priorityBands"] = numbered or None
    section["usageLimitPolicyPluginRef"] = _usage_limit(file, flow)
    return {key: value for key, value in section.items() if value is not None}


def _band(file: _File, flow: FlowControl, priority: int | str) -> Mapping:
    """With all that it inherits, since llm-d fills a band in from its own defaults only."""
    names = [priority, *["sheddable"] * (isinstance(priority, int) and priority < 0), "any"]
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


def _usage_limit(file: _File, flow: FlowControl) -> str | None:
    ceiling, lowest = _number(flow.ceiling), flow.lowest_ceiling
    if lowest is not None and lowest < ceiling:
        if ceiling <= 1:
            limits = {"minCeiling": _number(lowest), "maxCeiling": ceiling}
            return file.add("priority-holdback-policy", limits | {"domain": flow.holdback_by})
        file.notes.append(
            "gateway.flow_control.lowest_ceiling is left out: llm-d spreads only ceilings up to 1."
        )
    return None if ceiling == 1 else file.add("static-usage-limit-policy", {"threshold": ceiling})


def _notes(gateway: Gateway, setup: GatewaySetup, file: _File) -> list[str]:
    notes, admission = [], setup.admission.name
    if admission != ("always" if setup.flow_control else "saturation"):
        instead = "queues requests" if setup.flow_control else "rejects priorities below 0"
        notes.append(
            f"The file cannot carry gateway.admission ({admission}). With it, llm-d {instead} "
            "while the pool is saturated."
        )
    if setup.scrape_interval_ms < _SCRAPE_MS:
        notes.append(f"llm-d scrapes metrics no more often than every {_SCRAPE_MS} ms.")
    elif setup.scrape_interval_ms > _SCRAPE_MS:
        interval = _duration(setup.scrape_interval_ms / 1000)
        notes.append(f"Start the endpoint picker with --refresh-metrics-interval={interval}.")
    if setup.retries:
        notes.append("The file cannot carry gateway.retries, which is a setting of the proxy.")
    if alpha := [kind for kind in _ALPHA if kind in file.plugins]:
        notes.append(
            f"Start the endpoint picker with --allow-experimental-plugins, for {', '.join(alpha)}."
        )
    if any(kind.startswith("session-affinity") for kind in file.plugins):
        notes.append("Session affinity needs clients to send back llm-d's x-session-token header.")
    if gateway.epp_config:
        notes.append(
            "Of gateway.epp_config, only what is simulated is written. Copy over its tokenizers, "
            "data sources, event settings and whatever else was left out."
        )
    return notes


def _number(value: Any) -> Any:
    """Go refuses 5.0 for an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _duration(seconds: float) -> str:
    """Go's have no exponent."""
    return f"{seconds:.9f}".rstrip("0").rstrip(".") + "s"
