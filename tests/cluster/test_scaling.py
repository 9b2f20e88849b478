"""Pools, autoscaling, cold starts, cost and lost replicas."""

import pytest

import dryserve
from dryserve.cluster.autoscaler import replicas_for

from cluster.parts import at
from support import detailed, refusal, scenario, simulate

WEIGHTS_GB = 16.06  # 8.03 billion parameters of two bytes.
COLD = {"provision_s": 10, "weights_gb_per_s": 2}
COLD_S = 10 + WEIGHTS_GB / 2
FLOOD = {"rate": 400, "duration_s": 70, "output_tokens": 2}


@pytest.mark.parametrize(
    ("total", "ready", "current", "expected"),
    [
        (30, 2, 2, 6),  # With a target of 5 each.
        (11, 2, 2, 2),  # Within 10%.
        (11.1, 2, 2, 3),
        (45, 10, 10, 10),
        (41, 10, 10, 9),
        (0, 4, 4, 0),
        (30, 2, 8, 8),  # Six are on their way, which is enough.
        (60, 2, 8, 12),
        (5, 4, 6, 3),  # The two that are starting count as on target.
    ],
)
def test_hpas_advice(total, ready, current, expected):
    assert replicas_for(total, 5, ready, current) == expected


def starts(workload, **scaling):
    result = simulate(workload, autoscaling={"queue_length": 1, **scaling}, cold_start=COLD)
    return [replica.start_s for replica in result.replicas.values()], result


def test_a_pool_gains_four_or_doubles_in_15_s_up_to_its_maximum():
    times, result = starts(FLOOD, max_replicas=23)
    assert times == [0] + [15] * 4 + [30] * 5 + [45] * 10 + [60] * 3
    assert result.replicas["default-1"].ready_s == pytest.approx(15 + COLD_S, abs=0.01)
    assert starts(FLOOD, max_replicas=8, period_s=5)[0] == [0] + [5] * 4 + [20] * 3


def test_the_scale_up_window_waits_for_the_load_to_last():
    assert starts(FLOOD, max_replicas=2, scale_up_window_s=40)[0] == [0, 45]


@pytest.mark.parametrize(("window_s", "end_s"), [(None, 300), (40, 45)])
def test_a_pool_shrinks_after_its_window_and_cost_follows(window_s, end_s):
    scaling = {"max_replicas": 3, "kv_usage": 0.5, "scale_down_window_s": window_s}
    workload = [at(0, "a", output_tokens=2), at(599, "b", output_tokens=2)]
    result = simulate(workload, replicas=3, autoscaling=scaling, usd_per_hour=3.6)
    held_s = result.duration_s + 2 * end_s
    assert [replica.end_s for replica in result.replicas.values()][1:] == [end_s] * 2
    assert result.pools["default"].replica_seconds == pytest.approx(held_s)
    assert result.cost.usd_per_hour == pytest.approx(3.6 * held_s / result.duration_s)
    assert result.cost.usd_per_million_output_tokens == pytest.approx(held_s / 1000 / 4 * 1e6)
    idle_watts = simulate(workload).energy.mean_watts
    assert result.energy.mean_watts == pytest.approx(idle_watts * held_s / 599, rel=0.01)
    series = result.series
    assert (series.replicas[0], series.replicas[-1]) == (3, 1)
    assert sum(series.replicas) * series.interval_s == pytest.approx(
        held_s, abs=2 * series.interval_s
    )


def test_a_draining_replica_answers_what_it_has_and_takes_nothing_new():
    scaling = {"max_replicas": 2, "kv_usage": 0.9, "scale_down_window_s": 0}
    workload = [at(0, "long", 2, output_tokens=4000), at(16, "later", 6)]
    run = detailed(workload, replicas=2, autoscaling=scaling, gateway={"routing": "round-robin"})
    assert run.result.requests.completed == 8
    assert [request.replica for request in run.requests] == [0, 1] + [0] * 6
    assert run.result.replicas["default-1"].end_s == run.requests[1].end_us / 1e6 > 20


def test_from_zero_a_request_waits_for_a_cold_start_that_is_paid_for():
    scaling = {"min_replicas": 0, "max_replicas": 2, "queue_length": 5, "scale_down_window_s": 60}
    run = detailed([at(0, "a"), at(1000, "b")], autoscaling=scaling, cold_start=COLD)
    warm, cold = run.requests
    assert (cold.ttft_us - warm.ttft_us) / 1e6 == pytest.approx(COLD_S, abs=0.01)
    # The advice at 15 s still saw a request, and is forgotten 60 s later.
    held_s = run.result.pools["default"].replica_seconds
    assert held_s == pytest.approx(75 + cold.e2e_us / 1e6)
    assert min(run.result.series.replicas) == 0


def test_light_traffic_keeps_one_replica():
    scaling = {"min_replicas": 0, "max_replicas": 2, "queue_length": 5, "scale_down_window_s": 0}
    workload = {"rate": 0.1, "burstiness": float("inf"), "requests": 50, "output_tokens": 2}
    assert list(simulate(workload, autoscaling=scaling).replicas) == ["default-0"]


def lost(retries, replicas=2, **loss):
    return detailed(
        [at(0, "a", 4, output_tokens=1000), at(3, "b", 2)],
        replicas=replicas,
        losses=[{"at_s": 2, **loss}],
        cold_start=COLD,
        gateway={"routing": "round-robin", "retries": retries},
    )


def test_a_lost_replicas_requests_fail_and_it_costs_no_more():
    run = lost(0, replica=1, replaced=False)
    assert [request.reason for request in run.requests[:4]] == ["", "replica-lost"] * 2
    assert run.result.failures == {"replica-lost": 2}
    assert run.result.requests.unfinished == 2
    assert run.result.pools["default"].replica_seconds == pytest.approx(run.result.duration_s + 2)


def test_or_they_start_again_elsewhere():
    run = lost(1)
    assert (run.result.requests.completed, run.result.gateway.retries) == (6, 2)
    assert [r.first_token_us > 2_000_000 for r in run.requests[:4]] == [True, False] * 2
    assert run.result.tokens.output == 4 * 1000 + 2 * 128


def test_with_no_replica_left_requests_wait_for_its_replacement_or_are_rejected():
    assert lost(1, 1).result.ttft_ms.p50 > (2 + COLD_S) * 1000
    assert lost(1, 1, replaced=False).result.rejections == {"no-replica": 6}


def test_losing_a_replica_that_is_not_there_warns():
    for loss in ({"replica": 7}, {"at_s": 999}):
        assert any("losses.0 does not happen" in w for w in lost(0, **loss).result.warnings)


POOLS = [
    {"name": "fast", "device": "H100-SXM", "replicas": 2, "usd_per_hour": 3},
    {"name": "slow", "device": "L40S", "usd_per_hour": 1},
]


def test_a_bound_stream_gets_what_its_pool_alone_would_give():
    steady = {"rate": 2, "burstiness": float("inf"), "requests": 50}
    streams = [steady | {"name": "a", "pool": "slow"}, steady | {"name": "b", "pool": "fast"}]
    result = dryserve.simulate(scenario(streams) | {"deployment": POOLS})
    assert result.streams["a"].e2e_ms == simulate(steady, device="L40S").e2e_ms
    assert result.replicas["slow-0"].requests.completed == 50
    assert result.cost.usd_per_hour == 2 * 3 + 1


def test_an_unbound_stream_uses_every_pool_and_one_overloaded_pool_counts():
    keys = scenario({"rate": 45, "requests": 900}, gateway={"routing": "round-robin"})
    result = dryserve.simulate(keys | {"deployment": POOLS})
    assert [replica.requests.arrived for replica in result.replicas.values()] == [300] * 3
    assert result.overloaded


@pytest.mark.parametrize(("rate", "starts"), [(2, False), (80, True)])
def test_a_pool_at_zero_starts_when_those_that_it_could_help_are_over_its_target(rate, starts):
    scaling = {"min_replicas": 0, "max_replicas": 3, "queue_length": 5}
    pools = [{"device": "H100-SXM"}, {"device": "H100-SXM", "replicas": 0, "autoscaling": scaling}]
    result = dryserve.simulate(scenario({"rate": rate, "duration_s": 200}) | {"deployment": pools})
    assert bool(result.pools["pool-1"].peak_replicas) == starts


@pytest.mark.parametrize(("engine", "warns"), [("vllm", True), ("sglang", False)])
def test_a_pool_named_after_another_engine_warns(engine, warns):
    pool = {"device": "H100-SXM", "name": "sglang", "engine": {"name": engine}}
    warnings = dryserve.simulate(scenario() | {"deployment": pool}).warnings
    assert any("set deployment.engine.name" in warning for warning in warnings) == warns


def test_load_is_weighed_against_all_replicas():
    workload = {"rate": 80, "duration_s": 60}
    assert simulate(workload, replicas=2).overloaded
    assert not simulate(workload, replicas=8).overloaded


def test_imbalance_is_the_busiest_replica_over_its_fair_share():
    def first(request, candidates):
        return candidates[0]

    workload = {"rate": 5, "requests": 40}
    assert simulate(workload, replicas=4, gateway={"routing": first}).gateway.imbalance == 4
    assert simulate(workload, replicas=4, gateway={"routing": "round-robin"}).gateway.imbalance == 1


def test_the_series_obey_littles_law():
    result = simulate({"rate": 60, "duration_s": 100}, replicas=2, gateway={"flow_control": True})
    series = result.series
    request_s = sum(series.queued + series.waiting + series.running) * series.interval_s
    assert not result.requests.rejected
    assert request_s == pytest.approx(result.e2e_ms.mean / 1000 * result.requests.arrived, rel=0.02)
    assert 60 <= len(series.running) <= 120


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"replicas": 0}, "deployment.replicas is 0"),
        ({"autoscaling": {"max_replicas": 2}}, "has no target"),
        ({"autoscaling": {"kv_usage": 0.5}}, "deployment.autoscaling.max_replicas is missing"),
        ({"replicas": 3, "autoscaling": {"max_replicas": 2, "kv_usage": 0.5}}, "must be between"),
        ({"workload": {"rate": 1, "pool": "fast"}}, "no pool is called fast"),
    ],
)
def test_refusals(keys, message):
    assert message in refusal(**keys)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"name": "fast", "device": "L40S"}, "deployment.1.name: two pools"),
        ({"device": "H1000"}, "deployment.1"),
        ({"device": "L40S", "tp": 3}, "deployment.1.tp"),
    ],
)
def test_a_refusal_names_the_pool(second, message):
    with pytest.raises(dryserve.InputError, match=message):
        dryserve.simulate(scenario() | {"deployment": [POOLS[0], second]})
