"""Which `tp`, `pp` and `ep` an engine starts with."""

from dryserve.catalog.model import Model
from dryserve.engine.releases import Release
from dryserve.engine.sizing import Launch
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import GPUS_PER_NODE
from dryserve.hardware.gpu.splits import split_problem

_ONE_NODE = "more than one node is not modelled yet"


def check_layout(launch: Launch) -> None:
    model, release = launch.model, launch.release
    tp, pp, ep = launch.layout.tp, launch.layout.pp, launch.layout.ep
    if launch.gpu.card and launch.layout.gpus > 1:
        key = f"tp cannot be {tp}" if tp > 1 else f"pp cannot be {pp}"
        raise InputError(
            f"deployment.{key} on {launch.gpu.name}: a replica cannot span MIG slices. Use a "
            "larger slice, or whole GPUs."
        )
    groups = expert_groups_that_work(model, release, tp) if tp <= GPUS_PER_NODE else []
    if not groups:
        sizes = range(1, GPUS_PER_NODE + 1)
        possible = [n for n in sizes if expert_groups_that_work(model, release, n)]
        problem = _ONE_NODE if tp > GPUS_PER_NODE else _problem(model, release, tp, 1)
        raise _refusal(model, f"tp cannot be {tp}", problem, possible)
    if ep not in groups:
        problem = _problem(model, release, tp, ep)
        raise _refusal(model, f"ep cannot be {ep} at tp {tp}", problem, groups)

    most_stages = min(GPUS_PER_NODE // tp, model.layers)
    if pp > most_stages:
        problem = f"tp x pp is {tp * pp} GPUs, and {_ONE_NODE}"
        if pp > model.layers:
            problem = f"it has only {model.layers} layers"
        raise _refusal(model, f"pp cannot be {pp}", problem, list(range(1, most_stages + 1)))


def expert_groups_that_work(model: Model, release: Release, tp: int) -> list[int]:
    """The values of `ep`, smallest first. There are none if the model cannot take this `tp`."""
    return [ep for ep in range(1, tp + 1) if not _problem(model, release, tp, ep)]


def _problem(model: Model, release: Release, tp: int, ep: int) -> str:
    if ep > 1:
        if not model.experts:
            return "it has no experts"
        if release.engine == "vllm" and ep != tp:
            return "vLLM deals experts out to all of a stage's tp GPUs, or to none"
        if tp % ep:
            return "ep must divide tp, since experts are dealt out to the same GPUs"
        # vLLM gives the experts that are left over to the first GPUs.
        if ep > model.experts.count or (release.engine != "vllm" and model.experts.count % ep):
            return f"its {model.experts.count} experts do not divide by {ep}"
    return split_problem(model, tp, ep, release.divides_fp8_blocks)


def _refusal(model: Model, claim: str, problem: str, possible: list[int]) -> InputError:
    return InputError(
        f"deployment.{claim} for {model.name}: {problem}. It can be "
        f"{', '.join(map(str, possible))}."
    )
