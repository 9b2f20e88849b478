"""Predictions beside measurements, and their errors by group."""

from collections.abc import Iterable
from typing import Any

from dryserve.calibration.cpu.runs import CpuRun
from dryserve.calibration.validation import Errors, summarised
from dryserve.simulation import simulate

Signed = dict[str, float]  # One run's errors in percent, by metric.
HEADLINE = "llama.cpp, 7B and 70B, one NUMA node"


def signed_errors(predicted_ms: dict[str, float], measured_ms: dict[str, float]) -> Signed:
    return {metric: 100 * (predicted_ms[metric] / ms - 1) for metric, ms in measured_ms.items()}


def simulated_errors(scenario: dict[str, Any], measured_ms: dict[str, float]) -> Signed:
    """A run that serves nothing predicts 0, and so counts as wrong by 100%."""
    result = simulate(scenario)
    predicted = {"ttft": result.ttft_ms.p50 or 0.0, "tpot": result.tpot_ms.p50 or 0.0}
    return signed_errors(predicted, measured_ms)


def summary_of(runs: Iterable[Signed]) -> Errors:
    each = list(runs)
    by_metric = {name: [run[name] for run in each if name in run] for name in ("ttft", "tpot")}
    return {metric: summarised(errors) for metric, errors in by_metric.items() if errors}


def by_group(labelled: Iterable[tuple[str, Signed]]) -> dict[str, Errors]:
    groups: dict[str, list[Signed]] = {}
    for label, errors in labelled:
        groups.setdefault(label, []).append(errors)
    return {label: summary_of(groups[label]) for label in sorted(groups)}


def group_of(run: CpuRun) -> str:
    if run.engine_name == "vllm":
        load = "every slot busy" if run.load == "throughput" else "one request"
        return f"vLLM, {'0.5B' if '0.5B' in run.model else '8B'}, {load}"
    nodes = "several NUMA nodes" if run.numa_nodes > 1 else "one NUMA node"
    return f"llama.cpp, {'135M' if '135M' in run.model else '7B and 70B'}, {nodes}"
