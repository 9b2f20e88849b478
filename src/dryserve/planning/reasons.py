"""Why a device, or every device, has no deployment that holds."""

import math
from collections import Counter

from dryserve.catalog.any_device import find_device
from dryserve.catalog.devices import Gpu
from dryserve.errors import InputError
from dryserve.planning import dimensions
from dryserve.planning.brief import Brief
from dryserve.planning.option import Found, Option
from dryserve.planning.remedies import BLINK
from dryserve.planning.shapes import ENGINE, INSTANCE, formats, hardware
from dryserve.planning.space import Space
from dryserve.planning.trial import Keys
from dryserve.results.figures import counted, dollars, figure
from dryserve.results.slo import Target
from dryserve.scenario.schema import Search


def check_any_starts(spaces: list[Space], search: Search) -> None:
    """One reason for every refusal is a fault of the scenario, and not of the hardware."""
    kind = type(find_device(spaces[0].device))  # Each has its own words for one fault.
    alike = [space for space in spaces if isinstance(find_device(space.device), kind)]
    reasons = {reason for space in alike for _, reason in space.refusals}
    unremedied = {reason for space in spaces for _, _, reason in space.refused_remedies}
    if len(unremedied) == 1 and not _started(spaces):
        raise InputError(f"search.remedies: {unremedied.pop()}")
    if len(reasons) == 1 and not _started(spaces) and not unremedied:
        (reason,) = reasons
        if alike == spaces or alike[0].device not in reason:
            raise InputError(reason)
    if fault := _fault_that_only_llama_cpp_takes(spaces, search):
        raise InputError(fault)


def _fault_that_only_llama_cpp_takes(spaces: list[Space], search: Search) -> str | None:
    """One that vLLM finds on GPUs and CPUs alike. Unasked, llama.cpp would win by default."""
    if search.engines or any(one.hardware.get(ENGINE) != "llama.cpp" for one in _started(spaces)):
        return None
    on_gpus: set[str] = set()
    on_others: set[str] = set()
    for space in spaces:
        found = on_gpus if _is_gpu(space.device) else on_others
        found.update(reason for keys, reason in space.refusals if not formats(keys))
    return on_gpus.pop() if len(on_gpus) == 1 and on_gpus <= on_others else None


def unusable(spaces: list[Space], brief: Brief) -> list[str]:
    """A note for each value that the user listed and that starts nowhere."""
    search, started = brief.search, _started(spaces)
    listed = {
        dimensions.TP: search.tp,
        dimensions.PP: search.pp,
        dimensions.EP: search.ep,
        dimensions.DP: search.dp,
        dimensions.WEIGHTS: search.weight_dtype,
        dimensions.KV: search.kv_cache_dtype,
        ENGINE: search.engines,
        dimensions.SEQS: search.max_num_seqs,
        dimensions.BUDGET: search.max_num_batched_tokens,
    } | search.vary
    gpus_last = sorted(spaces, key=lambda space: _is_gpu(space.device))
    refusals = [refusal for space in gpus_last for refusal in space.refusals]
    notes = []
    for key, values in listed.items():
        for value in values or ():
            reasons = [reason for keys, reason in refusals if keys.get(key) == value]
            if reasons and started and all(option.keys.get(key) != value for option in started):
                # One that other values get too is about something else.
                general = {reason for keys, reason in refusals if keys.get(key) != value}
                own = [reason for reason in reasons if reason not in general] or reasons
                notes.append(f"Nothing starts with {key} {value}. {own[-1]}")
    return notes


def ruled_out(space: Space, brief: Brief, budget: float | None = None) -> str:
    if space.options and budget is not None and budget < math.inf:
        return f"Nothing was found to hold for up to {dollars(budget)} an hour."
    if space.options:
        return f"No setting holds with up to {counted(brief.search.max_replicas, 'replica')}."
    if space.too_slow:
        fastest = min(space.too_slow, key=lambda option: option.idle_strain)
        missed = "; ".join(target.describe() for target in fastest.idle if not target.met)
        return f"Too slow even when idle: on {hardware(fastest.keys)}, {missed}."
    if space.refused_remedies:  # It starts, but with none of the remedies that are weighed.
        return space.refused_remedies[0][2]
    device = find_device(space.device)
    if not isinstance(device, Gpu):
        return _why_none_starts(space.refusals)
    likeliest = min if device.card else max  # The widest split, but a MIG slice allows none.
    return likeliest(space.refusals, key=lambda r: (r[0][dimensions.TP], r[0][dimensions.PP]))[1]


def remedy_ruled_out(remedy: str, spaces: list[Space], brief: Brief, budget: float | None) -> str:
    """Over all the GPUs."""
    own = [space.with_remedy(remedy) for space in spaces if _is_gpu(space.device)]
    options = [option for space in own for option in space.options]
    too_slow = [option for space in own for option in space.too_slow]
    if options or too_slow:
        return ruled_out(Space(own[0].device, options, too_slow), brief, budget)
    refusals = [refusal for space in own for refusal in space.refusals]
    if remedy == BLINK:  # That it drives one GPU says less than why it does not start on one.
        refusals = [
            r for r in refusals if r[0][dimensions.TP] * r[0][dimensions.PP] == 1
        ] or refusals
    return Counter(reason for _, reason in refusals).most_common(1)[0][0]


def _why_none_starts(refusals: list[tuple[Keys, str]]) -> str:
    """The last machine is the largest. A lack of room there is what no setting could mend."""
    if too_small := [refusal for refusal in refusals if " does not fit on " in refusal[1]]:
        keys, reason = too_small[-1]
        reason = reason.removeprefix(f"{INSTANCE}: ")  # The search chose it.
        return f"With {' and '.join(formats(keys))}, " * bool(formats(keys)) + reason
    by_engine = {keys.get(ENGINE): reason for keys, reason in refusals if not formats(keys)}
    first, *others = dict.fromkeys(by_engine.values() or [refusals[-1][1]])
    key = first.partition(": ")[0]
    return " ".join([first, *(reason.removeprefix(f"{key}: ") for reason in others)])


def out_of_reach(spaces: list[Space], nearest: Found | None, brief: Brief) -> list[str]:
    if nearest is None:
        gpus = [space for space in spaces if _is_gpu(space.device)]
        return [f"No deployment would start. {ruled_out((gpus or spaces)[-1], brief)}"]
    best: dict[str, tuple[Target, Option]] = {}
    for option in _started(spaces):
        for target in option.idle:
            if target.name not in best or target.reached_ms < best[target.name][0].reached_ms:
                best[target.name] = (target, option)
    sentences = [
        f"A {target.name} of {target.limit_ms:,g} ms is out of reach. The least is "
        f"{figure(target.reached_ms)} ms, on an idle {hardware(option.keys)}."
        for target, option in best.values()
        if not target.met
    ]
    most = counted(brief.search.max_replicas, "replica")
    return sentences or [
        f"No setting holds with up to {most} (search.max_replicas). At best, "
        f"{nearest.trials[0].why_not}.{nearest.trials[0].host_advice}"
    ]


def _started(spaces: list[Space]) -> list[Option]:
    return [option for space in spaces for option in space.options + space.too_slow]


def _is_gpu(device: str) -> bool:
    return isinstance(find_device(device), Gpu)
