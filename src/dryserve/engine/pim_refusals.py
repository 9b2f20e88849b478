"""The models and keys that processing-in-memory cannot take, and those it was not checked on."""

from dryserve.catalog.model import Model
from dryserve.catalog.pim_design import KEY, Memory
from dryserve.catalog.pims import Pim
from dryserve.errors import InputError
from dryserve.scenario.schema import Deployment, Engine

_ENGINE_KEYS = ("max_num_seqs", "max_model_len", "scheduling_policy")
# These only say what it does anyway.
_AS_IT_IS = {
    "enable_prefix_caching": False,
    "async_scheduling": False,
    "long_prefill_token_threshold": 1,
}
_LEFT_OUT_BY_QUIRKS = ("power.closed_standby_mw", "power.core_mw")
_CHECKED_HEAD_DIM = 128
_FEWEST_CHECKED_KV_HEADS = 8


def check_keys(pim: Pim, keys: Deployment) -> None:
    if keys.pp > 1:
        raise InputError(
            f"deployment.pp does not apply to {pim.name}: its stages follow from {KEY}.mapping, "
            f"{KEY}.devices and tp."
        )
    if keys.ep > 1:
        raise InputError(f"deployment.ep does not apply to {pim.name}, which runs no experts.")
    unset = Engine()
    for key in Engine.__struct_fields__:
        value, default = getattr(keys.engine, key), getattr(unset, key)
        if key not in _ENGINE_KEYS and value not in (default, _AS_IT_IS.get(key, default)):
            raise InputError(
                f"deployment.engine.{key} does not apply to {pim.name}, where a query holds a "
                f"pipeline slot and gains one token a round. It takes {', '.join(_ENGINE_KEYS)}."
            )


def idle_key_warnings(changed: list[str], keys: Deployment) -> list[str]:
    """For changes to the design that the pool's other keys leave without effect."""
    costs = [name for name in changed if name.startswith("cost.")]
    powers = [name for name in changed if name in _LEFT_OUT_BY_QUIRKS]
    bought_for = keys.owned.purchase_usd if keys.owned else None
    overridden = {
        "deployment.usd_per_hour": costs if keys.usd_per_hour is not None else [],
        "deployment.owned.purchase_usd": costs if bought_for is not None else [],
        f"{KEY}.quirks": powers if keys.pim and keys.pim.quirks else [],
    }
    return [
        f"With {cause}, nothing depends on {KEY}.{', '.join(names)}."
        for cause, names in overridden.items()
        if names
    ]


def check_model(model: Model, pim: Pim, memory: Memory, max_model_len: int) -> None:
    unmodelled = {
        "an encoder's layers": model.pooling,
        "a mixture of experts": model.experts,
        "latent attention": model.latent,
        "recurrent layers": model.recurrent,
        "gated attention": model.gated_attention,
        "layers without attention or an MLP": model.layers_without_mixer + model.layers_without_mlp,
    }
    if found := [name for name, is_there in unmodelled.items() if is_there]:
        raise InputError(
            f"deployment.device: {pim.name} is modelled for dense decoders only, and {model.name} "
            f"has {' and '.join(found)}."
        )
    if model.window and model.window.tokens < max_model_len:
        raise InputError(
            f"deployment.device: windowed attention is not modelled on {pim.name}, and "
            f"{model.name} has a window of {model.window.tokens:,} tokens. With "
            "deployment.engine.max_model_len at most that, it makes no difference."
        )
    if model.weight_dtype not in ("bf16", "fp16"):
        raise InputError(
            f"deployment.weight_dtype: {pim.name} computes in bf16 only, and {model.name} is "
            f"in {model.weight_dtype} here. Set it to bf16."
        )
    if model.head_dim > memory.row_values:
        raise InputError(
            f"{KEY}.memory.row_values is {memory.row_values}, but a row must hold a whole head: "
            f"{model.head_dim} values in {model.name}."
        )


def unchecked_warnings(model: Model, pim: Pim) -> list[str]:
    departures = {
        f"heads of {model.head_dim} values": model.head_dim != _CHECKED_HEAD_DIM,
        f"fewer than {_FEWEST_CHECKED_KV_HEADS} KV heads": (
            model.kv_heads < _FEWEST_CHECKED_KV_HEADS
        ),
        "an MLP without a gate": model.mlp_matrices == 2,
        "a vision tower, which is given no room": model.vision_weights,
    }
    found = [name for name, is_there in departures.items() if is_there]
    warning = (
        f"{model.name} has {' and '.join(found)}. {pim.name}'s simulator was not run on such a "
        "model, so its timing here is extrapolated."
    )
    return [warning] if found else []
