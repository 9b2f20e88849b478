"""An encoder's traffic: inputs that get no tokens in answer, and share nothing."""

from collections.abc import Iterator

from msgspec.structs import replace

from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model
from dryserve.errors import InputError
from dryserve.scenario.schema import MAX_TOKENS, Scenario, Slo, Workload
from dryserve.workload.request import Request

DEFAULT_TOKENS = 256  # Assumed: a passage. A decoder's default would not fit most encoders.
_TTFT_TARGETS = tuple(key for key in Slo.__struct_fields__ if key.startswith("ttft_"))
_GAP_TARGETS = tuple(key for key in Slo.__struct_fields__ if key.startswith(("tpot_", "itl_")))


def encoder_of(scenario: Scenario) -> Model | None:
    model, _ = find_model(scenario.model)
    return model if model.pooling else None


def check_answers(stream: Workload, place: str) -> None:
    """Of a decoder's stream."""
    if stream.output_tokens == 0:
        raise InputError(
            f"{place}.output_tokens is 0; it must be a whole number, at least 1 and at most "
            f"{MAX_TOKENS:,}, or a section with keys such as min, max, mean, sd. Only an embedding "
            "model or a reranker answers with no tokens."
        )


def with_input_tokens(stream: Workload, encoder: Model, place: str) -> tuple[Workload, list[str]]:
    """The stream with a length that suits the encoder if it names none, and what was assumed."""
    if stream.session:
        raise InputError(
            f"{place}.session does not apply to {encoder.name}: an encoder gives no answer for a "
            "next turn to quote. Use rate or concurrency alone."
        )
    if stream.trace or stream.preset or stream.input_tokens:
        return stream, []
    tokens = min(DEFAULT_TOKENS, encoder.context)
    note = f"Each input has {tokens} tokens. Set {place}.input_tokens."
    return replace(stream, input_tokens=tokens), [note]


def as_inputs(requests: Iterator[Request]) -> Iterator[Request]:
    for request in requests:
        request.output_tokens, request.segments = 0, ()
        yield request


def without_gap_targets(slo: Slo) -> Slo:
    """Those that an encoder can be held to: it has no second token."""
    return replace(slo, **dict.fromkeys(_GAP_TARGETS))


def ttft_target(scenario: Scenario, stream: Workload) -> tuple[float, float] | None:
    """As `Slo.strictest_ttft` gives it. An encoder's targets on E2E are on the same time."""
    slo = stream.slo or scenario.slo
    slos = [slo]
    if encoder_of(scenario):
        slos.append(Slo(**{key: getattr(slo, key.replace("ttft", "e2e")) for key in _TTFT_TARGETS}))
    return min(filter(None, map(Slo.strictest_ttft, slos)), default=None)


def idle_keys(stream: Workload, shared_slo: Slo, encoder: Model, place: str) -> list[str]:
    """Warnings about the keys that mean nothing to an encoder."""
    no_tokens, no_cache = "answers with no tokens", "keeps no KV cache"
    reasons = {}
    if stream.output_tokens not in (None, 0, 1):
        reasons[f"{place}.output_tokens has"] = no_tokens
    elif stream.preset and stream.output_tokens is None:
        reasons[f"The answers of {place}.preset have"] = no_tokens
    if stream.prefix and stream.prefix.tokens:
        reasons[f"{place}.prefix has"] = no_cache
    if stream.distinct_prompts:
        reasons[f"The repeats of {place}.distinct_prompts have"] = no_cache
    slo, slo_place = (shared_slo, "slo") if stream.slo is None else (stream.slo, f"{place}.slo")
    for key in _GAP_TARGETS:
        if getattr(slo, key) is not None:
            reasons[f"{slo_place}.{key} has"] = f"{no_tokens}. Use a target on e2e"
    return [
        f"{subject} no effect: {encoder.name} is an encoder, which {reason}."
        for subject, reason in reasons.items()
    ]
