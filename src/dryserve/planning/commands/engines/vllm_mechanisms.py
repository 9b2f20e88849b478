"""vLLM's flags for nodes, data parallelism, drafts, adapters, and KV that leaves the GPU."""

from typing import Any

from dryserve.catalog.devices import Gpu
from dryserve.hardware.gpu.memory import GIB
from dryserve.planning.commands.command import is_at_least
from dryserve.planning.commands.engines.draft import ReplicaDraft

_KV_ROLES = {"prefill": "kv_producer", "decode": "kv_consumer"}
_KV_FOLDER = "./kv-cache"


def mechanism_flags(draft: ReplicaDraft) -> list[object]:
    flags = _placement(draft) + _drafts(draft) + ["--enable-lora"] * bool(draft.settings.max_loras)
    connectors = [*_transfer(draft), *_offload(draft)]
    if len(connectors) > 1:
        role = connectors[0]["kv_role"]
        connectors = [_connector("MultiConnector", role, connectors=connectors)]
    return flags + ["--kv-transfer-config", *connectors] * bool(connectors)


def _placement(draft: ReplicaDraft) -> list[object]:
    layout = draft.server.layout
    flags: list[object] = ["--data-parallel-size", layout.dp] if layout.dp > 1 else []
    if draft.nodes == 1:
        return flags
    if draft.release.version == "0.11.0":
        draft.notes.append(
            f"A replica spans {draft.nodes} nodes. Join them in a Ray cluster first, and run this "
            "on one of them."
        )
        backend = "--data-parallel-backend" if layout.dp > 1 else "--distributed-executor-backend"
        return [*flags, backend, "ray"]
    nodes = draft.even_nodes()
    draft.notes.append(
        f"That is for the first of a replica's {nodes} nodes. On all of them add "
        "--master-addr with the first one's address, and on the others --headless and their own "
        f"--node-rank{', with no --api-server-count' * ('api_server_count' in draft.keys)}."
    )
    if draft.release.version == "0.11.1":  # It refuses the one that it picks for ranks of one GPU.
        flags += ["--distributed-executor-backend", "mp"]
    return [*flags, "--nnodes", nodes, "--node-rank", 0]


def _drafts(draft: ReplicaDraft) -> list[object]:
    if not (keys := draft.keys.pop("speculative", None)):
        return []
    config = {"method": keys.drafts_by, "num_speculative_tokens": keys.tokens}
    model = draft.drafter()
    return ["--speculative-config", config | ({"model": model} if model else {})]


def _transfer(draft: ReplicaDraft) -> list[dict[str, Any]]:
    if not draft.role:
        return []
    draft.notes.append(
        "Set VLLM_NIXL_SIDE_CHANNEL_HOST to each replica's own address, and put llm-d's routing "
        "sidecar in front of each decode replica."
    )
    is_sized = {"gpu_memory_utilization", "kv_cache_memory_bytes", "num_gpu_blocks_override"}
    is_on_gpus = isinstance(draft.server.device, Gpu)
    if draft.release.version == "0.35.0" and is_on_gpus and not is_sized & draft.keys.keys():
        draft.notes.append(
            f"With NIXL on GPUs that have no IMEX channel, {draft.title} takes only 0.92 of their "
            "memory by default. To simulate that, set engine.gpu_memory_utilization."
        )
    return [_connector("NixlConnector", _KV_ROLES[draft.role])]


def _offload(draft: ReplicaDraft) -> list[dict[str, Any]]:
    if not (tiers := draft.deployment.kv_offload):
        return []
    version, settings = draft.release.version, dict[str, object]()
    if not (tiers.host and is_at_least(version, (0, 15, 0))):
        why = "sizes it in blocks" if tiers.host else "reaches a disk only through host memory"
        draft.notes.append(f"The command leaves out kv_offload, since {draft.title} {why}.")
        return []
    # Each rank has a connector of its own.
    settings["cpu_bytes_to_use"] = int(tiers.host.gib * GIB / draft.server.layout.dp)
    if tiers.disk and is_at_least(version, (0, 27, 0)):
        settings["spec_name"] = "TieringOffloadingSpec"
        settings["secondary_tiers"] = [{"type": "fs", "root_dir": _KV_FOLDER}]
        draft.notes.append(
            f"{_KV_FOLDER} stands for a folder on the disk. vLLM sets no limit on its size, so "
            "something else must remove old files."
        )
    elif tiers.disk:
        draft.notes.append(f"{draft.title} has no disk tier, so the command leaves that out.")
    return [_connector("OffloadingConnector", "kv_both", **settings)]


def _connector(name: str, role: str, **settings: object) -> dict[str, Any]:
    extra = {"kv_connector_extra_config": settings} if settings else {}
    return {"kv_connector": name, "kv_role": role} | extra
