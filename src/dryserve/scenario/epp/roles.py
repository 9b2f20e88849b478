"""Disaggregation in an EndpointPickerConfig: the profile handler and its decider."""

from typing import NamedTuple

from dryserve.scenario.epp.document import Part
from dryserve.scenario.epp.plugins import ALWAYS_DECIDER, DECIDER, HANDLER, OLD_HANDLER, Plugins
from dryserve.scenario.mechanisms import Disaggregation, TokensOrNone


class Roles(NamedTuple):
    prefill_profile: str
    decode_profile: str
    keys: Disaggregation


def read_roles(plugins: Plugins, parts: list[Part], notes: list[str]) -> Roles | None:
    if (handler := plugins.of_type(HANDLER, OLD_HANDLER)) is None:
        return None
    handler.is_used, given = True, handler.parameters
    profiles, deciders = given.part("profiles"), given.part("deciders")
    parts += [profiles, deciders]
    prefill, decode = (
        profiles.take(role, str) or given.take(f"{role}Profile", str, role)
        for role in ("prefill", "decode")
    )
    names = [
        deciders.take("prefill", str),
        *(given.take(key, str) for key in ("prefillDeciderPluginName", "deciderPluginName")),
        DECIDER if handler.type == OLD_HANDLER else None,
    ]
    decider = plugins.by_name.get(next(filter(None, names), ""))

    keys = Disaggregation(non_cached_tokens=0)
    if decider and decider.type == ALWAYS_DECIDER:
        keys = Disaggregation(non_cached_tokens=1)
    elif decider and decider.type == DECIDER:
        decider.is_used = True
        keys = Disaggregation(
            non_cached_tokens=decider.parameters.take("nonCachedTokens", TokensOrNone, 0),
            prompt_tokens=decider.parameters.take("promptTokens", TokensOrNone, 0),
        )
    else:
        notes.append(f"{handler.type} has no decider that is modelled, so no request is split.")
    return Roles(prefill, decode, keys)
