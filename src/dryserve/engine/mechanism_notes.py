"""Which unmeasured mechanisms a pool uses, and what had to be assumed for them."""

from dryserve.catalog.kv_formats import COMPRESSED
from dryserve.engine.any_server import AnyServer
from dryserve.scenario.mechanisms import Network
from dryserve.scenario.role_rules import is_split
from dryserve.scenario.schema import Deployment, Scenario

# All assumed.
HOST_GB_PER_S = 25.0  # Between host memory and each GPU.
_DISK_GB_PER_S = 5.0
LORA_LOAD_GB_PER_S = 1.0  # Reading an adapter's file, and making tensors of it.

_DRAFTERS = {
    "eagle": "EAGLE's head is taken as one dense 16-bit layer, with the model's whole LM head.",
    "mtp": "The checkpoint is taken to have an MTP head, of one layer like the model's last.",
    "ngram": "n-gram lookup is taken to cost nothing, and to find drafts for every step.",
    "draft_model": "The draft model is split over the same GPUs as the model.",
}


def usual_tier_gb_per_s(server: AnyServer) -> dict[str, float]:
    return {"host": HOST_GB_PER_S * server.device_count, "disk": _DISK_GB_PER_S}


def mechanisms_in_use(scenario: Scenario, pool: int, server: AnyServer) -> list[str]:
    keys, settings = scenario.pools()[pool][1], server.settings
    in_use = {
        "disaggregated prefill": is_split(scenario),
        "speculative decoding": settings.speculative,
        "KV offload": keys.kv_offload,
        "a KV cache narrower than fp8": server.model.kv_dtype in COMPRESSED,
        "LoRA": settings.max_loras,
        "more than one node": _spans_nodes(server),
        "data-parallel attention": keys.dp > 1,
    }
    return [name for name, is_on in in_use.items() if is_on]


def mechanism_notes(
    scenario: Scenario, pool: int, server: AnyServer
) -> tuple[list[str], list[str]]:
    """Assumptions, and warnings."""
    place, keys = scenario.pools()[pool]
    settings, splits, spans = server.settings, is_split(scenario), _spans_nodes(server)
    notes = _offload_notes(keys, place, server) + _lora_notes(keys, place, server)
    if settings.speculative:
        notes.append(_DRAFTERS[settings.speculative.drafts_by])
    if server.model.kv_dtype in COMPRESSED:
        notes.append(
            f"Attention reads {server.model.kv_dtype} as efficiently as fp8, which is hopeful. "
            "What it does to the answers is not modelled."
        )
    if keys.dp > 1 and keys.engine.api_server_count == 1:
        notes.append(
            f"There is an API process for each rank, as by default in vLLM: with {place}.dp, an "
            "engine.api_server_count of 1 stands for unset."
        )
    if (splits or spans) and keys.network == Network():
        nodes = f", and a node has {keys.network.gpus_per_node} GPUs" * spans
        notes.append(
            f"Each GPU's network link carries {keys.network.gbit_per_s:g} Gb/s{nodes}. Set "
            f"{place}.network."
        )

    drafters = {_drafter(other) for _, other in scenario.pools()}
    warnings = {
        f"{place}.network has no effect: a replica is on one node, and no pool prefills for "
        "another.": keys.network.gbit_per_s != Network().gbit_per_s and not (splits or spans),
        f"{place}.lora_load_gb_per_s has no effect: no stream has adapters.": (
            keys.lora_load_gb_per_s and not settings.max_loras
        ),
        "The pools differ in engine.speculative. vLLM also moves the drafter's KV, so a real "
        "prefill pool needs the same drafter as its decode pool.": splits and len(drafters) > 1,
    }
    return notes, [warning for warning, applies in warnings.items() if applies]


def _spans_nodes(server: AnyServer) -> bool:
    return server.settings.name != "pim" and server.layout.nodes > 1


def _drafter(keys: Deployment) -> tuple[str, str | None] | None:
    """If it has KV of its own."""
    drafts = keys.engine.speculative
    return (drafts.drafts_by, drafts.model) if drafts and drafts.drafts_by != "ngram" else None


def _offload_notes(keys: Deployment, place: str, server: AnyServer) -> list[str]:
    if not (tiers := keys.kv_offload):
        return []
    notes = [
        "Writing KV to an offload tier holds nothing up, and the tier adds nothing to the price."
    ]
    usual = usual_tier_gb_per_s(server)
    for name in usual:
        if (tier := getattr(tiers, name)) and tier.gb_per_s is None:
            notes.append(
                f"KV loads from {name} at {usual[name]:g} GB/s. Set "
                f"{place}.kv_offload.{name}.gb_per_s."
            )
    return notes


def _lora_notes(keys: Deployment, place: str, server: AnyServer) -> list[str]:
    notes = {
        f"A batch holds one adapter, which is vLLM's default. Set {place}.engine.max_loras.": (
            keys.engine.max_loras is None
        ),
        f"An adapter that is not in host memory loads at {LORA_LOAD_GB_PER_S:g} GB/s. Set "
        f"{place}.lora_load_gb_per_s.": keys.lora_load_gb_per_s is None,
        "Adapters leave the experts as they are.": server.model.experts,
    }
    return [note for note, applies in notes.items() if applies and server.settings.max_loras]
