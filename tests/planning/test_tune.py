import json
import re
import statistics

import numpy as np
import pytest

import dryserve
from dryserve.planning.given_values import given_values
from dryserve.report.sweep_findings import tuning_headline

from planning.cases import rerun
from support import command, scenario

SHARE = "gateway.routing.share"
TRAFFIC = {"rate": 50, "requests": 300, "input_tokens": 1024, "output_tokens": 8}


class Split:
    """Sends that share of the requests to the first of two replicas."""

    def __init__(self, share=0.9):
        self.share, self.owed = share, 0.0

    def __call__(self, query, endpoints):
        self.owed += self.share
        goes_first = self.owed >= 1
        self.owed -= goes_first
        return endpoints[not goes_first]


ENDLESS = []
ENDLESS.append(ENDLESS)
FOUR = np.int64(4)


def odd_defaults(query, endpoints, count=FOUR, graph=ENDLESS):
    return endpoints[0]


def tune(slo=None, ranges=None, **goal):
    asked = scenario(TRAFFIC, replicas=2, slo=slo, gateway={"routing": Split})
    return dryserve.tune(asked, ranges or {SHARE: (0.0, 1.0)}, processes=1, **{"trials": 24} | goal)


def test_it_finds_the_even_split_and_reports_the_gain_on_other_seeds():
    tuning = tune(minimise="ttft_ms.mean")
    assert tuning.tuned.values[SHARE] == pytest.approx(0.5, abs=0.07)
    assert not set(tuning.held_out_seeds) & set(tuning.tuning_seeds)

    def mean_ms(**keys):
        runs = (rerun(tuning.scenario, seed=seed, **keys) for seed in tuning.held_out_seeds)
        return statistics.fmean(result.ttft_ms.mean for result in runs)

    assert tuning.gain == pytest.approx(1 - mean_ms() / mean_ms(gateway__routing__share=0.9))
    assert 0 < tuning.gain_interval[0] < tuning.gain < tuning.gain_interval[1]
    assert json.loads(json.dumps(tuning.to_dict()))["scenario"]["gateway"]["routing"][
        "name"
    ].endswith(":Split")


def test_the_slo_bounds_what_is_gained():
    # The first replica should get all it can, but at 37 a second it has no more to give.
    tuning = tune({"ttft_p90_ms": 250}, maximise="replicas.default-0.requests.completed")
    assert 0.5 < tuning.tuned.values[SHARE] < 37 / 50
    assert max(tuning.trials, key=lambda trial: trial.mean).why_not
    assert tuning.baseline.why_not
    # It serves fewer than the given 0.9 did, but that one missed the SLO.
    assert tuning.gain_interval[1] < 0
    assert not tuning.given_is_better


def test_a_short_search_keeps_given_values_that_it_cannot_beat():
    asked = scenario(TRAFFIC, replicas=2, gateway={"routing": {"name": Split, "share": 0.5}})
    tuning = dryserve.tune(
        asked, {SHARE: (0.5, 1.0)}, minimise="ttft_ms.mean", trials=3, processes=1
    )
    assert (tuning.tuned.values, tuning.gain) == ({SHARE: 0.5}, 0)


@pytest.mark.parametrize(
    ("gateway", "key", "span", "first"),
    [
        ({"routing": Split}, SHARE, (0.0, 1.0), 0.9),
        ({"routing": Split}, SHARE, (0.0, 0.8), None),
        ({"routing": Split}, SHARE, (0, 1), None),
        ({"routing": {"name": Split, "share": "0.25"}}, SHARE, (0.0, 1.0), 0.25),
        ({"admission": "slo-aware"}, "gateway.admission.margin", (0.0, 0.5), 0.1),
        ({"scorers": {"queue-scorer": 7}}, "gateway.scorers.queue-scorer", (0, 9), 7),
        ({"scorers": {"queue-scorer": {}}}, "gateway.scorers.queue-scorer.weight", (0, 9), 1),
        ({}, "gateway.scorers.active-request-scorer", (0.0, 9.0), 0.0),
        ({"flow_control": True}, "gateway.flow_control.ceiling", (0.5, 1.0), 1.0),
        ({"routing": odd_defaults}, "gateway.routing.count", (1, 9), 4),
        ({}, "deployment.replicas", (1, 9), 1),
        ({}, "workload.rate", (1.0, 99.0), 50.0),
        ({}, "deployment.engine.max_num_seqs", (1, 9999), None),
        ({"routing": {}}, "gateway.routing.name", (0, 1), None),
    ],
)
def test_the_first_trial_has_the_scenarios_own_value(gateway, key, span, first):
    values = given_values(scenario(TRAFFIC, gateway=gateway), {key: span})
    assert (values.get(key), type(values.get(key))) == (first, type(first))


def test_a_key_that_the_scenario_lacks_leaves_the_others_their_values():
    asked = scenario({"requests": 50}, gateway={"retries": 2})
    ranges = {"workload.rate": (1, 9), "gateway.retries": (0, 5)}
    assert given_values(asked, ranges) == {"gateway.retries": 2}


def test_a_given_value_is_not_rounded():
    asked = scenario(TRAFFIC | {"rate": 12.344})
    goal = {"maximise": "throughput.requests_per_s", "trials": 2, "processes": 1}
    tuning = dryserve.tune(asked, {"workload.rate": (1.0, 12.344)}, **goal)
    assert (tuning.tuned.values, tuning.tuned_is) == ({"workload.rate": 12.344}, "unclear")


@pytest.mark.parametrize(
    ("burst", "tuned_is", "lead"),
    [((1100, 1500), "worse", "Keep the values"), ((10**7, 10**8), "unclear", "No clear gain")],
)
def test_a_baseline_of_zero_is_still_compared(burst, tuned_is, lead):
    # A bucket of one prompt refuses a request that comes within 5 ms of the last.
    bucket = {"name": "token-bucket", "tokens_per_s": 200_000, "burst_tokens": 10**6}
    asked = scenario(TRAFFIC, replicas=3, slo={"ttft_p50_ms": 1000}, gateway={"admission": bucket})
    goal = {"minimise": "requests.rejected", "trials": 1, "processes": 1}
    tuning = dryserve.tune(asked, {"gateway.admission.burst_tokens": burst}, **goal)
    assert (tuning.baseline.mean, tuning.gain, tuning.to_dict()["tuned_is"]) == (0, None, tuned_is)
    assert tuning_headline(tuning).lead.startswith(lead)


def test_a_tuning_that_does_worse_says_to_keep_the_given_values(tmp_path):
    # llm-d's weights seek out a cached prefix, and every one in this range shuns it.
    prefixes = TRAFFIC | {"rate": 5, "prefix": {"tokens": 960, "groups": 40}}
    (tmp_path / "s.json").write_text(json.dumps(scenario(prefixes, replicas=3)))
    flags = ["--vary", "gateway.scorers.prefix-cache-scorer=-9.0..-1.0", "--trials", 1]
    flags += ["--maximise", "kv.prefix_hit_rate", "--export-epp", "epp.yaml"]
    done = command("sweep", "s.json", *flags, "--processes", 1, cwd=tmp_path)
    assert done.stdout.startswith("Keep the values as given")
    assert re.search(r"a loss of \d.*interval \d", " ".join(done.stdout.split()))
    assert "epp.yaml: Its values do worse" in done.stderr


def test_an_slo_that_no_trial_holds_gives_no_tuning():
    tuning = tune({"ttft_p50_ms": 1}, minimise="e2e_ms.p99", trials=3)
    assert (tuning.tuned, tuning.gain, len(tuning.trials)) == (None, None, 3)


def test_a_key_that_changes_nothing_gains_nothing():
    tuning = tune(
        {"e2e_p50_ms": 1e5},
        {"gateway.retries": (0, 5), SHARE: (0.5, 0.5001)},
        minimise="kv.capacity_tokens",
        trials=2,
    )
    assert (tuning.gain, tuning.gain_interval) == (0, (0, 0))
    assert all(type(trial.values["gateway.retries"]) is int for trial in tuning.trials)


def test_tuned_weights_export_as_llm_ds_own_config(tmp_path):
    prefixes = TRAFFIC | {"prefix": {"tokens": 768, "groups": 12}}
    (tmp_path / "s.json").write_text(json.dumps(scenario(prefixes, replicas=3)))
    flags = ["--vary", "gateway.scorers.prefix-cache-scorer=0.0..9.0", "--trials", 4, "--json"]
    done = command(
        "sweep",
        "s.json",
        *flags,
        "--minimize",
        "ttft_ms.p90",
        "--export-epp",
        "epp.yaml",
        cwd=tmp_path,
    )
    tuning = json.loads(done.stdout)
    (weight,) = tuning["tuned"]["values"].values()
    gateway = {"epp_config": str(tmp_path / "epp.yaml"), "admission": "always"}
    result = rerun(tuning["scenario"], gateway=gateway)
    assert result.gateway.scorers["prefix-cache-scorer"] == weight
    assert result.to_dict() == tuning["result"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({}, "Give one metric"),
        ({"minimise": "ttft_ms.p99", "maximise": "ttft_ms.p50"}, "Give one metric"),
        ({"minimise": "ttft.p99"}, "Did you mean ttft_ms.p99"),
        ({"minimise": "rejections.nonsense"}, "is not a number"),
        ({"minimise": "bottleneck"}, "is not a number"),
        ({"minimise": "slo.goodput_per_s", "trials": 1}, "No trial gave a slo.goodput_per_s"),
        ({"minimise": "duration_s", "trials": 0}, "trials is 0"),
        ({"minimise": "duration_s", "ranges": {SHARE: (1, 0)}}, "a low and a higher number"),
        ({"minimise": "duration_s", "ranges": {"seed": (0, 9)}}, "seed cannot be tuned"),
        ({"minimise": "duration_s", "ranges": {"deployment.tp": (1.0, 2.5)}}, "a whole number"),
    ],
)
def test_bad_tunings_are_refused(keys, words):
    with pytest.raises(dryserve.InputError, match=words):
        tune(**keys)
