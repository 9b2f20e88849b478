"""Refits without each family of CPUs, or each model, and predicts the runs that were left out."""

from collections.abc import Callable, Sequence

from dryserve.calibration.cpu.cases import Case
from dryserve.calibration.cpu.fit import fit_engine
from dryserve.calibration.cpu.scores import Signed, summary_of
from dryserve.calibration.replay import on_all_cores
from dryserve.hardware.cpu.constants import EngineConstants
from dryserve.results.cpu_trust import CpuEvidence, CpuLikeness, likeness_of, sizes_of
from dryserve.results.trust import Load

_FEWEST_RUNS = 3


def left_out_errors(cases: Sequence[Case], key: Callable[[Case], str]) -> list[Signed]:
    """In the order of `cases`. Each refit starts from the priors."""
    folds = sorted({(case.run.engine_name, key(case)) for case in cases})
    others = [(engine, [case for case in cases if key(case) != own]) for engine, own in folds]
    fits = dict(zip(folds, on_all_cores(_refit, others, lambda *_: None), strict=True))
    return [case.errors(fits[case.run.engine_name, key(case)]) for case in cases]


def cpu_evidence(cases: Sequence[Case], errors: Sequence[Signed]) -> list[CpuEvidence]:
    groups: dict[CpuLikeness, list[int]] = {}
    for index, case in enumerate(cases):
        groups.setdefault(likeness_of(case.server), []).append(index)
    found = []
    for likeness, own in sorted(groups.items()):
        summary = summary_of(errors[index] for index in own)
        if len(own) < _FEWEST_RUNS or len(summary) < 2:  # Both prefill and decode must be there.
            continue
        sizes = [_sizes(cases[index]) for index in own]
        ranges = {
            what: (min(each[what] for each in sizes), max(each[what] for each in sizes))
            for what in sizes[0]
        }
        found.append(CpuEvidence(likeness=likeness, runs=len(own), ranges=ranges, errors=summary))
    return found


def _sizes(case: Case) -> dict[str, float]:
    run = case.run
    load = Load(float(run.prompt_tokens), float(run.output_tokens), float(run.concurrency))
    return sizes_of(case.server, load)


def _refit(fold: tuple[str, list[Case]]) -> EngineConstants:
    return fit_engine(*fold)
