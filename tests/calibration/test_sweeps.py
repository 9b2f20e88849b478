import json
from statistics import median

import pytest

from dryserve.calibration.sweep_scores import sweep_scores
from dryserve.calibration.sweeps import measured_sweeps, score

from support import command


def test_validate_reports_that_calibrating_halves_the_median_error():
    report = json.loads(command("validate", "--source", "calibrate", "--json").stdout)["calibrate"]
    assert [sweep["name"] for sweep in report["sweeps"]] == list(measured_sweeps())
    for group in ("all", "fit", "open"):
        row = report["by_group"][group]
        assert row["after_pct"] <= row["before_pct"] / 2
    shown = command("validate", "--source", "calibrate").stdout
    assert f"{report['by_group']['all']['after_pct']:.1f}%" in shown


@pytest.mark.slow
def test_the_record_is_what_the_fit_gives_on_the_quickest_sweeps():
    """`make sweeps ARGS=--check` works them all out."""
    quick = {name: runs for name, runs in measured_sweeps().items() if "gpt-oss-20b-a100" in name}
    quick |= {n: runs for n, runs in measured_sweeps().items() if "8b-instruct-h100-trtllm" in n}
    fresh = [score(sweep) for sweep in quick.items()]
    recorded = [sweep for sweep in sweep_scores().sweeps if sweep.name in quick]
    assert len(fresh) == len(recorded) == 6
    for key in ("before_pct", "after_pct"):
        then = median(getattr(sweep, key) for sweep in recorded)
        assert median(getattr(sweep, key) for sweep in fresh) == pytest.approx(then, abs=0.5)
