"""Reads an EndpointPickerConfig as llm-d's loader does (pkg/epp/config/loader)."""

from pathlib import Path

from msgspec.structs import replace

from dryserve.errors import InputError
from dryserve.scenario import policies
from dryserve.scenario.epp.document import Part, open_config
from dryserve.scenario.epp.flow import read_flow_control
from dryserve.scenario.epp.plugins import Plugin, Plugins
from dryserve.scenario.schema import Gateway

_NO_BEARING = ("apiVersion", "kind", "metadata", "dataLayer", "data", "requestHandler", "parser")
_GATES_WITH_NO_BEARING = ("dataLayer", "prepareDataPlugins", "haPopulateNonLeaderDatastore")
_PRECISE = ("precise-prefix-cache-producer", "precise-prefix-cache-scorer")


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

    profile = _profile(config, plugins, parts, notes)
    keys = replace(
        keys,
        prefix_index=_index(profile, plugins, notes),
        scorers={
            plugin.name: _section(plugin, policies.SCORERS) | {"weight": weight}
            for plugin, weight in profile
            if _type_of(plugin) in policies.SCORERS
        },
        filters=[_section(p, policies.FILTERS) for p, _ in profile if p.type in policies.FILTERS],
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


def _profile(
    config: Part, plugins: Plugins, parts: list[Part], notes: list[str]
) -> list[tuple[Plugin, float]]:
    """With no profile, llm-d uses every plug-in. Of several, it runs `decode` for each request."""
    profiles = {part.take("name", str, ""): part for part in config.parts("schedulingProfiles")}
    if not profiles:
        return [(plugin, 1.0) for plugin in plugins.by_name.values()]
    name = next((name for name in ("decode", "default") if name in profiles), next(iter(profiles)))
    if others := [other for other in profiles if other != name]:
        notes.append(f"only the profile {name} is simulated, and not {', '.join(others)}.")
    entries = profiles[name].parts("plugins")
    parts += [profiles[name], *entries]
    found = []
    for entry in entries:
        if (plugin := plugins.referred_to(entry, "pluginRef")) is None:
            raise InputError(f"{entry.place}pluginRef is missing.")
        found.append((plugin, entry.take("weight", policies.Weight, 1.0)))
    return found


def _index(
    profile: list[tuple[Plugin, float]], plugins: Plugins, notes: list[str]
) -> dict[str, object]:
    """The one that the prefix scorer reads. Earlier releases set it up in that scorer."""
    scorer = next((p for p, _ in profile if _type_of(p) == "prefix-cache-scorer"), None)
    named = {
        plugin.name: plugins.referred_to(plugin.parameters, "prefixMatchInfoProducerName")
        for plugin, _ in profile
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


def _picker(profile: list[tuple[Plugin, float]], plugins: Plugins) -> str | None:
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
