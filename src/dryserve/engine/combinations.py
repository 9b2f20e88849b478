"""Refuses a mechanism where it is not modelled: on a device, for a model, or beside another."""

from dryserve.catalog.any_device import Device
from dryserve.catalog.devices import Gpu
from dryserve.catalog.kv_formats import COMPRESSED
from dryserve.catalog.model import Model
from dryserve.engine.adapter_setup import LORA_FLAGS, adapters_for
from dryserve.errors import InputError
from dryserve.scenario.mechanisms import KvOffload, Speculative
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Scenario

_SPLIT = "Disaggregation"
_DRAFTS = "Speculative decoding"
_OFFLOAD = "KV offload"
_LORA = "LoRA"
_RANKS = "Data-parallel attention"
_COMPRESSION = "A compressed KV cache"
_ALL = (_SPLIT, _DRAFTS, _OFFLOAD, _LORA, _RANKS)


def check_combinations(scenario: Scenario, pool: int, model: Model, device: Device) -> None:
    place, keys = scenario.pools()[pool]
    flags = keys.engine
    lora_keys = [f"{place}.engine.{key}" for key in LORA_FLAGS if getattr(flags, key)]
    asked_by = {
        _SPLIT: f"{place}.role" * is_split(scenario),
        _DRAFTS: f"{place}.engine.speculative" * bool(flags.speculative),
        _OFFLOAD: f"{place}.kv_offload" * bool(keys.kv_offload),
        _LORA: next(iter([*lora_keys, *adapters_for(scenario, pool)]), ""),
        _RANKS: f"{place}.dp" * (keys.dp > 1),
        _COMPRESSION: f"{place}.engine.kv_cache_dtype" * (flags.kv_cache_dtype in COMPRESSED),
    }
    if not any(asked_by.values()):
        return
    is_blink = keys.host.control == "blink"
    obstacles = (
        (model.pooling, _ALL, f"for {model.name}, an encoder"),
        (not isinstance(device, Gpu), (*_ALL[1:], _COMPRESSION), f"on {device.name}, only on GPUs"),
        (flags.name == "llama.cpp", _ALL, "in llama.cpp"),
        (is_blink, _ALL, f"with {place}.host.control: blink, as Blink cannot do it"),
        (keys.pp > 1, (_DRAFTS,), f"with pipeline stages ({place}.pp)"),
        (model.recurrent, (_DRAFTS, _OFFLOAD, _LORA), f"for the recurrent layers of {model.name}"),
        (model.window, (_OFFLOAD,), f"for the windowed layers of {model.name}"),
        (model.latent, (_LORA,), f"for the latent attention of {model.name}"),
        (flags.enable_prefix_caching is False, (_OFFLOAD,), "with enable_prefix_caching off"),
    )
    for applies, mechanisms, where in obstacles:
        for mechanism in mechanisms if applies else ():
            if key := asked_by[mechanism]:
                raise InputError(f"{key}: {mechanism} is not modelled {where}.")
    if flags.speculative:
        _check_method(flags.speculative, asked_by[_DRAFTS])
    if keys.kv_offload == KvOffload():
        raise InputError(f"{place}.kv_offload has no tier. Give it host or disk, each with gib.")


def _check_method(keys: Speculative, key: str) -> None:
    if keys.method == "draft_model" and not keys.model:
        raise InputError(f"{key}.model is missing. Name the draft model, as `model` is named.")
    if keys.method in ("ngram", "mtp") and keys.model:
        raise InputError(f"{key}.model and {key}.method conflict: {keys.method} loads no other.")
