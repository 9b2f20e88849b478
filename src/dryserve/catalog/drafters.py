"""The network that proposes draft tokens: a head on the model, or a small model of its own."""

from msgspec import Struct
from msgspec.structs import replace

from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model
from dryserve.errors import InputError
from dryserve.scenario.mechanisms import Speculative

KEY = "deployment.engine.speculative"


class Drafter(Struct, frozen=True):
    model: Model
    is_head: bool  # It reads the target's hidden state, and shares its embeddings and LM head.

    @property
    def join_weights(self) -> int:
        """Of a head's projection from a hidden state and an embedding. Each GPU has all of it."""
        return 2 * self.model.hidden**2 if self.is_head else 0


def drafter_of(target: Model, keys: Speculative | None) -> Drafter | None:
    """None where no network drafts. Its cache has the target's format."""
    if keys is None or keys.drafts_by == "ngram":
        return None
    if keys.drafts_by == "draft_model":
        return Drafter(replace(_draft_model(keys.model or ""), kv_dtype=target.kv_dtype), False)
    layer = replace(target, layers=1, window=None, layers_without_mixer=0, layers_without_mlp=0)
    experts = target.experts
    if keys.drafts_by == "mtp":  # One more layer like the last.
        return Drafter(replace(layer, experts=experts and replace(experts, layers=1)), True)
    # EAGLE's is dense, and is trained and kept in 16 bits.
    width = target.mlp_width
    if experts and not target.mlp_layers:
        width = experts.per_token * experts.width + experts.shared_width
    return Drafter(replace(layer, experts=None, mlp_width=width, weight_dtype="bf16"), True)


def _draft_model(name: str) -> Model:
    try:
        model, _ = find_model(name)
    except InputError as error:
        raise InputError(f"{KEY}.model: {str(error).removeprefix('model: ')}") from None
    kinds = ["encoder"] * bool(model.pooling) + [k for k in model.mechanisms if k != "vision"]
    if kinds:
        raise InputError(
            f"{KEY}.model: a draft model is modelled only as a dense decoder with full attention, "
            f"and {model.name} is of the kind {', '.join(kinds)}."
        )
    return model
