"""Writes a scenario's gateway as an EndpointPickerConfig: the inverse of reader.py."""

import yaml

from dryserve.errors import InputError
from dryserve.scenario import policies
from dryserve.scenario.choices import Choice
from dryserve.scenario.epp.plugins import DECIDER, HANDLER
from dryserve.scenario.epp.writer_flow import flow_control_section
from dryserve.scenario.epp.writer_notes import gateway_notes
from dryserve.scenario.epp.writer_plugins import Draft, Mapping, go_number
from dryserve.scenario.gateway_setup import GatewaySetup, set_up_gateway
from dryserve.scenario.mechanisms import Disaggregation
from dryserve.scenario.schema import Gateway

_PRECISE = "precise-prefix-cache-producer"
_ENDPOINTS = "endpoint-notification-source"
_READ_THE_INDEX = ("prefix-cache-scorer", "no-hit-lru-scorer", "prefix-cache-affinity-filter")


def epp_config_text(gateway: Gateway, splits: bool = False) -> tuple[str, list[str]]:
    """The YAML, and notes on what the file cannot carry or needs beside it.

    `splits` is whether there is a prefill pool.
    """
    setup = set_up_gateway(gateway)
    if setup.routing.name != "llm-d" or setup.routing.code:
        raise InputError(
            f"gateway.routing is {setup.routing.name}, and an EndpointPickerConfig can only hold "
            "llm-d routing. Set gateway.routing to llm-d."
        )
    for_prefills = setup.scorers if setup.prefill_scorers is None else setup.prefill_scorers
    if own := next((scorer for scorer in (*setup.scorers, *for_prefills) if scorer.code), None):
        raise InputError(f"{own.place} is Python code, which an EndpointPickerConfig cannot hold.")

    file = Draft()
    wiring = _add_index(file, setup)

    def reference(choice: Choice) -> Mapping:
        parameters = file.parameters(choice) | (wiring if choice.name in _READ_THE_INDEX else {})
        return {"pluginRef": file.add(choice.name, parameters)}

    def profile(name: str, scorers: list[Choice]) -> Mapping:
        entries = [{"pluginRef": file.add(f"{name}-filter")}] if name != "default" else []
        entries += map(reference, setup.filters)
        entries += [reference(one) | {"weight": go_number(one.weight)} for one in scorers]
        return {"name": name, "plugins": [*entries, reference(setup.picker)]}

    if splits or setup.asks_to_split:
        profiles = [profile("decode", setup.scorers), profile("prefill", for_prefills)]
        _add_handler(file, setup.disaggregation)
        if setup.prefix_index.name != "approximate":
            file.notes.append(
                "llm-d decides which requests to split from an approximate index, where the "
                "simulation used the precise one."
            )
    else:
        profiles = [profile("default", setup.scorers)]

    section = flow_control_section(file, setup.flow_control) if setup.flow_control else {}
    # Unless it is told otherwise, llm-d takes the plug-in of this name, even if that is a filter.
    if (
        setup.saturation.settings != policies.Utilization()
        or "utilization-detector" in file.plugins
    ):
        section["saturationDetector"] = reference(setup.saturation)

    config: Mapping = {"apiVersion": "llm-d.ai/v1alpha1", "kind": "EndpointPickerConfig"}
    if setup.flow_control:
        config["featureGates"] = ["flowControl"]
    if wiring:  # The index subscribes to a replica's KV events only when it is told of the replica.
        source = {"pluginRef": file.add(_ENDPOINTS), "extractors": [{"pluginRef": _PRECISE}]}
        config["dataLayer"] = {"sources": [source]}
    config["plugins"] = list(file.plugins.values())
    config["schedulingProfiles"] = profiles
    if section:
        config["flowControl"] = section
    notes = file.notes + gateway_notes(gateway, setup, file)
    return yaml.safe_dump(config, sort_keys=False), list(dict.fromkeys(notes))


def _add_handler(file: Draft, keys: Disaggregation) -> None:
    limits = {"nonCachedTokens": keys.non_cached_tokens, "promptTokens": keys.prompt_tokens}
    decider = file.add(DECIDER, {name: tokens for name, tokens in limits.items() if tokens})
    file.add(HANDLER, {"deciders": {"prefill": decider}})
    file.notes.append("Label each replica's pod llm-d.ai/role: prefill or decode.")


def _add_index(file: Draft, setup: GatewaySetup) -> Mapping:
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
        "The precise index needs KV events from every replica: give vLLM's --kv-events-config "
        "enable_kv_cache_events and the topic kv@IP:PORT@MODEL, with the replica's own address. It "
        "also needs real tokens: add a token-producer with your modelName, or it matches nothing."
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
