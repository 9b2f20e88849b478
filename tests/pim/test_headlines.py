"""The paper's headlines, from our model of CENT."""

import json
from statistics import geometric_mean

import pytest
from rich.console import Console

from dryserve.calibration.cent.headlines import headlines
from dryserve.report.cent_headlines import show

from pim.parts import system


@pytest.fixture(scope="module")
def found():
    return headlines()


def test_with_the_quirks_they_are_what_the_authors_scripts_give(found):
    theirs = {
        "throughput": 2.318,
        "latency": 4.539,
        "tokens_per_joule": 2.878,
        "tokens_per_dollar": 5.188 * 0.73 / (14_873 / 26_280 + 0.139 * 0.874),
        "long_context": 3.330,
        "prefill": 0.479 / 0.35,
    }
    ours = {key: headline.ratios["quirks"]["measured"] for key, headline in found.headlines.items()}
    assert ours == pytest.approx(theirs, rel=0.01)


def test_the_13b_model_whose_rows_we_do_not_have(found):
    ours = found.figures["quirks"]
    figures = [ours.tokens_per_s[1], ours.latency_s[1], 1000 / ours.tokens_per_joule[1]]
    assert [*figures, ours.watts[1]] == pytest.approx([4111, 11.065, 136.2, 628], rel=0.01)


def test_latency_over_every_context_rounds_to_the_published_ratio():
    measured_s = {("7b", 8): 42.969, ("13b", 20): 51.468, ("70b", 32): 127.156}
    ratios = [
        seconds / sum(map(system(size, tp=n, pim={"devices": n}).token_s.at, range(1, 4097)))
        for (size, n), seconds in measured_s.items()
    ]
    assert round(geometric_mean(ratios), 1) == 4.6


def test_physical_counting_costs_energy_and_long_queries(found):
    # Ten doubled channels are 10 GiB, less 1.59 of weights. A query takes 128 MiB.
    assert found.figures["physical"].long_queries == 67
    joules = found.headlines["tokens_per_joule"].ratios
    assert 2.1 < joules["physical"]["measured"] < 2.27  # That is with the standby power alone.


def test_what_the_report_says_of_our_gpus_is_so(found):
    measured, pcie, sxm = (
        found.figures[name] for name in ("measured", "A100-PCIe-80GB", "A100-SXM-80GB")
    )
    for ours in (pcie, sxm):
        assert ours.tokens_per_s[0] == pytest.approx(measured.tokens_per_s[0], rel=0.1)
        assert ours.latency_s[0] == pytest.approx(measured.latency_s[0], rel=0.1)
    assert pcie.tokens_per_s[2] < measured.tokens_per_s[2] < sxm.tokens_per_s[2]
    assert pcie.prefill_s > measured.prefill_s > sxm.prefill_s


def test_it_is_shown_whole_in_a_narrow_terminal_and_as_json(found):
    console = Console(width=80)
    with console.capture() as captured:
        show(found, console)
    lines = captured.get().splitlines()
    assert "…" not in captured.get()
    assert next(line for line in lines if line.startswith("Throughput")).split()[1] == "2.3"
    assert json.loads(json.dumps(found.to_dict()))["headlines"]["prefill"]["published"] == 1.4
