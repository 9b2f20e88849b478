"""The flags that load a checkpoint in the simulated weight format."""

from dryserve.catalog.devices import Gpu
from dryserve.planning.commands.command import is_at_least
from dryserve.planning.commands.engines.draft import ReplicaDraft

_WIDE_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}


def weight_flags(draft: ReplicaDraft) -> list[object]:
    """Only conversions at load that give the simulated format, in every layer."""
    stored, wanted = draft.checkpoint.model.weight_dtype, draft.server.model.weight_dtype
    device, engine = draft.server.device, draft.release.engine
    has_bf16 = not isinstance(device, Gpu) or device.bf16_tflops
    lacks_bf16 = wanted == "bf16" and stored in _WIDE_DTYPES and not has_bf16
    if lacks_bf16:
        wanted = "fp16"
    if (stored, wanted, engine) == ("bf16", "fp16", "vllm") and draft.checkpoint.refuses_fp16:
        instead = "bf16" if has_bf16 else "fp32, at twice the simulated size"
        draft.notes.append(f"{draft.title} refuses fp16 for this model, and serves {instead}.")
        return []
    if lacks_bf16:
        draft.notes.append(
            f"{device.name} has no bf16, so the model runs in fp16. Check its answers."
        )
    if wanted == stored and not draft.checkpoint.model.stored_in_fp32:
        return []
    if stored in _WIDE_DTYPES and engine != "trtllm":
        if wanted in _WIDE_DTYPES:
            return ["--dtype", _WIDE_DTYPES[wanted]]
        if wanted == "fp8" and isinstance(device, Gpu) and _can_quantise_at_load(draft, device):
            is_renamed = engine == "vllm" and draft.release.version == "0.35.0"
            return ["--quantization", "fp8_per_tensor" if is_renamed else "fp8"]
        if wanted == "fp8" and isinstance(device, Gpu):
            draft.notes.append(
                f"{draft.title} loads all the {stored} weights before it converts them, and they "
                "do not fit. Put a checkpoint in fp8 in the model's place."
            )
            return []
    draft.notes.append(
        f"The checkpoint is {stored}, and {draft.title} cannot convert it at load to the {wanted} "
        f"that was simulated. Put a checkpoint in {wanted} in its place: this one is served as "
        f"{stored}, if it fits."
    )
    return []


def _can_quantise_at_load(draft: ReplicaDraft, gpu: Gpu) -> bool:
    """SGLang and older vLLM hold all the 16-bit weights on the GPU before they narrow any."""
    if draft.release.engine == "vllm" and is_at_least(draft.release.version, (0, 18, 0)):
        return True
    layout = draft.server.layout
    wide_bytes = draft.checkpoint.model.weight_bytes(layout.tp) / layout.pp
    return wide_bytes < gpu.memory_mib * 2**20
