"""Which `tp`, `pp`, `ep` and `dp` an engine starts with."""

from dryserve.catalog.model import Model
from dryserve.engine.releases import Release
from dryserve.engine.sizing import Launch
from dryserve.errors import InputError
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.splits import split_problem


def check_layout(launch: Launch) -> None:
    model, release, layout = launch.model, launch.release, launch.layout
    tp, pp, ep, per_node = layout.tp, layout.pp, layout.ep, layout.network.gpus_per_node
    if launch.gpu.card and layout.gpus > 1:
        ways = {"tp": tp, "pp": pp, "dp": layout.dp}
        key = next(f"{name} cannot be {n}" for name, n in ways.items() if n > 1)
        raise InputError(
            f"deployment.{key} on {launch.gpu.name}: a replica cannot span MIG slices. Use a "
            "larger slice, or whole GPUs."
        )
    groups = expert_groups_that_work(model, release, tp)
    if not groups:
        sizes = range(1, min(model.heads, max(per_node, 2 * tp)) + 1)
        possible = [n for n in sizes if expert_groups_that_work(model, release, n)]
        raise _refusal(model, f"tp cannot be {tp}", _problem(model, release, tp, 1), possible)
    if layout.dp > 1:
        _check_ranks(launch)
    elif ep not in groups:
        problem = _problem(model, release, tp, ep)
        raise _refusal(model, f"ep cannot be {ep} at tp {tp}", problem, groups)
    if pp > model.layers:
        raise InputError(
            f"deployment.pp cannot be {pp} for {model.name}: it has only {model.layers} layers."
        )
    if not fills_nodes(layout):
        raise InputError(
            f"deployment.tp is {tp}, which neither divides nor is a multiple of a node's "
            f"{per_node} GPUs, so a replica of {layout.gpus} would have a stage or a rank astride "
            "two nodes. That is not modelled. Change tp, or deployment.network.gpus_per_node."
        )
    if launch.drafter and (
        problem := split_problem(launch.drafter.model, tp, ep // layout.dp, True)
    ):
        raise InputError(
            f"deployment.engine.speculative: the drafter is split as the model is, and at tp {tp} "
            f"{problem}."
        )


def fills_nodes(layout: Layout) -> bool:
    """Whether each group of `tp` GPUs lies within a node, or takes whole ones."""
    per_node = layout.network.gpus_per_node
    return layout.nodes == 1 or not per_node % layout.tp or not layout.tp % per_node


def _check_ranks(launch: Launch) -> None:
    model, layout = launch.model, launch.layout
    gpus, key = layout.expert_gpus, f"deployment.dp is {layout.dp}"
    if not model.experts:
        raise InputError(
            f"{key}, but {model.name} has no experts for the ranks to share. They would be "
            "replicas: set deployment.replicas."
        )
    if layout.pp > 1:
        raise InputError(
            f"{key} and deployment.pp is {layout.pp}: the two are not modelled together."
        )
    if gpus > model.experts.count or (
        launch.release.engine != "vllm" and model.experts.count % gpus
    ):
        raise InputError(
            f"{key}, but the {model.experts.count} experts of {model.name} do not divide between "
            f"tp x dp = {gpus} GPUs."
        )
    if layout.ep != gpus:
        raise InputError(
            f"{key}, which is modelled with whole experts dealt out to all tp x dp GPUs. Set "
            f"deployment.ep to {gpus}."
        )


def expert_groups_that_work(model: Model, release: Release, tp: int) -> list[int]:
    """The values of `ep`, smallest first. There are none if the model cannot take this `tp`."""
    return [ep for ep in range(1, min(tp, model.heads) + 1) if not _problem(model, release, tp, ep)]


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
