"""Disaggregation in an EndpointPickerConfig: the profile handler and its decider."""

from typing import NamedTuple

from dryserve.errors import InputError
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
    places = (
        (deciders, "prefill"),
        (given, "prefillDeciderPluginName"),
        (given, "deciderPluginName"),
    )
    decider = next(filter(None, [plugins.referred_to(*place) for place in places]), None)
    if decider is None and handler.type == OLD_HANDLER:
        decider = plugins.by_name.get(DECIDER)

    keys = Disaggregation(non_cached_tokens=0)
    if decider is None:
        notes.append(f"{handler.type} has no decider, so no request is split.")
    elif decider.type == ALWAYS_DECIDER:
        keys = Disaggregation(non_cached_tokens=1)
    elif decider.type == DECIDER:
        decider.is_used = True
        keys = Disaggregation(
            non_cached_tokens=decider.parameters.take("nonCachedTokens", TokensOrNone, 0),
            prompt_tokens=decider.parameters.take("promptTokens", TokensOrNone, 0),
        )
    else:
        raise InputError(
            f"{given.place.rstrip('.')}: the decider {decider.type} is not modelled. {DECIDER} and "
            f"{ALWAYS_DECIDER} are."
        )
    return Roles(prefill, decode, keys)
