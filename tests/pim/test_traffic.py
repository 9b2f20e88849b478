"""CENT under load: slots, room in the cache, energy, and the verdict."""

import random
from statistics import fmean

import pytest

import dryserve
from dryserve.cluster.pool import Pool
from dryserve.hardware.gpu.constants import constants
from dryserve.planning.brief import brief_of
from dryserve.planning.space import space_of
from dryserve.results.work_floor import WorkFloor
from dryserve.scenario.load import load
from dryserve.simulation import run

from pim.parts import at_once, cent, served, simulated, system

EIGHT = {"devices": 8}
FOUR_SLOTS = {"tp": 2, "pim": EIGHT}
SHORT = {"input_tokens": 40, "output_tokens": 25}
# Up to 128 tokens of context, the authors' simulator gives a token 1.53 ms in those four slots.
SHORT_RATE = 4 / (64 * simulated()["7b", "device_group", 8, 2][128]["token_ms"] / 1000)


def test_a_prompt_goes_token_by_token_and_the_host_adds_nothing():
    token_s = system(pim=EIGHT).token_s
    result = served(workload=at_once(1, 300, 50), pim=EIGHT)
    for found_ms, rounds in ((result.ttft_ms.mean, 300), (result.e2e_ms.mean, 349)):
        exact_ms = 1000 * sum(token_s.at(n + 1) for n in range(rounds))
        assert exact_ms <= found_ms <= exact_ms + (rounds + 1) / 1000  # It ticks in microseconds.


@pytest.mark.parametrize(
    ("queries", "keys", "turns"),
    [(32, {}, 1), (33, {}, 2), (32, {"max_num_seqs": 8}, 4), (64, {"replicas": 2}, 1)],
)
def test_a_query_holds_a_slot(queries, keys, turns):
    alone = served(workload=at_once(1, 20, 20), pim=EIGHT)
    gateway = {"routing": "round-robin"}
    result = served(workload=at_once(queries, 20, 20), pim=EIGHT, gateway=gateway, **keys)
    assert result.duration_s == pytest.approx(turns * alone.duration_s, abs=1e-5)
    assert result.bottleneck == ("batch-limit" if turns > 1 else "memory-bandwidth")


def test_a_full_cache_makes_queries_wait_and_preempts_none():
    """One device leaves 8,064 tokens a block: eight queries of 1,000, or 32 with the quirks."""
    alone = served(workload=at_once(1, 100, 900), pim={"devices": 1})
    result = served(workload=at_once(32, 100, 900), pim={"devices": 1})
    assert (result.kv.preemptions, result.bottleneck) == (0, "kv-capacity")
    assert result.duration_s == pytest.approx(4 * alone.duration_s)
    quirky = served(workload=at_once(32, 100, 900), pim={"devices": 1, "quirks": True})
    assert quirky.duration_s == pytest.approx(alone.duration_s)


def test_a_request_that_fills_the_cache_runs():
    result = served(workload=at_once(1, 8000, 64), pim={"devices": 1}, max_model_len=2**20)
    assert result.tokens.output == 64


def test_idle_devices_draw_standby_power():
    sparse = {"rate": 0.001, "requests": 3, "input_tokens": 2, "output_tokens": 2}
    watts = served("70b", sparse, pim={"devices": 32}).energy.mean_watts
    assert watts == pytest.approx(32 * (32 * 0.18315 + 0.0246), rel=0.002)


def test_physical_power_adds_the_other_channels_standby():
    quirky, physical = (
        served(workload=at_once(32, 100, 28), pim=EIGHT | {"quirks": quirks}).energy.mean_watts
        for quirks in (True, False)
    )
    # Rows are open for 91% of a token. The embeddings and the RISC-V cores add a few percent.
    standby = 8 * (31 * 0.26375 * 0.91 + 32 * 0.18315 * 0.09)
    assert quirky + standby < physical < (quirky + standby) * 1.06


def test_slowdown_stretches_every_round():
    usual, slow = (served(workload=at_once(1, 9, 9), slowdown=n).duration_s for n in (1, 2))
    assert slow == pytest.approx(2 * usual, rel=0.001)


def test_mixed_contexts_are_priced_near_the_mean_of_their_tokens():
    draw = random.Random(0)
    for size, mapping, devices, tp in simulated():
        ours = system(size, tp=tp, pim={"devices": devices, "mapping": mapping})
        for _ in range(200):
            contexts = [draw.randint(1, 4096) for _ in range(ours.placement.stages)]
            exact_s = fmean(map(ours.token_s.at, contexts))
            assert ours.token_s.at(round(fmean(contexts))) == pytest.approx(exact_s, rel=0.04)
            assert ours.token_s.least_mean(fmean(contexts)) <= exact_s * (1 + 1e-12)


@pytest.mark.parametrize(
    "keys", [FOUR_SLOTS, {"tp": 8, "pim": EIGHT}, {"pim": {"devices": 1}}], ids=str
)
def test_the_floor_is_just_below_a_saturated_run(keys):
    lengths = {"input_tokens": {"min": 10, "max": 500}, "output_tokens": {"min": 10, "max": 500}}
    done = run(load(cent(workload={"concurrency": 200, "requests": 200} | lengths, **keys)))
    pool = done.pools[0]
    least_s = WorkFloor(pool.server.settings, pool.timer, pool.host).least_time_s(done.requests)
    assert 0.88 < least_s / done.result.duration_s <= 1


@pytest.mark.parametrize(("load", "verdict"), [(0.5, None), (0.9, "Near sat"), (1.2, "Overloaded")])
def test_the_verdict_follows_the_slots(load, verdict):
    evenly = {"rate": load * SHORT_RATE, "requests": 200, "burstiness": float("inf")}
    result = served(workload=evenly | SHORT, **FOUR_SLOTS)
    said = [v for v in ("Near sat", "Overloaded") for w in result.warnings if w.startswith(v)]
    assert said == [verdict] * bool(verdict)


def test_prompts_that_are_under_way_are_no_backlog():
    """At half of the load, 40 of 80 slots are in a prompt, for a third of the run."""
    evenly = {"rate": 40 / (100 * 0.055), "requests": 120, "burstiness": float("inf")}
    result = served("70b", evenly | {"input_tokens": 100, "output_tokens": 1})
    assert not result.overloaded
    assert not any("falls behind" in warning for warning in result.warnings)


def test_prefill_rate_is_a_token_for_each_slot_in_a_round():
    pool = Pool(load(cent(**FOUR_SLOTS)), 0, constants())
    assert pool.prefill_tokens_per_s() == pytest.approx(64 * SHORT_RATE, rel=0.03)


def test_capacity_is_the_slots_over_a_querys_time():
    evenly = {"burstiness": float("inf"), "input_tokens": 3, "output_tokens": 2}
    found = dryserve.capacity(
        cent(workload=evenly, slo={"ttft_mean_ms": 10}, **FOUR_SLOTS), processes=1
    )
    assert found.rate == pytest.approx(SHORT_RATE * 64 / 4, rel=0.05)


def test_a_plan_passes_over_a_system_that_would_cut_answers_short():
    """In one group of eight devices, the 70B model's weights leave room for 364 tokens."""
    workload = {"rate": 0.05, "input_tokens": 340, "output_tokens": 40}
    space = space_of(brief_of(cent("70b", workload) | {"search": {"tp": [8]}}), "CENT")
    assert min(option.hardware["deployment.pim.devices"] for option in space.options) == 16
    assert "holds 364 tokens" in space.refusals[0][1]
