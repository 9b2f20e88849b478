"""How far to trust a result on CPUs, and the errors that `make fit` recorded."""

from functools import cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from dryserve.engine.cpu.server import MEASURED_FORMATS, CpuServer
from dryserve.engine.cpu.vllm import LATER_RELEASES
from dryserve.engine.releases import nearest_release
from dryserve.results.schema import ErrorSeen, Trust
from dryserve.results.trust import REACH, WORST_TRUSTED_PCT, Load

ACCURACY_FILE = Path(__file__).with_name("cpu_accuracy.json")
EVIDENCE_FILE = Path(__file__).with_name("cpu_evidence.jsonl")
Errors = dict[str, ErrorSeen]  # Of ttft and tpot.

_SMALL_MODEL = 2e9  # Below it, waiting for threads and the host outweighs reading the weights.


class CpuAccuracy(Struct, frozen=True, kw_only=True):
    """The measurements are share-alike and are not shipped, so these are recorded."""

    fitted: dict[str, Errors]
    family_left_out: dict[str, Errors]
    model_left_out: dict[str, Errors]
    bandwidth: ErrorSeen  # Of the read bandwidth that is assumed for an instance.
    runs_without_device: int
    small_gpus: dict[str, Errors]  # No constant was fitted on these.

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        return data


class CpuLikeness(Struct, frozen=True, order=True):
    engine: str
    family: str
    is_small: bool
    spans_nodes: bool
    is_later_vllm: bool  # Its host costs differ.

    def describe(self) -> str:
        title = nearest_release(None, self.engine).title
        if self.engine == "vllm":
            title += " 0.27" if self.is_later_vllm else " 0.22"
        size = f"{'under' if self.is_small else 'over'} {_SMALL_MODEL / 1e9:.0f} billion parameters"
        nodes = "several NUMA nodes" if self.spans_nodes else "one NUMA node"
        return f"{title} runs of models {size} on {nodes} of {self.family}"


class CpuEvidence(Struct, frozen=True, kw_only=True):
    """No error is from a fit that saw the run's model."""

    likeness: CpuLikeness
    runs: int
    ranges: dict[str, tuple[float, float]]  # Of what `sizes_of` gives.
    errors: Errors


def likeness_of(server: CpuServer) -> CpuLikeness:
    engine = server.settings.name
    nodes = server.layout.tp if engine == "vllm" else server.share.machine.numa_nodes
    is_small = server.model.parameters < _SMALL_MODEL
    is_later = server.settings.version in LATER_RELEASES
    return CpuLikeness(engine, server.device.family, is_small, nodes > 1, is_later)


def sizes_of(server: CpuServer, load: Load) -> dict[str, float]:
    return {
        "billion parameters": round(server.model.parameters / 1e9, 1),
        "threads": float(server.share.machine.threads(server.settings.name)),
        "tokens of context": load.input_tokens + load.output_tokens,
        "requests in flight": max(1.0, load.in_flight),
    }


def judge_cpu(server: CpuServer, load: Load) -> Trust:
    model, likeness = server.model, likeness_of(server)
    measured = MEASURED_FORMATS[likeness.engine]
    kinds = [name for name in model.mechanisms if name != "vision"]
    if model.pooling or kinds or model.weight_dtype != measured or model.kv_dtype == "fp8":
        return Trust(
            "extrapolated",
            f"On CPUs, {nearest_release(None, likeness.engine).title} was measured only with dense "
            f"decoders in {measured}, with a 16-bit KV cache.",
        )
    if server.device.is_probed:
        return Trust(
            "extrapolated",
            "Bandwidth and matrix throughput were measured by `dryserve probe`, but no engine was "
            "run there: its constants were fitted on other CPUs.",
        )
    evidence, runs = _evidence().get(likeness), likeness.describe()
    if evidence is None:
        return Trust("extrapolated", f"There are too few measured {runs}.")
    if gaps := _gaps(sizes_of(server, load), evidence):
        return Trust("extrapolated", f"The measured {runs} have {'; and '.join(gaps)}.")
    metric, worst = max(evidence.errors.items(), key=lambda item: item[1].median_pct)
    if worst.median_pct > WORST_TRUSTED_PCT:
        return Trust(
            "extrapolated",
            f"On the measured {runs}, a fit that had not seen their model is off by "
            f"{worst.median_pct:.0f}% in {metric.upper()}.",
        )
    build = " (b4753, one request at a time)" * (likeness.engine == "llama.cpp")
    reason = f"Checked against {evidence.runs} measured {runs}{build}."
    return Trust("validated", reason, dict(evidence.errors))


def _gaps(sizes: dict[str, float], evidence: CpuEvidence) -> list[str]:
    gaps = []
    for what, (least, most) in evidence.ranges.items():
        has_floor = what in ("billion parameters", "threads")  # A lighter load is no harder.
        if sizes[what] > most * REACH or (has_floor and sizes[what] < least / REACH):
            span = " to ".join(dict.fromkeys(f"{size:,g}" for size in (least, most)))
            gaps.append(f"{span} {what}, not {round(sizes[what], 1):,g}")
    return gaps


def cpu_accuracy() -> CpuAccuracy:
    return msgspec.json.decode(ACCURACY_FILE.read_bytes(), type=CpuAccuracy)


@cache
def _evidence() -> dict[CpuLikeness, CpuEvidence]:
    groups = msgspec.json.Decoder(CpuEvidence).decode_lines(EVIDENCE_FILE.read_bytes())
    return {evidence.likeness: evidence for evidence in groups}
