"""Reads an EndpointPickerConfig as llm-d's loader does (pkg/epp/config/loader)."""

from pathlib import Path

from msgspec.structs import replace

from dryserve.errors import InputError
from dryserve.scenario import policies
from dryserve.scenario.epp.document import Part, open_config
from dryserve.scenario.epp.flow import read_flow_control
from dryserve.scenario.epp.plugins import Plugin, Plugins
from dryserve.scenario.epp.roles import Roles, read_roles
from dryserve.scenario.schema import Gateway

_NO_BEARING = ("apiVersion", "kind", "metadata", "dataLayer", "data", "requestHandler", "parser")
_GATES_WITH_NO_BEARING = ("dataLayer", "prepareDataPlugins", "haPopulateNonLeaderDatastore")
_PRECISE = ("precise-prefix-cache-producer", "precise-prefix-cache-scorer")

_Profile = list[tuple[Plugin, float]]  # With each one's weight.


def read_epp_config(path: Path, keys: Gateway) -> tuple[Gateway, list[str]]:
    """The keys with the file's filled in, and a warning for each thing that is left out."""
    config = open_config(path)
    plugins, notes = Plugins(config), []
    for key in _NO_BEARING:
        config.unread.pop(key, None)
    gates = _gates(config)
    queues = gates.pop("flowControl", False)
    notes += [f"the feature gate {name} is not modelled." for name, on in gates.items() if on]
    section = config.part("flowControl")
    parts = [config, section]

    profiles = {part.take("name", str, ""): part for part in config.parts("schedulingProfiles")}
    roles = read_roles(plugins, parts, notes)
    for_prefills = profiles.pop(roles.prefill_profile, None) if roles else None
    profile = _main_profile(profiles, roles, plugins, parts, notes)
    own = _entries(for_prefills, plugins, parts) if for_prefills else profile
    if roles:
        if keys.disaggregation is not None:
            raise InputError(
                "gateway.epp_config and gateway.disaggregation conflict: the file's profile "
                "handler sets that. Remove one, or set it to null."
            )
        if for_prefills is None:
            notes.append(f"there is no profile {roles.prefill_profile}, so decode's picks for it.")
        if (_filters(own), _picker(own, plugins)) != (_filters(profile), _picker(profile, plugins)):
            notes.append(
                "prefill replicas are picked with the decode profile's filters and picker."
            )
        keys = replace(keys, disaggregation=replace(roles.keys, prefill_scorers=_scorers(own)))
    keys = replace(
        keys,
        prefix_index=_index(profile + own, plugins, notes),
        scorers=_scorers(profile),
        filters=_filters(profile),
        picker=_picker(profile, plugins),
        saturation=_detector(config, section, plugins, parts),
        # With no queue, llm-d sheds.
        admission=keys.admission or ("always" if queues else "saturation"),
    )
    if queues:
        keys = replace(keys, flow_control=read_flow_control(section, plugins, parts))
    elif section.unread:
        section.unread.clear()
        notes.append("flowControl has no effect, in llm-d too, without its feature gate.")

    notes += filter(None, (plugin.left_out() for plugin in plugins.by_name.values()))
    for part in parts:
        place = part.place.removeprefix(config.place)
        notes += [f"{place}{key} is not modelled, and is left out." for key in part.unread]
    return keys, [f"{path.name}: {note}" for note in notes]


def _gates(config: Part) -> dict[str, bool]:
    gates = {}
    for entry in config.take("featureGates", list[str], []):
        name, _, value = (word.strip() for word in entry.partition("="))
        if value.lower() not in ("", "true", "false"):
            raise InputError(f"{config.place}featureGates: {entry} must end in =true or =false.")
        if name not in _GATES_WITH_NO_BEARING:
            gates[name] = value.lower() != "false"
    return gates


def _main_profile(
    profiles: dict[str, Part],
    roles: Roles | None,
    plugins: Plugins,
    parts: list[Part],
    notes: list[str],
) -> _Profile:
    """With no profile, llm-d uses every plug-in. Of several, it runs `decode` for each request."""
    if not profiles:
        return [(plugin, 1.0) for plugin in plugins.by_name.values()]
    usual = (roles.decode_profile if roles else "decode", "default")
    name = next((name for name in usual if name in profiles), next(iter(profiles)))
    if others := [other for other in profiles if other != name]:
        notes.append(f"only the profile {name} is simulated, and not {', '.join(others)}.")
    return _entries(profiles[name], plugins, parts)


def _entries(profile: Part, plugins: Plugins, parts: list[Part]) -> _Profile:
    entries = profile.parts("plugins")
    parts += [profile, *entries]
    found = []
    for entry in entries:
        if (plugin := plugins.referred_to(entry, "pluginRef")) is None:
            raise InputError(f"{entry.place}pluginRef is missing.")
        found.append((plugin, entry.take("weight", policies.Weight, 1.0)))
    return found


def _scorers(profile: _Profile) -> dict[str, object]:
    return {
        plugin.name: _section(plugin, policies.SCORERS) | {"weight": weight}
        for plugin, weight in profile
        if _type_of(plugin) in policies.SCORERS
    }


def _filters(profile: _Profile) -> list[dict[str, object]]:
    return [_section(p, policies.FILTERS) for p, _ in profile if p.type in policies.FILTERS]


def _index(profile: _Profile, plugins: Plugins, notes: list[str]) -> dict[str, object]:
    """The one that the prefix scorer reads. Earlier releases set it up in that scorer."""
    scorer = next((p for p, _ in profile if _type_of(p) == "prefix-cache-scorer"), None)
    named = {
        plugin.name: plugins.referred_to(plugin.parameters, "prefixMatchInfoProducerName")
        for plugin in dict(profile)
    }
    producer = named[scorer.name] if scorer else next(filter(None, named.values()), None)
    if scorer and scorer.type in _PRECISE:
        producer = plugins.of_type(_PRECISE[0]) or scorer
    if len({plugin.name for plugin in (producer, *named.values()) if plugin}) > 1:
        notes.append("there is one prefix index here, which all plug-ins read.")
    if producer and producer.type in _PRECISE:
        if producer.parameters.unread.pop("tokenProcessorConfig", None):
            notes.append("the precise index takes the engine's block size, not its own.")
        return {"name": "precise", **producer.settings(policies.Precise)}
    producer = producer or plugins.of_type("approx-prefix-cache-producer") or scorer
    return {"name": "approximate", **(producer.settings(policies.Approximate) if producer else {})}


def _picker(profile: _Profile, plugins: Plugins) -> str | None:
    listed = (plugin for plugin, _ in profile if plugin.type in policies.PICKERS)
    picker = next(listed, plugins.of_type(*policies.PICKERS))
    if picker is None:
        return None
    picker.is_used = True
    picker.parameters.unread.pop("maxNumOfEndpoints", None)  # The others are only fallbacks.
    return picker.type


def _detector(
    config: Part, section: Part, plugins: Plugins, parts: list[Part]
) -> dict[str, object] | None:
    """Its older place is the top level, and its oldest form has the parameters there."""
    new, old = section.part("saturationDetector"), config.part("saturationDetector")
    parts += [new, old]
    references = [plugins.referred_to(part, "pluginRef") for part in (new, old)]
    detector = references[0] or references[1] or plugins.by_name.get("utilization-detector")
    if detector is None and old.unread:
        detector = Plugin(Part({"type": "utilization-detector"}, old.place))
        detector.parameters = old
    if detector is None or detector.type not in policies.DETECTORS:
        return None
    return _section(detector, policies.DETECTORS)


def _section(plugin: Plugin, table: policies.Table) -> dict[str, object]:
    name = _type_of(plugin)
    return {"name": name, **plugin.settings(table[name])}


def _type_of(plugin: Plugin) -> str:
    return "prefix-cache-scorer" if plugin.type == _PRECISE[1] else plugin.type
