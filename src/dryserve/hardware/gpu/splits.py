"""Which ways of cutting a model's matrices between GPUs an engine can load."""

from dryserve.catalog.model import Model

_FINEST_SCALE_GROUP = 32  # An engine that divides a group of scales goes no finer.


def split_problem(model: Model, tp: int, ep: int = 1, divides_fp8_blocks: bool = False) -> str:
    """Why the model cannot be split `tp` ways with its experts in `ep` groups; empty if it can."""
    return (
        _heads_problem(model, tp)
        or _widths_problem(model, tp)
        or _experts_problem(model, tp // ep, divides_fp8_blocks)
    )


def _heads_problem(model: Model, tp: int) -> str:
    if model.heads % tp:
        return f"its {model.heads} attention heads do not divide by {tp}"
    if model.kv_heads % tp and tp % model.kv_heads:
        return f"its {model.kv_heads} KV heads neither divide by {tp} nor divide it"
    if recurrent := model.recurrent:
        if recurrent.heads % tp:
            return f"the {recurrent.heads} heads of its recurrent layers do not divide by {tp}"
        if recurrent.groups % tp and recurrent.groups > 1:  # A lone group is copied.
            return f"the {recurrent.groups} groups of its recurrent layers do not divide by {tp}"
    return ""


def _widths_problem(model: Model, tp: int) -> str:
    """Outside routed experts. Expert parallelism leaves these to be split by `tp`."""
    widths = {
        "MLP width": model.mlp_width if model.mlp_layers else 0,
        "shared experts' width": model.experts.shared_width if model.experts else 0,
        "attention width": model.heads
        * (model.latent.value_dim if model.latent else model.head_dim),
    }
    group = model.scale_group if model.unquantised_share < 1 else 0
    for name, width in widths.items():
        if problem := _cut_problem(model, name, width, tp, group):
            return problem
    # fp8's blocks are square, so a cut between rows matters too.
    kv_width = model.kv_heads_per_gpu(tp) * model.head_dim
    if tp > 1 and group and model.weight_dtype == "fp8" and not model.latent and kv_width % group:
        return f"a GPU's KV heads are {kv_width} wide, which cuts its fp8 scale groups of {group}"
    return ""


def _experts_problem(model: Model, ways: int, divides_fp8_blocks: bool) -> str:
    if not (experts := model.experts):
        return ""
    dtype, group = model.weight_dtype, model.scale_group
    if dtype == "mxfp4" or experts.unquantised_share == 1:  # mxfp4's slices are padded.
        group = 0
    elif dtype != "fp8" or divides_fp8_blocks:
        group = min(group, _FINEST_SCALE_GROUP)
    return _cut_problem(model, "expert width", experts.width, ways, group)


def _cut_problem(model: Model, name: str, width: int, ways: int, group: int) -> str:
    if width % ways:
        return f"its {name} of {width} does not divide by {ways}"
    if ways > 1 and group and width // ways % group:
        return (
            f"its {name} of {width} leaves {width // ways} to a GPU, which cuts its "
            f"{model.weight_dtype} scale groups of {model.scale_group}"
        )
    return ""
