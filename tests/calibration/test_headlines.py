"""The headline errors. A change that makes one worse fails here."""

import json
import re

import pytest

from dryserve.cli.build import COMPILED

from support import ROOT, command

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not COMPILED, reason="replaying every run needs the compiled build"),
]

# Where each is in `validate --json`, its runs, and the median error in percent that it may reach:
# today's, plus 0.2. Lower a limit when its error falls; raise none.
HEADLINES = {
    "blis_evaluation dryserve e2e": (38, 3.4),
    "blis_evaluation dryserve ttft": (38, 5.1),
    "blis_evaluation dryserve ttft_p99": (38, 19.6),
    "left_out_tpot all": (516, 7.4),  # As stored. `make fit ARGS=--check` works it out afresh.
    "open all e2e": (320, 8.4),
    "open all tpot": (353, 11.2),
    "open all ttft": (320, 36.5),
    "open all power": (33, 9.6),
}


@pytest.fixture(scope="module")
def report():
    done = command("validate", "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def at(report, path):
    for key in path.split():
        report = report[key]
    return report


@pytest.mark.parametrize("path", HEADLINES)
def test_no_headline_error_gets_worse(report, path):
    runs, limit_pct = HEADLINES[path]
    assert at(report, path)["runs"] == runs
    assert at(report, path)["median_pct"] <= limit_pct


def test_bliss_errors_are_those_of_its_published_predictions(report):
    blis = report["blis_evaluation"]["BLIS"]
    assert (blis["e2e"]["median_pct"], blis["ttft"]["median_pct"]) == (6.8, 18.4)


@pytest.mark.parametrize("split", ["open", "fit"])
def test_each_grouping_holds_every_run_once(report, split):
    assert set(report[split]["by"]) == {"source", "gpu", "engine", "kind"}
    for groups in report[split]["by"].values():
        runs = sum(errors["tpot"]["runs"] for errors in groups.values())
        assert runs == report[split]["all"]["tpot"]["runs"]


def test_longer_assumed_prompts_draw_more_power(report):
    shorter, assumed, longer = (row["median_change_pct"] for row in report["prompt_lengths"])
    assert shorter < assumed == 0 < longer


def test_the_accuracy_page_gives_todays_headlines(report):
    text = (ROOT / "docs/accuracy.md").read_text()
    rows = re.findall(r"\| (\d+) \| [\w ]+ \| ([\d.]+)% \| (\d+)% \|", text)
    assert len(rows) == len(HEADLINES)
    for path, (runs, median_pct, p90_pct) in zip(HEADLINES, rows, strict=True):
        seen = at(report, path)
        assert (int(runs), float(median_pct)) == (seen["runs"], seen["median_pct"])
        assert int(p90_pct) == pytest.approx(seen["p90_pct"], abs=0.5)


def test_the_readme_gives_todays_headlines(report):
    text = " ".join((ROOT / "README.md").read_text().split())
    phrases = {
        "blis_evaluation dryserve e2e": "mean E2E",
        "blis_evaluation dryserve ttft": "mean TTFT",
        "left_out_tpot all": "TPOT",
        "open all e2e": "E2E",
        "open all ttft": "TTFT",
        "open all power": "power",
    }
    for path, metric in phrases.items():
        assert f"{at(report, path)['median_pct']:.1f}% for {metric}" in text
