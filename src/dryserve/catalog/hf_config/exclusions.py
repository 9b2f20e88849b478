"""Turns a checkpoint's lists of module names into the share of weights left in 16 bits."""

import re
from collections import defaultdict

from msgspec.structs import replace

from dryserve.catalog.hf_config.layers import Layer
from dryserve.catalog.hf_config.modules import layer_modules
from dryserve.catalog.hf_config.quantisation import Quantisation
from dryserve.catalog.model import Model
from dryserve.errors import InputError, quoted
from dryserve.limits import MAX_MODULE_NAMES

_STACKS = (
    "model.layers",
    "language_model.model.layers",
    "model.language_model.layers",
    "backbone.layers",
    "transformer.h",
)
_ONE_LAYER = re.compile(r"layers\.(\d{1,9})(\.|$)")
# Names of what is outside the text model's layers, too small to count, or 16-bit in any case.
_NOT_COUNTED = re.compile(
    r"head|embed|norm|gate\b|router|bias|conv1d|A_log|\.D$|vis(ion|ual)|project|merger|mtp"
    r"|output_layer|experts\.\d|wte|wpe|pooler|classifier"
)


class _Patterns:
    """Plain names match whole parts of a path: "gate" is not "gate_proj"."""

    def __init__(self, patterns: list[str], model_name: str) -> None:
        if len(patterns) > MAX_MODULE_NAMES:
            raise InputError(
                f"model: the quantisation config of {model_name} names {len(patterns):,} modules; "
                f"the limit is {MAX_MODULE_NAMES:,}."
            )
        self.unmatched = set(patterns)
        # Lists run to a thousand names, most of which are for one layer.
        self._by_layer: dict[int | None, dict[str, re.Pattern[str]]] = defaultdict(dict)
        for pattern in patterns:
            layer = None if pattern.startswith("re:") else _ONE_LAYER.search(pattern)
            try:
                self._by_layer[int(layer[1]) if layer else None][pattern] = _compiled(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise InputError(
                    f"model: cannot read how {model_name} is quantised: in the pattern "
                    f"{quoted(pattern)}, {error}."
                ) from None

    def match(self, layer: int, paths: list[str]) -> bool:
        candidates = self._by_layer[None] | self._by_layer[layer]
        found = {pattern for pattern, regex in candidates.items() if any(map(regex.match, paths))}
        self.unmatched -= found
        return bool(found)


def _compiled(pattern: str) -> re.Pattern[str]:
    if pattern.startswith("re:"):
        return re.compile(pattern[3:])
    first, *others = map(re.escape, pattern.split("*"))
    # Atomic, or each further star would multiply the ways to fail.
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    last = f".*{others[-1]}" if others else ""
    return re.compile(rf"(.*\.)?{first}{middle}{last}(\.|$)")


def apply_exclusions(
    model: Model, layers: list[Layer], mlp_module: str, config: Quantisation
) -> tuple[Model, list[str]]:
    """The model with its unquantised shares, and a warning if some names mean nothing to us."""
    excluded = _Patterns(config.excluded, model.name)
    targets = _Patterns(config.targets, model.name) if config.targets else None
    modules = {layer: layer_modules(model, layer, mlp_module) for layer in set(layers)}
    dense = routed = 0  # The weights that are quantised.
    for number, layer in enumerate(layers):
        for module in modules[layer]:
            paths = [f"{stack}.{number}.{name}" for stack in _STACKS for name in module.names]
            is_target = targets is None or targets.match(number, paths)
            if not excluded.match(number, paths) and is_target:
                routed += module.weights if module.routed else 0
                dense += 0 if module.routed else module.weights

    experts = model.experts
    if experts:
        experts = replace(experts, unquantised_share=round(1 - routed / model.routed_weights(), 6))
    share = round(1 - dense / model.dense_weights(), 6)
    unmatched = excluded.unmatched | (targets.unmatched if targets else set())
    return replace(model, experts=experts, unquantised_share=share), _warnings(model, unmatched)


def _warnings(model: Model, unmatched: set[str]) -> list[str]:
    def matters(pattern: str) -> bool:
        layer = re.search(r"layers\D{1,2}(\d{1,9})", pattern)
        is_draft_layer = layer is not None and int(layer[1]) >= model.layers
        return not is_draft_layer and not _NOT_COUNTED.search(pattern)

    unknown = sorted(filter(matters, unmatched))
    if not unknown:
        return []
    return [
        f"The quantisation config of {model.name} names modules that dryserve cannot place, such "
        f"as {quoted(unknown[0])} ({len(unknown)} in all). The size of its weights may be wrong."
    ]
