"""What a replica can be made of, on each kind of device, and what such a replica is called."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from dryserve.catalog.any_device import Device, find_device
from dryserve.catalog.cpus import Cpu, Instance, instances
from dryserve.catalog.pim_design import KEY, design_of
from dryserve.catalog.pims import Pim
from dryserve.errors import InputError
from dryserve.hardware.cpu.machine import usual_numa_nodes
from dryserve.hardware.pim.layouts import choose_placement, layout_keys, pim_layouts
from dryserve.hardware.pim.placement import system_label
from dryserve.planning.dimensions import (
    DP,
    EP,
    FORMATS,
    GPU_HARDWARE,
    KV,
    PP,
    SEQS,
    TP,
    WEIGHTS,
    Context,
    expand,
    gpus_of,
    is_of_its_nodes,
)
from dryserve.planning.lineup import Entry
from dryserve.planning.remedies import CONTROL, CORES, RESERVED
from dryserve.planning.trial import Keys
from dryserve.results.figures import counted
from dryserve.scenario.buying import Owned
from dryserve.scenario.buying_rules import stated_buy
from dryserve.scenario.pim import PimSystem
from dryserve.scenario.schema import Prices

DEVICE, ENGINE = "deployment.device", "deployment.engine.name"
INSTANCE, _CORES = "deployment.cpu.instance", "deployment.cpu.cores"
_PIM_DEVICES, _MAPPING = "deployment.pim.devices", "deployment.pim.mapping"


def shapes(device: Device, entry: Entry, context: Context, prices: Prices) -> Iterator[list[Keys]]:
    """Each is a list of shapes that are as fast as each other: the first that starts will do."""
    for engine in entry.engines:
        keys = {DEVICE: device.name} | entry.keys | ({ENGINE: engine} if engine else {})
        if isinstance(device, Cpu):
            yield from _cpu_shapes(device, context, keys, prices)
        elif isinstance(device, Pim):
            yield from ([shape] for shape in _pim_shapes(device, context, keys))
        else:
            for shape in expand(GPU_HARDWARE, context, keys):
                if is_of_its_nodes(context, shape):
                    yield [shape | _owned_share(context, gpus_of(shape) / entry.gpus_priced)]


def _owned_share(context: Context, times: float) -> Keys:
    owned = context.given.owned or Owned()
    parts = {
        "usd_per_hour": context.given.usd_per_hour,
        "owned.purchase_usd": owned.purchase_usd,
        "owned.other_watts": owned.other_watts,
    }
    return {f"deployment.{key}": value * times for key, value in parts.items() if value}


def _cpu_shapes(cpu: Cpu, context: Context, keys: Keys, prices: Prices) -> Iterator[list[Keys]]:
    given, search = context.given.cpu, context.search
    spot = stated_buy(context.given) == "spot"
    sizes: list[tuple[int, list[Keys]]] = [((given and given.numa_nodes) or 1, [{}])]
    if TP not in keys and not (given and (given.instance or given.cores or given.memory_gib)):
        sizes = [
            (
                alike[0].numa_nodes or usual_numa_nodes(cpu, alike[0].cores),
                [{INSTANCE: instance.name} for instance in alike],
            )
            for alike in _by_cores(instances(cpu.name, prices.provider), spot)
        ]
    splits_nodes = keys.get(ENGINE, context.given.engine.name) == "vllm"
    for formats in expand(FORMATS, context, keys):
        for nodes, alike in sizes:
            usual = sorted({1, nodes}) if splits_nodes else [1]
            for tp in [keys[TP]] if TP in keys else search.tp or usual:
                split = {TP: tp, PP: min(search.pp or [1]), EP: min(search.ep or [1])}
                yield [formats | size | split for size in alike]


def _by_cores(listed: list[Instance], spot: bool) -> list[list[Instance]]:
    """Cheapest first. A dearer one is kept only for its greater memory."""
    priced = [(one.spot_usd_per_hour if spot else one.usd_per_hour, one) for one in listed]
    groups: dict[int, list[Instance]] = {}
    for _, instance in sorted((pair for pair in priced if pair[0]), key=lambda pair: pair[0] or 0):
        alike = groups.setdefault(instance.cores, [])
        if not alike or instance.memory_gib > alike[-1].memory_gib:
            alike.append(instance)
    return [groups[cores] for cores in sorted(groups)]


def _pim_shapes(pim: Pim, context: Context, keys: Keys) -> list[Keys]:
    search, model, system = context.search, context.model, context.given.pim or PimSystem()
    tp = keys.get(TP, min(search.tp or [1]))
    try:
        usual = choose_placement(model, pim, design_of(pim, system), system, tp)
    except InputError:
        usual = None
    if TP not in keys or system.devices:
        layouts = pim_layouts(model, pim, system, search.tp)
    elif usual:  # The scenario's price is that of the system which `simulate` would start.
        layouts = pim_layouts(model, pim, replace(system, devices=usual.devices), search.tp)
    else:
        layouts = []
    if not layouts:  # Only an uneven one fits, or none, which is started all the same to say why.
        layouts = [(layout_keys(usual) if usual else {}) | {TP: min(search.tp or [tp])}]
    split = {PP: min(search.pp or [1]), EP: min(search.ep or [1])}
    return [
        {DEVICE: pim.name} | formats | layout | split
        for formats in expand(FORMATS, context, keys)
        for layout in layouts
    ]


def hardware(keys: dict[str, Any]) -> str:
    """Of one replica, as "2 x H100-SXM" or "c8g.4xlarge (Graviton4, llama.cpp)"."""
    device = find_device(keys[DEVICE])
    split = {name: int(keys[key]) for name, key in (("tp", TP), ("pp", PP), ("ep", EP))}
    split["dp"] = int(keys.get(DP, 1))
    details = [f"{name} {size}" for name, size in split.items() if size > 1]
    if isinstance(device, Cpu):
        given = keys.get("deployment.cpu", {})
        count = keys.get(_CORES, given.get("cores"))
        cores = f"{count} cores of " if count else ""
        instance = keys.get(INSTANCE, given.get("instance"))
        name = instance or cores + device.name
        details = [device.name] * bool(instance) + details
    elif isinstance(device, Pim):
        return _pim_hardware(device, keys)
    else:
        name = f"{gpus_of(keys)} x {device.name}"
        details *= split["pp"] * split["ep"] > 1
    details += [keys.get(ENGINE, "")] * (ENGINE in keys) + formats(keys) + host_of(keys)
    return name + f" ({', '.join(details)})" * bool(details)


def host_of(keys: Keys) -> list[str]:
    """What the search chose of it."""
    if keys.get(CONTROL) == "blink":
        return ["Blink"]
    nouns = {CORES: "host core", RESERVED: "reserved core"}
    return [counted(int(keys[key]), noun) for key, noun in nouns.items() if keys.get(key)]


def _pim_hardware(pim: Pim, keys: dict[str, Any]) -> str:
    """With all that was chosen for it, since it has no command to show that."""
    label = system_label(pim.name, keys[_MAPPING], keys[_PIM_DEVICES], keys[TP])
    chosen = formats(keys) + [
        f"{key.split('.', 2)[2]} {value}"
        for key, value in keys.items()
        if key == SEQS or (key.startswith(f"{KEY}.") and key not in (_MAPPING, _PIM_DEVICES))
    ]
    return label + f" with {', '.join(chosen)}" * bool(chosen)


def formats(keys: Keys) -> list[str]:
    names = {WEIGHTS: "weights", KV: "KV cache"}
    return [f"{keys[key]} {name}" for key, name in names.items() if key in keys]
