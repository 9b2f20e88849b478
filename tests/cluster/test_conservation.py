"""Properties of any cluster, and the shortcuts against their slow twins."""

import pytest
from hypothesis import given, settings, strategies as st

from dryserve.cluster.pool import Pool
from dryserve.cluster.wiring import build_cluster
from dryserve.engine.blink.replica import BlinkReplica
from dryserve.engine.blink.ring import EMPTY, SLOTS
from dryserve.engine.loop import advance
from dryserve.engine.replica import Replica
from dryserve.hardware.gpu.constants import constants
from dryserve.scenario.gateway_setup import set_up_gateway
from dryserve.scenario.load import load
from dryserve.simulation import Simulation, run
from dryserve.workload.request import NEVER
from dryserve.workload.streams import open_sources
from dryserve.workload.traffic import Traffic

from cluster.strategies import clusters, cruising_clusters, engines, gateways, one_of, streams
from support import detailed, scenario


def started(checked):
    traffic = Traffic([source.stream for source in open_sources(checked, lambda *_: None)], False)
    made = [Pool(checked, index, constants()) for index in range(len(checked.pools()))]
    return traffic, build_cluster(checked, set_up_gateway(checked.gateway), made, 0, False), made


def fates(requests):
    keys = ("arrival_us", "first_token_us", "end_us", "served_tokens", "cached_tokens", "reason")
    return [[getattr(request, key) for key in (*keys, "preemptions")] for request in requests]


@settings(max_examples=300)
@given(clusters())
def test_each_request_is_in_one_place_at_every_event_and_nothing_is_left(checked):
    traffic, cluster, _ = started(checked)
    gateway, events, now_us = cluster.gateway, 0, 0
    while advance(traffic, cluster, 1):
        events += 1
        assert events < 200_000, "livelock"
        assert cluster.clock.now_us >= now_us
        now_us = cluster.clock.now_us
        queued = sum(len(lane.queued) for lane in gateway.lanes)
        ends = [pod.endpoint for pod in cluster.fleet.held]
        in_replicas = sum(end.in_flight for end in ends if end.role != "prefill")
        assert sum(end.in_flight for end in ends if end.role == "prefill") <= in_replicas
        for rank in (
            r for p in cluster.fleet.held if p.replica for r in p.replica.scheduler.ranks()
        ):
            assert 0 <= rank.pool.free <= rank.pool.usable
            assert len(rank.running) <= rank.max_num_seqs
            adapters = {s.request.adapter for s in rank.running} - {None}
            assert len(adapters) <= (rank.adapters.slots if rank.adapters else 0)
        assert len(traffic.sent) == traffic.answered + queued + in_replicas
        if not checked.gateway.flow_control:
            assert not any(lane.queued and lane.endpoints for lane in gateway.lanes)
        for pool in cluster.fleet.pools.values():
            scaling = pool.keys.autoscaling
            assert len(pool.wanted) <= (scaling.max_replicas if scaling else pool.keys.replicas)
    assert traffic.answered == len(traffic.sent)
    assert not gateway.flights
    for pod in cluster.fleet.pods:
        assert (pod.endpoint.in_flight, pod.endpoint.pending_tokens) == (0, 0)
        if pod.replica:
            scheduler = pod.replica.scheduler
            assert (scheduler.free_blocks(), scheduler.waiting_count) == (
                scheduler.usable_blocks,
                0,
            )
            assert not any(rank.adapters and rank.adapters.requests for rank in scheduler.ranks())
            if isinstance(pod.replica, BlinkReplica) and pod.replica.wake_us == NEVER:
                assert {pod.replica.gpu.state(slot) for slot in range(SLOTS)} == {EMPTY}


@settings(max_examples=300)
@given(clusters())
def test_the_result_adds_up(checked):
    done = run(checked)
    result, counts = done.result, done.result.requests
    served = [request for request in done.requests if request.completed]
    assert counts.arrived == counts.completed + counts.rejected + counts.unfinished
    assert counts.rejected == sum(result.rejections.values())
    assert counts.unfinished == sum(result.failures.values())
    answering = [p for p in result.replicas.values() if result.pools[p.pool].role != "prefill"]
    assert counts.completed == sum(part.requests.completed for part in answering)
    assert counts.arrived == sum(part.requests.arrived for part in result.streams.values())
    assert result.tokens.output == sum(min(r.output_tokens, 256 - r.input_tokens) for r in served)
    for index, (_, stream) in enumerate(checked.streams()):
        own = [request for request in done.requests if request.stream_index == index]
        assert len(own) == stream.requests
        assert all(r.e2e_us <= (stream.timeout_s or 1e9) * 1e6 for r in own if not r.rejected)

    # The gaps of aborted attempts are taken back, so the rest add up to the time spent decoding.
    decoding_ms = sum(r.end_us - r.first_token_us for r in served) / 1000
    gaps = result.tokens.output - len(served)
    if result.speculation is None:
        assert (result.itl_ms.mean or 0) * gaps == pytest.approx(decoding_ms)
    elif gaps:  # A chunk holds up to 8 tokens.
        assert gaps / 8 - 0.01 <= decoding_ms / result.itl_ms.mean <= gaps + 0.01
    for request in served:
        assert 0 <= request.cached_tokens < request.input_tokens
        times = [request.arrival_us, request.scheduled_us, request.first_token_us, request.end_us]
        times[1:1] = [request.load.start_us, request.load.end_us] if request.load else []
        times[1:1] = [request.prefill.end_us] if request.prefill else []
        assert times == sorted(times)
    if tiers := result.kv.tier_hit_rates:
        assert min(tiers.values()) >= 0
        assert sum(tiers.values()) == pytest.approx(result.kv.prefix_hit_rate)
    held_s = sum(replica.end_s - replica.start_s for replica in result.replicas.values())
    assert sum(pool.replica_seconds for pool in result.pools.values()) == pytest.approx(held_s)
    if held_s:
        assert 0 <= result.utilisation.capacity <= result.utilisation.busy <= 1
        assert 0 <= result.cost.idle_share <= 1
    for host in (pool.host for pool in result.pools.values()):
        assert all(0 <= share <= 1 for share in (host.gpu_wait_share, *host.threads.values()))
    assert result.gateway.spilled <= counts.arrived - result.rejections.get("no-replica", 0)


@settings(max_examples=100)
@given(st.lists(streams, min_size=1, max_size=3), engines, gateways)
def test_one_replica_behind_the_gateway_equals_the_lone_replica(workload, engine, gateway):
    workload = [stream | {"timeout_s": None} for stream in workload]
    keys = {key: gateway[key] for key in ("routing", "prefix_index")}
    checked = load(scenario(workload, gateway=keys, **engine))
    traffic, _, (pool,) = started(checked)
    lone = Replica(pool.server.settings, pool.timer, pool.server.gpu.family, False, pool.host)
    while advance(traffic, lone, 1000):
        pass
    assert fates(run(checked).requests) == fates(traffic.sent)


@settings(max_examples=150)
@given(clusters(may_split=False), st.data())
def test_replicas_that_lag_give_what_stepping_them_in_turn_does(checked, data):
    overrides = {
        "gateway.routing": data.draw(one_of("llm-d", "round-robin")),
        "gateway.admission": data.draw(one_of("always", "saturation")),
        "gateway.prefix_index": None,
        "gateway.saturation": None,
    }
    for key in ("autoscaling", "spot", "overflow"):
        overrides |= {f"{place}.{key}": None for place, _ in checked.pools()}
    for place, pool in checked.pools():  # Threads that compete cannot lag.
        if pool.host.cores:
            overrides[f"{place}.host"] = None
        overrides[f"{place}.host.dpu"] = None
    for place, stream in checked.streams():
        open_loop = {"concurrency": None, "session": None, "rate": stream.rate or 20}
        overrides |= {f"{place}.{key}": value for key, value in open_loop.items()}
    checked = load(checked, overrides.items())
    outcomes = []
    for lags in (True, False):
        traffic, cluster, _ = started(checked)
        assert cluster.lags
        cluster.lags = lags
        while advance(traffic, cluster, 1000):
            pass
        outcomes.append((fates(traffic.sent), cluster.sampler.columns()))
    assert outcomes[0] == outcomes[1]


def cruising_and_not(checked):
    """All that a run gives, each way, and the most sequences that cruised at once."""
    outcomes, most = [], 0
    for cruises in (True, False):
        simulation = Simulation(checked, lambda: open_sources(checked, lambda *_: None), True, True)
        fleet = simulation.cluster.fleet
        schedulers = [pod.replica.scheduler for pod in fleet.pods if pod.replica]
        for scheduler in schedulers if not cruises else ():
            scheduler.cruise = None
        while simulation.advance(5):
            most = max(most, *(s.cruise.members for s in schedulers if s.cruise), 0)
        done = simulation.finish()
        steps = [(s.start_us, s.end_us, s.shape.decode_context, s.kv_usage) for s in done.steps]
        outcomes.append((fates(done.requests), steps, done.result.to_dict()))
    return outcomes, most


@settings(max_examples=250)
@given(cruising_clusters())
def test_sequences_that_cruise_give_what_stepping_each_of_them_does(checked):
    (cruised, stepped), _ = cruising_and_not(checked)
    assert cruised == stepped


@pytest.mark.parametrize("policy", ["fcfs", "priority"])
@pytest.mark.parametrize("overlaps", [True, False])
def test_a_large_batch_cruises_through_preemptions(policy, overlaps):
    stream = {"rate": 100, "requests": 200, "output_tokens": {"min": 1, "max": 400}}
    workload = [stream | {"input_tokens": 50 + n, "priority": n} for n in range(3)]
    keys = {"num_gpu_blocks_override": 900, "scheduling_policy": policy, "max_model_len": 512}
    checked = load(scenario(workload, async_scheduling=overlaps, **keys))
    (cruised, stepped), most = cruising_and_not(checked)
    assert cruised == stepped
    assert most > 50
    assert stepped[2]["kv"]["preemptions"] > 50


def test_remembered_scores_route_as_fresh_ones_do():
    def kv_usage(request, candidates):
        return [1 - endpoint.kv_usage for endpoint in candidates]

    workload = {"rate": 150, "requests": 1500, "output_tokens": {"min": 1, "max": 200}}
    built_in, fresh = (
        [r.replica for r in detailed(workload, replicas=8, gateway={"scorers": {s: 1}}).requests]
        for s in ("kv-cache-utilization-scorer", kv_usage)
    )
    assert built_in == fresh


def test_an_answer_that_a_later_prompt_quotes_is_cached_as_it_grows(tmp_path):
    rows = ["arrival_s,isl,osl,prefix_segments", "0,64,400,1:64 2:400", "1,500,10,1:64 2:400"]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    (cruised, stepped), _ = cruising_and_not(load(scenario({"trace": str(tmp_path / "t.csv")})))
    assert cruised == stepped
    assert stepped[2]["kv"]["prefix_hit_rate"] > (64 + 96) / 564  # A second is over 100 steps.


@pytest.mark.parametrize("name", ["sglang", "trtllm"])
def test_other_engines_rules_hold_with_the_shortcut_allowed(name):
    workload = {"rate": 200, "requests": 200, "input_tokens": 40, "output_tokens": 200}
    blocks = 3200 // (32 if name == "trtllm" else 1)
    keys = {"name": name, "num_gpu_blocks_override": blocks, "max_model_len": 256}
    (cruised, stepped), _ = cruising_and_not(load(scenario(workload, **keys)))
    assert cruised == stepped
