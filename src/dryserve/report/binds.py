"""A bottleneck in words that fit the device, the engine and the model."""

from dryserve.report.tokens import counted_in
from dryserve.results.schema import PoolResult, Result

_MOST = 0.5  # Of the time.
WHAT_BINDS = {
    "compute": "Compute binds: prefill or large batches take most of the time.",
    "memory-bandwidth": "Memory bandwidth binds: reading weights and KV takes most of the time.",
    "interconnect": "The interconnect binds: transfers between devices take most of the time.",
    "kv-capacity": "KV capacity binds: requests wait for room in the cache.",
    "batch-limit": "The batch limit binds: max_num_seqs or max_num_batched_tokens is too low.",
    "host-cpu": "The host CPU binds: steps wait for tokenising, scheduling or kernel launches.",
    "none": "Nothing binds: the hardware is idle most of the time.",
}
_ON_PIM = {
    "compute": "Compute binds: the work outside the banks takes most of the time.",
    "memory-bandwidth": "The banks bind: every token streams all the weights.",
    "batch-limit": "The pipeline's slots bind: requests wait for one. Add replicas.",
    "host-cpu": "The host binds: tokens wait for it to sample them.",
}
_ON_CPUS = {
    "interconnect": "The interconnect binds: transfers between cores take most of the time.",
    "host-cpu": "The engine's overhead binds: steps wait for tokenising or scheduling.",
}
_IN_LLAMA_CPP = {"batch-limit": "The slots bind: requests wait for one. Raise max_num_seqs."}
_UNDER_BLINK = {"host-cpu": "The DPU binds: the GPU waits for it to tokenise or to stream."}
_FOR_ENCODERS = {
    "compute": "Compute binds: arithmetic takes most of the time.",
    "memory-bandwidth": (
        "Memory bandwidth binds: moving weights and activations takes most of the time."
    ),
}


def what_binds(bottleneck: str, result: Result) -> str:
    """Of several pools, the words are those of the ones that have this bottleneck."""
    pools = list(result.pools.values())
    bound = [pool for pool in pools if pool.bottleneck == bottleneck] or pools
    usual = WHAT_BINDS | (_FOR_ENCODERS if counted_in([result]) == "input" else {})
    said = {(usual | _own_words(pool))[bottleneck] for pool in bound}
    words = said.pop() if len(said) == 1 else usual[bottleneck]
    words = _of_mechanism(bottleneck, result) or words
    return " ".join([words, *_remedies(result)]) if bottleneck == "host-cpu" else words


def _of_mechanism(bottleneck: str, result: Result) -> str:
    split, lora = result.disaggregation, result.lora
    if bottleneck == "interconnect" and split and split.link_busy > _MOST:
        return "The interconnect binds: KV waits for the link from the prefill to the decode pool."
    if bottleneck == "interconnect" and lora and lora.load_share > _MOST:
        return "The interconnect binds: steps wait for adapters to load."
    if bottleneck == "batch-limit" and lora:
        return "The batch limit binds: max_loras, max_num_seqs or the token budget is too low."
    return ""


def _remedies(result: Result) -> list[str]:
    return [
        f"In {name}: " * (len(result.pools) > 1) + pool.host.remedy
        for name, pool in result.pools.items()
        if pool.bottleneck == "host-cpu" and pool.host and pool.host.remedy
    ]


def _own_words(pool: PoolResult) -> dict[str, str]:
    if pool.engine.name == "pim":
        return _ON_PIM
    if pool.gpus_per_replica:
        return _UNDER_BLINK if pool.engine.control == "blink" else {}
    return _ON_CPUS | (_IN_LLAMA_CPP if pool.engine.name == "llama.cpp" else {})
