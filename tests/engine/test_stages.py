"""Pipeline parallelism, on the clock."""

import json
from itertools import pairwise

import pytest

from dryserve.engine.stages import Stages

from support import LLAMA_70B, command, scenario, simulate

PROMPTS = {"concurrency": 40, "requests": 200, "input_tokens": 4000, "output_tokens": 1}


def test_batches_follow_each_other_through_the_stages():
    stages = Stages(4)
    assert stages.run(0, 450, 50e-6 + 1e-9) == 450  # 100 in each, and the head in the last.
    assert stages.free_us == 100
    assert stages.run(100, 40, 0.0) == 460  # A short one queues behind it.
    assert stages.run(1000, 400, 0.0) == 1400


def test_a_lone_request_gains_nothing_from_stages():
    one, four = (simulate(model=LLAMA_70B, tp=2, pp=pp, async_scheduling=False) for pp in (1, 4))
    assert four.tpot_ms.mean - one.tpot_ms.mean == pytest.approx(3 * 0.1, abs=0.01)  # Hand-overs.
    assert four.cost.usd_per_hour == pytest.approx(4 * one.cost.usd_per_hour)


def test_a_full_pipeline_prefills_as_many_times_faster_as_it_has_stages():
    many = PROMPTS | {"requests": 2000}  # So that filling and draining count for little.
    one, four = (simulate(many, pp=pp).throughput.requests_per_s for pp in (1, 4))
    assert 3.8 < four / one < 4


def test_over_pcie_stages_prefill_faster_than_tensor_parallelism():
    by_tp, by_pp = (simulate(PROMPTS, device="L40S", **split) for split in ({"tp": 4}, {"pp": 4}))
    assert by_pp.throughput.requests_per_s > 2 * by_tp.throughput.requests_per_s
    assert by_tp.bottleneck == "interconnect"


def test_overlapping_steps_get_tracks_of_their_own_in_the_timeline(tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(scenario({"rate": 20, "requests": 60}, pp=3)))
    command("simulate", tmp_path / "s.json", "--timeline", tmp_path / "t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert any(a["ts"] + a["dur"] > b["ts"] for a, b in pairwise(slices))
    for track in (1, 2, 3):
        own = [event for event in slices if event["tid"] == track]
        assert own
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(own))


def test_async_scheduling_does_not_slow_a_pipeline():
    on, off = (simulate(pp=2, async_scheduling=flag).tpot_ms.mean for flag in (True, False))
    assert on <= off
