"""Reads the number formats of a quantised checkpoint."""

import os
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from dryserve.catalog.hf_config.keys import Keys, read_keys
from dryserve.catalog.model import Model
from dryserve.errors import InputError
from dryserve.scenario.files import quantisation_beside
from dryserve.scenario.schema import MAX_TOKENS, WeightDtype

_GroupSize = Annotated[int, Meta(ge=-1, le=MAX_TOKENS)]  # -1 is the whole row.
_Block = tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(ge=1)]]


class _Numbers(Struct):
    num_bits: int = 8
    type: str = "int"
    group_size: _GroupSize | None = None
    block_structure: _Block | None = None
    symmetric: bool = True

    def __str__(self) -> str:
        return f"{self.type}{self.num_bits}"


class _Group(Struct):
    weights: _Numbers | None = None
    input_activations: _Numbers | None = None
    targets: tuple[str, ...] = ("Linear",)


class Quantisation(Struct):
    """The keys of transformers' own methods, compressed-tensors and NVIDIA's ModelOpt."""

    quant_method: str = ""
    quant_algo: str | None = None
    bits: int | None = None
    group_size: _GroupSize | None = None
    sym: bool | None = None
    weight_block_size: _Block | None = None
    config_groups: dict[str, _Group] = {}
    kv_cache_quant_algo: str | None = None
    kv_cache_scheme: _Numbers | str | None = None
    modules_to_not_convert: list[str] | None = None
    ignored_layers: list[str] | None = None
    ignore: list[str] | None = None
    exclude_modules: list[str] | None = None
    modules_in_block_to_quantize: list[list[str] | str] | None = None
    dynamic: dict[str, dict[str, object]] | None = None  # GPTQ's exceptions, by module.

    @property
    def method(self) -> str:
        return (self.quant_algo or self.quant_method).lower()

    @property
    def excluded(self) -> list[str]:
        lists = self.modules_to_not_convert, self.ignored_layers, self.ignore, self.exclude_modules
        skipped = [f"re:{rule[2:]}" for rule in self.dynamic or {} if rule.startswith("-:")]
        return [pattern for patterns in lists for pattern in patterns or []] + skipped

    @property
    def targets(self) -> list[str] | None:
        """The only modules that are quantised; None for all."""
        if self.method == "mxfp4":
            return ["experts"]  # vLLM has no other layer for this method.
        named = [t for group in self.config_groups.values() if group.weights for t in group.targets]
        for entry in self.modules_in_block_to_quantize or []:
            named += [entry] if isinstance(entry, str) else entry
        return None if not named or "Linear" in named else named


class _Format(NamedTuple):
    dtype: WeightDtype
    scale_group: int = 0
    weight_only: bool = False
    symmetric: bool = False


_BY_METHOD = {
    "fp8": _Format("fp8"),
    "fbgemm_fp8": _Format("fp8"),
    "fp8_per_channel_per_token": _Format("fp8"),
    "fp8_pb_wo": _Format("fp8", 128),  # vLLM quantises its activations all the same.
    "mxfp4": _Format("mxfp4", 32),  # The activations' format is left to the GPU's kernel.
    "nvfp4": _Format("nvfp4", 16),
    "w4a16_nvfp4": _Format("nvfp4", 16, weight_only=True),
}
_INTEGERS: dict[int | None, WeightDtype] = {4: "int4", 8: "int8"}


def find_quantisation(whole: Keys, text: Keys) -> Quantisation | None:
    if whole.values.get("quantization"):
        return Quantisation(quant_method="mlx")
    for keys in (whole, text):
        for key in ("quantization_config", "compression_config"):
            if keys.values.get(key):
                return _converted(keys, key)
    # NVIDIA's checkpoints keep theirs in a second file.
    beside = quantisation_beside(whole.path)
    if not os.path.exists(beside):  # noqa: PTH110 (Path's raises on a name that is too long)
        return None
    keys = read_keys(beside)
    return _converted(keys.over({"quantization": keys.values}), "quantization")


def apply_formats(model: Model, config: Quantisation) -> Model:
    weights = _weights_format(config)
    if isinstance(weights, str):
        raise InputError(
            f"model: {model.name} is quantised as {weights}, which dryserve does not model. It "
            "models one format a checkpoint: fp8, int8, int4, mxfp4 or nvfp4."
        )
    kv = str(config.kv_cache_scheme or config.kv_cache_quant_algo or "none").lower()
    if kv not in ("none", "fp8", "float8"):
        raise InputError(
            f"model: {model.name} keeps its KV cache as {kv}, which dryserve does not model. It "
            "models 16-bit and fp8 caches."
        )
    return replace(
        model,
        weight_dtype=weights.dtype,
        scale_group=weights.scale_group,
        weight_only=weights.weight_only,
        symmetric=weights.symmetric,
        kv_dtype="16-bit" if kv == "none" else "fp8",
    )


def _converted(keys: Keys, key: str) -> Quantisation:
    data = keys.values[key]
    if isinstance(data, dict):
        data = data.get("quantization", data)
    try:
        return msgspec.convert(data, Quantisation)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{keys.path}: cannot read how it is quantised ({key}): {error}."
        ) from None


def _weights_format(config: Quantisation) -> _Format | str:
    """In words, if it is not modelled."""
    method = config.method
    if method in ("awq", "gptq"):
        if any(rule for name, rule in (config.dynamic or {}).items() if not name.startswith("-:")):
            return f"{method} with settings that differ by module"
        if config.bits not in _INTEGERS:
            return f"{method} int{config.bits}"
        group = 128 if config.group_size is None else max(0, config.group_size)
        symmetric = config.bits == 4 and method == "gptq" and config.sym is not False
        return _Format(_INTEGERS[config.bits], group, True, symmetric)
    if method == "fp8" and config.weight_block_size:
        return _Format("fp8", config.weight_block_size[1])
    if method in _BY_METHOD:
        return _BY_METHOD[method]
    formats = {
        _group_format(group.weights, group.input_activations)
        for group in config.config_groups.values()
        if group.weights
    }
    if len(formats) == 1 and not config.quant_algo:
        only = formats.pop()
        return f"{method} {only}" if isinstance(only, str) else only
    return f"{method} in several formats" if len(formats) > 1 else method or "an unnamed method"


def _group_format(weights: _Numbers, activations: _Numbers | None) -> _Format | str:
    if activations and str(activations) != str(weights):
        return f"{weights} weights with {activations} activations"
    weight_only, group = activations is None, max(0, weights.group_size or 0)
    match str(weights), group:
        case "float8", 0:
            block = weights.block_structure
            return _Format("fp8", block[1] if block else 0, weight_only)
        case "float4", 16:
            return _Format("nvfp4", group, weight_only)
        case "float4", 32:
            return _Format("mxfp4", group, weight_only)
        case "int8", _:
            return _Format("int8", group, weight_only)
        case "int4", _ if weight_only:
            return _Format("int4", group, weight_only, weights.symmetric)
    rounded = "weights" if weight_only else "weights and activations"
    return f"{weights} {rounded} with a scale for each {group or 'row'}"
