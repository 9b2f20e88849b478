import io

import pytest
from on_cpus import LLAMA_CPP, server
from rich.console import Console

from dryserve.calibration.cpu.scores import HEADLINE
from dryserve.report.cpu_accuracy import show_cpu_accuracy
from dryserve.results.cpu_trust import cpu_accuracy, judge_cpu
from dryserve.results.trust import Load

from support import ROOT, simulate

LONE = Load(512, 128, 1)


@pytest.mark.parametrize(
    ("keys", "load"), [(LLAMA_CPP, LONE), ({"version": "0.22.1"}, Load(256, 128, 20))]
)
def test_a_server_like_measured_ones_is_validated(keys, load):
    trust = judge_cpu(server("EPYC-9R45", cpu={"cores": 16}, **keys), load)
    assert (trust.level, set(trust.errors)) == ("validated", {"ttft", "tpot"})


@pytest.mark.parametrize(
    ("keys", "load", "reason"),
    [
        ({}, Load(512, 128, 8), "1 requests in flight, not 8"),
        ({}, Load(8000, 128, 1), "tokens of context, not 8,128"),
        ({"model": "meta-llama/Llama-3.1-405B"}, LONE, "billion parameters, not 405"),
        ({"weight_dtype": "q8_0"}, LONE, "only with dense decoders in q4_k_m"),
        ({"model": "Qwen/Qwen3-30B-A3B"}, LONE, "only with dense decoders"),
        ({"device": "Graviton4", "cpu": {"cores": 192}}, LONE, "too few measured"),
        ({"model": "HuggingFaceTB/SmolLM2-135M-Instruct"}, LONE, "had not seen their model"),
        ({"name": "vllm", "weight_dtype": None}, LONE, "too few measured vLLM 0.27"),
    ],
)
def test_any_other_is_extrapolated(keys, load, reason):
    trust = judge_cpu(server(**LLAMA_CPP | keys), load)
    assert (trust.level, trust.errors) == ("extrapolated", {})
    assert reason in trust.reason


def test_a_result_carries_its_trust():
    workload = {"concurrency": 1, "requests": 2, "input_tokens": 512, "output_tokens": 128}
    assert simulate(workload, device="Graviton4", **LLAMA_CPP).trust.level == "validated"


def test_validate_prints_the_recorded_errors():
    found, out = cpu_accuracy(), io.StringIO()
    show_cpu_accuracy(found, Console(file=out, width=120))
    line = next(line for line in out.getvalue().splitlines() if line.startswith(HEADLINE))
    assert f"{found.fitted[HEADLINE]['tpot'].median_pct} /" in line


def test_the_manual_gives_the_recorded_errors():
    found, page = cpu_accuracy(), (ROOT / "docs" / "cpu.md").read_text()
    rows = {line.split("|")[1].strip(): line for line in page.splitlines() if line[:1] == "|"}
    for groups in (found.fitted, found.family_left_out, found.model_left_out, found.small_gpus):
        for name, errors in groups.items():
            for error in errors.values():
                assert f" {error.median_pct} " in rows[name], name
