"""Sessions, cycles, spikes, presets, time-outs and the SLOs of tenants."""

import csv
import io
import math
import statistics
from itertools import pairwise

import pytest

from dryserve.report.requests_csv import write_requests_csv

from cluster.parts import at
from support import detailed, drawn, refusal, shared, simulate

EVEN = {"burstiness": float("inf")}
TALK = {"input_tokens": 100, "output_tokens": 50, "prefix": {"tokens": 32}}


def test_a_turn_quotes_the_last_answer_and_follows_it_by_the_think_time():
    stream = TALK | {"concurrency": 1, "requests": 4, "session": {"turns": 3, "think_s": 2}}
    sent = detailed(stream, block_size=16).requests
    assert [request.input_tokens for request in sent] == [100, 218, 336, 100]
    assert [b.arrival_us - a.end_us for a, b in pairwise(sent)] == [2e6, 2e6, 0]
    # All but the answer's last token was computed: 149 and 267, in whole blocks of 16.
    assert [request.cached_tokens for request in sent] == [0, 144, 256, 32]
    assert [request.session for request in sent] == ["default-0"] * 3 + ["default-1"]


def test_rate_counts_sessions_and_no_turn_follows_the_window():
    session = {"turns": 3, "think_s": 100, "added_tokens": 7}
    sent = detailed(TALK | EVEN | {"rate": 0.1, "duration_s": 250, "session": session}).requests
    lengths = [request.input_tokens for request in sent]
    assert [lengths.count(tokens) for tokens in (100, 157, 214)] == [25, 15, 5]


def test_a_session_ends_when_it_outgrows_the_context():
    stream = TALK | {"concurrency": 1, "requests": 4, "session": {"turns": 9}}
    sent = detailed(stream, max_model_len=300).requests
    assert [request.reason for request in sent] == ["", "", "too-long", ""]
    assert sent[3].input_tokens == 100


def test_every_deployment_gets_the_same_sessions():
    session = {"turns": {"min": 1, "max": 5}, "think_s": {"mean": 1, "sd": 1}}
    stages = [{"rate": 2, "duration_s": 20}, {"rate": 0, "duration_s": 1000}]
    stream = {"preset": "chat", "stages": stages, "session": session}
    fast, slow = (
        sorted((r.session, r.input_tokens, r.output_tokens) for r in detailed(stream, **k).requests)
        for k in ({"replicas": 3}, {"device": "L40S"})
    )
    assert fast == slow


def test_turns_count_as_they_are_sent_and_cutting_most_sessions_off_warns():
    run = detailed(EVEN | {"rate": 1, "requests": 100, "session": {"turns": 2, "think_s": 1000}})
    assert [request.arrival_us for request in run.requests] == [s * 10**6 for s in range(100)]
    assert any("sessions under way" in warning for warning in run.result.warnings)


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ({"cycle": {"swing": 0.9}}, "60 s of a cycle of 86,400 s"),
        ({"spikes": [{"start_s": 60, "duration_s": 1, "factor": 2}]}, "workload.spikes.0 would"),
    ],
)
def test_a_shape_that_the_run_is_too_short_for_warns(keys, warning):
    assert warning in drawn({"rate": 5, "duration_s": 60, **keys})[1][0]


def test_a_clusters_export_replays_exactly_with_its_sessions(tmp_path):
    scorers = {"session-affinity-scorer": 2, "active-request-scorer": 1}
    keys = {"replicas": 3, "gateway": {"scorers": scorers}}
    run = detailed(TALK | {"rate": 9, "requests": 300, "session": {"turns": 4}}, **keys)
    text = io.StringIO()
    write_requests_csv(run.requests, text, list(run.result.replicas))
    (tmp_path / "t.csv").write_text(text.getvalue())
    assert simulate({"trace": tmp_path / "t.csv"}, **keys) == run.result
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    assert len({(row["session_id"], row["replica"]) for row in rows}) == len(
        {row["session_id"] for row in rows}
    )


def counts(workload, edges_s):
    times_s = [request.arrival_us / 1e6 for request in drawn(EVEN | workload)[0]]
    spans = pairwise(edges_s)
    return [sum(start <= time_s < end for time_s in times_s) for start, end in spans]


def test_a_cycle_is_a_cosine_about_the_rate():
    workload = {"rate": 10, "duration_s": 800, "cycle": {"swing": 0.5, "period_s": 400}}
    extra = 10 * 0.5 * 400 / (2 * math.pi)  # Over a quarter of a period.
    quarters = [1000 - extra, 1000 + extra, 1000 + extra, 1000 - extra] * 2
    assert counts(workload, range(0, 801, 100)) == pytest.approx(quarters, abs=2)


def test_spikes_multiply():
    spikes = [
        {"start_s": 10, "duration_s": 20, "factor": 3},
        {"start_s": 20, "duration_s": 99, "factor": 0.5},
    ]
    found = counts({"rate": 10, "duration_s": 40, "spikes": spikes}, range(0, 51, 10))
    assert found == pytest.approx([100, 300, 150, 50, 0], abs=1)


@pytest.mark.parametrize(
    ("preset", "file"),
    [
        ("chat", "azure_2023_conv.csv"),
        ("code", "azure_2023_code.csv"),
        ("summarising", "vidur_arxiv_lengths_first2000.csv"),
    ],
)
def test_a_preset_has_its_traces_means(preset, file):
    trace = {"trace": str(shared(f"formats/traces/{file}"))} | (
        {"rate": 1} if "arxiv" in file else {}
    )
    real, made_up = drawn(trace)[0], drawn({"preset": preset, "rate": 1, "requests": 30_000})[0]
    for key in ("input_tokens", "output_tokens"):
        means = [statistics.fmean(getattr(r, key) for r in sent) for sent in (real, made_up)]
        assert means[1] == pytest.approx(means[0], rel=0.05)


def test_a_streams_own_lengths_replace_its_presets():
    sent = drawn({"preset": "reasoning", "rate": 1, "input_tokens": 7})[0]
    assert {request.input_tokens for request in sent} == {7}
    assert statistics.fmean(r.output_tokens for r in sent) == pytest.approx(4000, rel=0.1)


def test_a_time_out_aborts_the_request_and_frees_its_slot():
    workload = [at(0, "leaves", output_tokens=5000, timeout_s=2), at(1, "waits")]
    run = detailed(workload, max_num_seqs=1, slo={"e2e_mean_ms": 10**6})
    leaves, waits = run.requests
    assert (leaves.reason, leaves.end_us) == ("timeout", 2_000_000)
    assert 2_000_000 < waits.first_token_us < 2_100_000
    assert run.result.to_dict()["failures"] == {"timeout": 1}
    assert run.result.itl_ms == run.result.streams["waits"].itl_ms
    assert run.result.slo.met is False


def test_time_outs_do_not_hide_an_overload():
    result = simulate({"rate": 100, "duration_s": 100, "timeout_s": 3})
    assert result.overloaded
    assert any("did not finish (timeout)" in warning for warning in result.warnings)


def test_nor_do_expiries_at_the_gateway():
    gateway = {"flow_control": {"ttl_s": 2}, "saturation": "concurrency-detector"}
    assert simulate({"rate": 100, "duration_s": 100}, gateway=gateway).overloaded


def test_answers_that_outlast_their_clients_are_no_overload():
    workload = {"rate": 2, "duration_s": 100, "output_tokens": 8000, "timeout_s": 1}
    assert not simulate(workload).overloaded


@pytest.mark.parametrize(
    ("own", "met", "goodput"), [({"ttft_p99_ms": 1}, False, 1), ({}, None, 1), (None, True, 2)]
)
def test_a_streams_slo_replaces_the_scenarios(own, met, goodput):
    result = simulate([at(0, "a"), at(5, "b", slo=own)], slo={"ttft_p99_ms": 500})
    assert (result.streams["a"].slo.met, result.streams["b"].slo.met) == (True, met)
    assert result.slo.met is (met is not False)
    assert result.slo.goodput_per_s * result.duration_s == pytest.approx(goodput)


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        ({"concurrency": 1, "cycle": {"swing": 1}}, "workload.cycle varies a rate"),
        ({"rate": 0.01, "cycle": {"swing": 1, "period_s": 5}}, "shorter than the gap"),
        ({"trace": "t.csv", "session": {"turns": 2}}, "workload.session conflict"),
        ({"rate": 1, "session": {"turns": 2, "think_s": {"min": 3}}}, "session.think_s takes"),
        ({"rate": 1, "preset": "sql"}, "chat or code or rag"),
        (
            {"rate": 1, "duration_s": 5, "spikes": [{"start_s": 0, "duration_s": 9, "factor": 0}]},
            "nothing would be sent",
        ),
    ],
)
def test_refusals(workload, message):
    assert message in refusal(workload)
