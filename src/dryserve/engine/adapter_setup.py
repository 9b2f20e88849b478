"""A pool's LoRA flags, with the defaults that follow from the streams that can reach it."""

from typing import get_args

from msgspec.structs import replace

from dryserve.errors import InputError
from dryserve.scenario.buying_rules import overflow_chain
from dryserve.scenario.mechanisms import Lora, LoraRank
from dryserve.scenario.schema import Engine, Scenario

LORA_FLAGS = ("max_loras", "max_cpu_loras", "max_lora_rank")
_KEY = "deployment.engine"
_USUAL_RANK = 16


def adapters_for(scenario: Scenario, pool: int) -> dict[str, Lora]:
    """By the key that messages call each by."""
    name, takes_all = scenario.pool_names()[pool], scenario.pools()[pool][1].role == "prefill"
    return {
        f"{place}.lora": stream.lora
        for place, stream in scenario.streams()
        if stream.lora
        and (takes_all or not stream.pool or name in overflow_chain(scenario, stream.pool))
    }


def with_adapter_slots(scenario: Scenario, pool: int) -> Engine:
    """LoRA is on if any of its flags is set, or a request may ask for it."""
    flags, asked = scenario.pools()[pool][1].engine, adapters_for(scenario, pool)
    if not asked and not any(getattr(flags, key) for key in LORA_FLAGS):
        return flags
    highest = max((lora.rank for lora in asked.values()), default=_USUAL_RANK)
    rank = flags.max_lora_rank or min(n for n in get_args(LoraRank) if n >= highest)
    for key, lora in asked.items():
        if lora.rank > rank:
            raise InputError(f"{_KEY}.max_lora_rank is {rank}, and {key}.rank is {lora.rank}.")
    slots = flags.max_loras or 1
    if (flags.max_cpu_loras or slots) < slots:
        raise InputError(
            f"{_KEY}.max_cpu_loras ({flags.max_cpu_loras}) is below max_loras ({slots}), which "
            "vLLM refuses."
        )
    in_memory = flags.max_cpu_loras or slots
    return replace(flags, max_loras=slots, max_cpu_loras=in_memory, max_lora_rank=rank)
