"""Starts an embedding model or a reranker on GPUs."""

from dryserve.catalog.devices import Gpu
from dryserve.catalog.model import Model
from dryserve.engine.encoder import start_encoder
from dryserve.engine.layouts import check_layout
from dryserve.engine.refusals import check_flags
from dryserve.engine.releases import nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import Launch
from dryserve.engine.startup import version_warnings
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.memory import GIB, MemoryRules, Sizing, plan_memory
from dryserve.scenario.schema import Engine


def start_encoder_on_gpu(
    model: Model, gpu: Gpu, layout: Layout, flags: Engine
) -> tuple[EngineSettings, list[str]]:
    """With warnings. Raises if the engine would not start."""
    release = nearest_release(flags.version, flags.name)
    if layout.pp > 1:
        raise InputError(
            f"deployment.pp is {layout.pp}, and pipeline stages are not modelled for an encoder "
            f"such as {model.name}. Add replicas instead."
        )
    settings, warnings = start_encoder(model, flags, release.batch_defaults(gpu))
    launch = Launch(model, gpu, layout, release, flags)
    check_layout(launch)
    check_flags(launch)
    _check_memory(launch, settings)
    if release.engine != "vllm":
        warnings.append(
            f"{release.title} is an approximation: vLLM's batching, run with {release.title}'s "
            "defaults and constants, and with no CUDA graphs."
        )
    return settings, version_warnings(release, flags) + warnings


def _check_memory(launch: Launch, settings: EngineSettings) -> None:
    sizing = Sizing(
        rules=MemoryRules(counts_sampler=False, counts_graphs=True),
        sorts_logits=False,
        utilization=1.0,
        max_num_seqs=settings.max_num_seqs,
        max_num_batched_tokens=settings.max_num_batched_tokens,
        max_model_len=settings.max_model_len,
    )
    memory = plan_memory(launch.model, launch.gpu, launch.layout, 0, sizing)
    if memory.kv < 0:
        raise InputError(
            f"{launch.model.name} does not fit on {launch.layout.gpus} x {launch.gpu.name}: of "
            f"each GPU's {memory.total / GIB:.1f} GiB, weights take {memory.weights / GIB:.1f}, "
            f"and a batch of {settings.max_num_batched_tokens:,} tokens and the buffers "
            f"{memory.overhead / GIB:.1f}. Lower deployment.engine.max_num_batched_tokens, or use "
            "a GPU with more memory."
        )
