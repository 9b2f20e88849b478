"""How far to trust a GPU's result: the errors on similar measured runs, or why none are known."""

from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from dryserve.engine.releases import nearest_release
from dryserve.engine.server import Server
from dryserve.results.latency import Measures
from dryserve.results.schema import ErrorSeen, Trust
from dryserve.scenario.host import SAME_SPEED
from dryserve.workload.request import US_PER_S

EVIDENCE_FILE = Path(__file__).with_name("evidence.jsonl")  # `make fit` writes it.
NOTHING_SERVED = Trust("extrapolated", "No request was served, so there is nothing to compare.")
REACH = 2.0  # A size counts as covered up to this factor beyond those that were measured.
_LONG_PROMPT_TOKENS = 8192  # Beyond it, attention takes over from the weights.
WORST_TRUSTED_PCT = 25.0  # Of the median E2E error.


class Load(Struct, frozen=True):
    input_tokens: float
    output_tokens: float
    in_flight: float


class Likeness(Struct, frozen=True):
    """Runs are similar if these are equal."""

    engine: str
    device: str
    kind: str
    weights: str
    has_long_prompts: bool

    def describe(self) -> str:
        title = nearest_release(None, self.engine).title
        prompts = f" with prompts over {_LONG_PROMPT_TOKENS:,} tokens" * self.has_long_prompts
        return f"{title} runs of {self.weights} {self.kind} models on {self.device}{prompts}"


class Evidence(Struct, frozen=True, kw_only=True):
    """Of a group of similar runs. No error is from a fit that saw the run's model."""

    likeness: Likeness
    versions: tuple[str, str]  # The oldest and the newest.
    active_parameters: tuple[int, int]  # The fewest and the most.
    tp: tuple[int, int]
    has_ep: bool
    has_fp8_kv: bool
    heaviest: Load  # The most of each.
    fewest_in_flight_with_power: float
    errors: dict[str, ErrorSeen]


def likeness_of(server: Server, input_tokens: float) -> Likeness:
    model = server.model
    kind = "+".join(name for name in model.mechanisms if name != "vision") or "dense"
    weights: str = "16-bit" if model.weight_dtype in ("bf16", "fp16") else model.weight_dtype
    if model.weight_only and model.weight_dtype not in ("int4", "mxfp4"):
        weights = f"weight-only {weights}"
    is_long = input_tokens > _LONG_PROMPT_TOKENS
    return Likeness(server.settings.name, server.gpu.name, kind, weights, is_long)


def load_of(measures: Measures, replica_s: float) -> Load:
    """Of the mean replica."""
    count = max(1, measures.completed)
    in_flight = measures.latencies["e2e"].total_us / US_PER_S / replica_s  # Little's law.
    return Load(measures.input_tokens / count, measures.output_tokens / count, in_flight)


def judge(server: Server, load: Load) -> Trust:
    if not load.output_tokens:
        return NOTHING_SERVED
    if server.settings.control == "blink":
        return Trust(
            "extrapolated", "Blink follows second-hand accounts of its paper, and no runs."
        )
    likeness = likeness_of(server, load.input_tokens)
    evidence = _evidence().get(likeness)
    if evidence is None:
        return Trust("extrapolated", f"There are no measured latencies of {likeness.describe()}.")
    if gaps := _gaps(server, load, evidence):
        return Trust("extrapolated", f"The measured {likeness.describe()} {'; and '.join(gaps)}.")
    if (error_pct := evidence.errors["e2e"].median_pct) > WORST_TRUSTED_PCT:
        return Trust(
            "extrapolated",
            f"On the measured {likeness.describe()}, a fit that had not seen their model is off by "
            f"{error_pct:.0f}% in E2E.",
        )
    errors = dict(evidence.errors)
    if load.in_flight < evidence.fewest_in_flight_with_power / REACH:
        errors.pop("power", None)
    versions = " to ".join(dict.fromkeys(evidence.versions))
    return Trust(
        "validated",
        f"Checked against {evidence.errors['e2e'].runs} measured {likeness.describe()} "
        f"(version {versions}).",
        errors,
    )


def _gaps(server: Server, load: Load, evidence: Evidence) -> list[str]:
    layout, heaviest = server.layout, evidence.heaviest
    active, (fewest, most) = server.model.active_parameters, evidence.active_parameters
    sizes = " to ".join(dict.fromkeys(f"{n / 1e9:.0f}" for n in (fewest, most)))
    tps = " to ".join(dict.fromkeys(map(str, evidence.tp)))
    gaps = {
        f"have {sizes} billion active parameters, not {active / 1e9:,.1f}": not (
            fewest / REACH <= active <= most * REACH
        ),
        f"have tp {tps}, not {layout.tp}": not evidence.tp[0] <= layout.tp <= evidence.tp[1],
        "have no pipeline stages": layout.pp > 1,
        "have no expert parallelism": layout.ep > 1 and not evidence.has_ep,
        "have no fp8 KV cache": server.model.kv_dtype == "fp8" and not evidence.has_fp8_kv,
    }
    gaps |= _host_gaps(server)
    for what, field in (
        ("tokens in a prompt", "input_tokens"),
        ("tokens in an answer", "output_tokens"),
        ("requests in flight", "in_flight"),
    ):
        measured, here = getattr(heaviest, field), getattr(load, field)
        gaps[f"average up to {measured:,.0f} {what}, not {here:,.0f}"] = here > measured * REACH
    return [gap for gap, is_there in gaps.items() if is_there]


def _host_gaps(server: Server) -> dict[str, bool]:
    keys, settings = server.host_keys, server.settings
    return {
        "have no busy neighbours on their hosts": keys.neighbours > 0,
        "have cores to spare": server.is_short_of_cores,
        "do not say how fast their hosts were": abs((keys.speed or 1) - 1) > SAME_SPEED,
        "use CUDA graphs": settings.enforce_eager,
        "have no slow tokenizer": settings.tokenizer_mode == "slow",
        "have no Python logits processor": keys.logits_processor_us > 0,
    }


@cache
def _evidence() -> dict[Likeness, Evidence]:
    groups = msgspec.json.Decoder(Evidence).decode_lines(EVIDENCE_FILE.read_bytes())
    return {evidence.likeness: evidence for evidence in groups}
