"""Finds the CPU constants: by engine and instruction set, and the bandwidth of a core by family."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from statistics import median
from typing import Any

import msgspec
import numpy as np
from scipy.optimize import least_squares

from dryserve.calibration.cpu.cases import Case
from dryserve.catalog.cpus import cpus
from dryserve.hardware.cpu.constants import CpuConstants, EngineConstants
from dryserve.hardware.cpu.machine import shared_read_gb_per_s

Name = tuple[str, ...]  # A path into `EngineConstants`.

# Where the search starts, and what holds a constant that the runs say little about.
_PRIORS = {
    "kernels": {
        "cycles_per_flop": 0.02,
        "cycles_per_byte": 0.1,
        "cycles_per_attention_flop": 0.1,
        "serial_cycles_per_input": 0.1,
        "layer_us": 50.0,
    },
    "shared": {
        "bandwidth_share": 0.9,
        "sharpness": 2.5,
        "cycles_per_value": 10.0,
        "layer_us_per_thread": 1.0,
    },
    "crossing": {"memory": 0.5, "compute": 0.2, "waiting": 0.5},
    "host": {
        "hand_over_us": 3000.0,
        "step_us": 3000.0,
        "logit_ns": 5.0,
        "shared_logit_ns": 20.0,
        "later_share": 0.7,
    },
}
_OWN_SECTION = {"llama.cpp": "crossing", "vllm": "host"}
_LIMITS = {"bandwidth_share": (0.1, 1.0), "sharpness": (1.0, 8.0)}  # None may beat the physics.
_PRIOR_WEIGHT = 0.03  # Being e times off a prior costs what a run that is 3% off does.
_OUTLIER = 0.1  # An error beyond this share counts less than its square.
_CORE_GB_PER_S = [tenths / 10 for tenths in range(10, 500)]  # Those that are tried.


def fit_all(cases: Sequence[Case]) -> CpuConstants:
    measured = [cpu.read_gb_per_s / cpu.memory_gb_per_s for cpu in cpus() if cpu.read_gb_per_s]
    return CpuConstants(
        engines={name: fit_engine(name, cases) for name in _OWN_SECTION},
        core_gb_per_s=fit_core_bandwidth(cases),
        read_share=_rounded(median(measured)),
    )


def fit_engine(engine: str, cases: Iterable[Case]) -> EngineConstants:
    """Least squares on the logarithms of the times, and of the constants."""
    own = [case for case in cases if case.run.engine_name == engine]
    isas = sorted({case.server.device.isa for case in own})
    sections: list[Name] = [("shared",), (_OWN_SECTION[engine],), *(("kernels", i) for i in isas)]
    names = [(*section, key) for section in sections for key in _PRIORS[section[0]]]
    start = np.log([_PRIORS[name[0]][name[-1]] for name in names])
    lowest, highest = np.log([_LIMITS.get(name[-1], (1e-6, 1e6)) for name in names]).T
    measured = np.log([ms for case in own for ms in case.run.measured_ms().values()])

    def residuals(logs: Any) -> Any:
        fitted = _as_constants(names, map(math.exp, logs))
        predicted = [ms for case in own for ms in case.predicted_ms(fitted).values()]
        return np.concatenate([np.log(predicted) - measured, _PRIOR_WEIGHT * (logs - start)])

    found = least_squares(
        residuals, start, bounds=(lowest, highest), loss="soft_l1", f_scale=_OUTLIER, ftol=1e-6
    )
    return _as_constants(names, (_rounded(math.exp(log)) for log in found.x))


def fit_core_bandwidth(cases: Iterable[Case]) -> dict[str, float]:
    """By family, from one reading for each instance."""
    by_family: dict[str, dict[str, Case]] = {}
    for case in cases:
        by_family.setdefault(case.server.device.family, {})[case.run.instance] = case

    def misfit(alone: float, own: Iterable[Case]) -> float:
        total = 0.0
        for case in own:
            run, cpu = case.run, case.server.device
            usual = shared_read_gb_per_s(cpu, run.cores, alone, cpu.read_gb_per_s or 0.0)
            total += abs(math.log(usual / run.read_bw_gbs))
        return total

    return {
        family: min(_CORE_GB_PER_S, key=partial(misfit, own=own.values()))
        for family, own in sorted(by_family.items())
    }


def _as_constants(names: list[Name], values: Iterable[float]) -> EngineConstants:
    tree: dict[str, Any] = {}
    for (*path, key), value in zip(names, values, strict=True):
        section = tree
        for step in path:
            section = section.setdefault(step, {})
        section[key] = value
    return msgspec.convert(tree, EngineConstants)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
