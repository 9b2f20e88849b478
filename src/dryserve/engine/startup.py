"""What an engine works out as it starts: its defaults, its cache, and whether it can run."""

from msgspec.structs import replace

from dryserve.catalog.devices import Gpu
from dryserve.catalog.drafters import drafter_of
from dryserve.catalog.kv_formats import COMPRESSED
from dryserve.catalog.model import Model
from dryserve.engine.layouts import check_layout
from dryserve.engine.refusals import check_flags, check_limits, real_refusals, why_it_does_not_fit
from dryserve.engine.releases import Release, nearest_release
from dryserve.engine.settings import EngineSettings
from dryserve.engine.sizing import Launch, attempt, longest_that_starts
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.splits import split_problem
from dryserve.scenario.schema import Deployment, Engine, WeightDtype

_KERNEL_BLOCK = 16
_LENGTH_FLAGS = {"vllm": "--max-model-len", "sglang": "--context-length", "trtllm": "--max_seq_len"}
# Weights that share a scale. The two fp4 formats fix it; an int4 checkpoint chooses.
_SCALE_GROUPS = {"mxfp4": 32, "nvfp4": 16}
_USUAL_INT4_GROUP = 128


def with_formats(model: Model, deployment: Deployment) -> Model:
    """The model as it is served: the scenario's number formats replace the checkpoint's."""
    if deployment.weight_dtype and deployment.weight_dtype != model.weight_dtype:
        model = _converted(model, deployment.weight_dtype)
    kv_dtype = deployment.engine.kv_cache_dtype
    if kv_dtype == "auto" or model.pooling:
        return model
    return replace(model, kv_dtype=kv_dtype if kv_dtype in COMPRESSED else "fp8")


def _converted(model: Model, dtype: WeightDtype) -> Model:
    """Nothing of the checkpoint's own scheme is kept. vLLM's mxfp4 leaves all but experts alone."""
    return replace(
        model,
        weight_dtype=dtype,
        unquantised_share=1.0 if dtype == "mxfp4" and model.experts else 0.0,
        experts=model.experts and replace(model.experts, unquantised_share=0.0),
        weight_only=dtype == "int4",
        symmetric=False,
        scale_group=_SCALE_GROUPS.get(dtype, 0),
    )


def context_of(model: Model, release: Release) -> int:
    return (release.scales_yarn_context and model.yarn_context) or model.context


def start_engine(
    model: Model, gpu: Gpu, tp: int, flags: Engine, pp: int = 1, ep: int = 1, blink: bool = False
) -> tuple[EngineSettings, list[str]]:
    """The settings that the engine would run with, and warnings. Raises if it would not start."""
    return start_on_layout(model, gpu, Layout(tp, pp, ep), flags, blink)


def start_on_layout(
    model: Model, gpu: Gpu, layout: Layout, flags: Engine, blink: bool = False
) -> tuple[EngineSettings, list[str]]:
    """As `start_engine`, for any layout."""
    release = nearest_release(flags.version, flags.name)
    release = release.under_blink() if blink else release
    model = replace(model, context=context_of(model, release))
    launch = Launch(model, gpu, layout, release, flags, drafter_of(model, flags.speculative))
    check_layout(launch)
    check_flags(launch)
    warnings = _release_warnings(release, flags)

    tried = attempt(launch, flags.max_model_len or model.context)
    if not tried.starts:
        longest = longest_that_starts(launch, tried.settings.max_model_len)
        if longest is None or flags.max_model_len:
            raise InputError(why_it_does_not_fit(launch, longest))
        tried = attempt(launch, longest)
        further = f"{release.title} will need {_LENGTH_FLAGS[release.engine]} {longest} or less."
        if blink:
            further = (
                "Blink prefills a prompt whole, so even a layer with a window holds all of it."
            )
        warnings.append(
            f"The KV cache cannot hold one request of the model's {model.context:,} tokens, so "
            f"max_model_len is {longest:,}. {further}"
        )
    if tried.settings.num_gpu_blocks > tried.blocks_that_fit:
        warnings.append(
            f"The KV cache is set to {tried.settings.num_gpu_blocks:,} blocks, but only about "
            f"{tried.blocks_that_fit:,} fit. A real server may run out of memory."
        )
    check_limits(tried.settings)
    warnings += _format_warnings(launch) + real_refusals(tried.settings)
    return tried.settings, warnings + _adjustment_warnings(launch, tried.settings)


def _release_warnings(release: Release, flags: Engine) -> list[str]:
    warnings = []
    if release.engine != "vllm":
        warnings.append(
            f"{release.title} is an approximation: vLLM's scheduler, run with {release.title}'s "
            "defaults and constants, and with CUDA graphs for every decode batch."
        )
    elif flags.block_size and flags.block_size % _KERNEL_BLOCK:
        warnings.append(
            f"vLLM's GPU attention kernels need a block_size that divides by {_KERNEL_BLOCK}."
        )
    if release.version == "0.11.0" and not flags.enable_chunked_prefill:
        warnings.append("enable_chunked_prefill is simulated as off, but vLLM 0.11.0 turns it on.")
    return warnings + version_warnings(release, flags)


def version_warnings(release: Release, flags: Engine) -> list[str]:
    warnings = [
        f"{key} is simulated, but {release.title} {flags.version} does not have it yet."
        for key in release.later_flags
        if getattr(flags, key) is not None
    ]
    if flags.version and flags.version.removeprefix("v") != release.version:
        warnings.append(
            f"{release.title} {flags.version} is simulated with the rules and defaults of "
            f"{release.version}, the nearest release that dryserve knows, in which block_size is "
            f"{release.block_size} and async_scheduling is "
            f"{'on' if release.async_scheduling else 'off'}."
        )
    return warnings


def _format_warnings(launch: Launch) -> list[str]:
    """Only a warning, even in a plan, since it depends on the checkpoint."""
    release, formats = launch.release, (launch.model.weight_dtype, launch.flags.kv_cache_dtype)
    if release.engine != "vllm" or formats != ("fp8", "fp8_e5m2"):
        return []
    what = "a kv_cache_dtype of fp8_e5m2 with most fp8 weights. fp8 is as small"
    return [f"{release.title} {release.version} refuses {what}."]


def _adjustment_warnings(launch: Launch, settings: EngineSettings) -> list[str]:
    """Where the engine starts, but not quite as it was asked to."""
    model, layout, flags = launch.model, launch.layout, launch.flags
    engine = f"{launch.release.title} {launch.release.version}"
    warnings = []
    if flags.block_size and flags.block_size != settings.block_size:
        warnings.append(
            f"block_size is raised from {flags.block_size} to {settings.block_size}, so that a "
            "block can hold a recurrent layer's state."
        )
    if flags.enable_prefix_caching and not settings.enable_prefix_caching:
        warnings.append(f"Prefix caching is off: {engine} cannot cache recurrent layers' state.")
    if (drafter := launch.drafter) and drafter.model.vocab != model.vocab:
        warnings.append(
            f"The draft model has a vocabulary of {drafter.model.vocab:,} tokens, and {model.name} "
            f"one of {model.vocab:,}. An engine may refuse that, and few drafts may be accepted."
        )
    groups = layout.ep // layout.dp  # As far as they cut an expert.
    if problem := split_problem(model, layout.tp, groups):
        warnings.append(
            f"At tp {layout.tp}, {problem}. {engine} divides the groups, at a cost in speed that "
            f"is not modelled; older releases refuse. deployment.ep: {layout.tp} avoids it."
        )
    if model.weight_dtype == "int4" and not model.scale_group:
        usual = replace(model, scale_group=_USUAL_INT4_GROUP)
        if problem := split_problem(usual, layout.tp, groups):
            warnings.append(
                f"The usual int4 checkpoint would not start at tp {layout.tp}: {problem}. It needs "
                "one with smaller groups or a padded width."
            )
    return warnings
