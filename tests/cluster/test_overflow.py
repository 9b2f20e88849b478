"""One pool overflows into another."""

import pytest

import dryserve
from dryserve.scenario.load import load
from dryserve.simulation import run

from cluster.parts import at
from support import scenario

COLD = {"provision_s": 10, "weights_gb_per_s": 1e6}
FROM_ZERO = {
    "replicas": 0,
    "autoscaling": {"min_replicas": 0, "max_replicas": 2, "queue_length": 50},
    "cold_start": COLD,
}


def pool(name, into=None, in_flight=2, **keys):
    overflow = into and {"pool": into, "in_flight": in_flight}
    return {"name": name, "device": "H100-SXM", "overflow": overflow, **keys}


def served(workload, *pools, **keys):
    """The replica of each request, and the result."""
    done = run(load(scenario(workload, **keys) | {"deployment": list(pools)}))
    names = list(done.result.replicas)
    return [names[r.replica] if r.completed else r.reason for r in done.requests], done.result


def pools_of(names):
    return "".join(name[0] for name in names)


@pytest.mark.parametrize("routing", ["llm-d", "round-robin", "random", "least-loaded"])
@pytest.mark.parametrize("flow_control", [None, True])
@pytest.mark.parametrize("pinned", [None, "a"])
def test_requests_spill_only_beyond_the_limit(routing, flow_control, pinned):
    workload = [at(0, "burst", 7, pool=pinned), at(5, "later", 3, pool=pinned)]
    gateway = {"routing": routing, "flow_control": flow_control}
    names, result = served(workload, pool("b"), pool("a", "b", replicas=2), gateway=gateway)
    assert sorted(names[:4]) == ["a-0", "a-0", "a-1", "a-1"]
    assert pools_of(names[4:]) == "bbbaaa"
    assert (result.gateway.spilled, result.pools["b"].spilled) == (3, 3)


def test_round_robin_keeps_its_turn_in_each_pool():
    # The first pool has room for every other request.
    workload = {"rate": 2, "burstiness": float("inf"), "requests": 8, "output_tokens": 120}
    pools = pool("a", "b", 1), pool("b", replicas=2)
    names, _ = served(workload, *pools, gateway={"routing": "round-robin"})
    assert names == ["a-0", "b-0", "a-0", "b-1"] * 2


def test_a_chain_fills_in_turn_and_a_stream_sent_to_its_end_has_not_spilled():
    workload = [at(0, "any", 6), at(1, "own", pool="c")]
    names, result = served(workload, pool("c"), pool("b", "c", 1), pool("a", "b"))
    assert pools_of(names) == "aabcccc"
    assert [one.spilled for one in result.pools.values()] == [3, 1, 0]


def test_two_pools_with_one_reserve_both_fill_first():
    names, _ = served(at(0, count=5), pool("a", "c", 1), pool("b", "c", 3), pool("c"))
    assert sorted(pools_of(names[:4])) == list("abbb")
    assert names[4] == "c-0"


def test_a_spill_wakes_the_second_pool_which_sleeps_again_when_it_is_quiet():
    workload = [at(0, "quiet"), at(100, "cold", 4), at(115, "warm", 4), at(1000, "after", 2)]
    names, result = served(workload, pool("a", "b"), pool("b", **FROM_ZERO))
    assert pools_of(names) == "a" + "aaaa" + "aabb" + "aa"
    woken = result.replicas["b-0"]
    assert woken.start_s == pytest.approx(100.002)  # With the third request.
    assert woken.end_s == 120 + 300  # The last advice that saw a request, and the window.
    assert len(result.replicas) == 2
    assert result.ttft_ms.p99 < 1000


def test_a_queue_within_the_limit_does_not_wake_it():
    first = pool("a", "b", 100, engine={"max_num_seqs": 1})
    second = pool("b", **FROM_ZERO)
    second["autoscaling"] = second["autoscaling"] | {"queue_length": 1}
    _, result = served(at(0, count=40), first, second)
    assert result.duration_s > 30
    assert list(result.replicas) == ["a-0"]


def test_only_the_first_pool_wakes_when_both_are_at_zero():
    slow = FROM_ZERO | {"cold_start": COLD | {"provision_s": 40}}
    _, result = served(at(0), pool("b", **FROM_ZERO), pool("a", "b", **slow))
    assert list(result.replicas) == ["a-0"]


def test_the_second_pool_stands_in_for_a_lost_first():
    first = pool("a", "b", losses=[{"at_s": 0.2, "replaced": False}])
    names, _ = served(at(0, pool="a"), first, pool("b", **FROM_ZERO), gateway={"retries": 1})
    assert names == ["b-0"]


@pytest.mark.parametrize("keys", [{"flow_control": True}, {"admission": "saturation"}])
def test_a_saturated_pool_spills_before_it_queues_or_sheds(keys):
    gateway = keys | {"saturation": {"name": "concurrency-detector", "max_concurrency": 3}}
    names, _ = served(at(0, count=6, priority=-1), pool("a", "b", 100), pool("b"), gateway=gateway)
    assert pools_of(names) == "aaabbb"


def test_by_default_a_pool_is_full_at_its_slots_or_at_half_of_the_ttft_target():
    first = pool("a", "b", None, engine={"max_num_seqs": 3})
    assert pools_of(served(at(0, count=5), first, pool("b"))[0]) == "aaabb"
    # Such a prompt is 2 x 7e9 x 4,000 FLOPs and more: 57 ms at the peak, and under twice that.
    prompts = at(0, count=3, input_tokens=4000)
    names, result = served(prompts, first, pool("b"), slo={"ttft_p99_ms": 100})
    assert pools_of(names) == "abb"
    assert any("3 in flight, or over 50 ms of prompts" in note for note in result.assumptions)
    assert pools_of(served(prompts, first, pool("b"), slo={"ttft_p99_ms": 228})[0]) == "aab"


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        ([pool("a", "lage"), pool("large")], "0.overflow.pool: no pool is called lage. Did you"),
        ([pool("a", "b")], "no pool is called b. There is no other."),
        ([pool("a", "a")], "in a circle, from a to a"),
        ([pool("a", "b"), pool("b", "c"), pool("c", "b")], "in a circle, from b to c to b"),
        ([pool("a") | {"overflow": {"in_flight": 1}}], "deployment.0.overflow.pool is missing"),
    ],
)
def test_an_overflow_that_leads_nowhere_is_refused(pools, message):
    with pytest.raises(dryserve.InputError, match=message):
        served(at(0), *pools)


def test_cent_fills_every_slot_before_it_spills():
    cent = pool("a", "b", None, device="CENT")
    names, result = served(at(0, count=35, input_tokens=2000, output_tokens=2), cent, pool("b"))
    assert pools_of(names) == "a" * 32 + "bbb"  # A slot for each of the model's layers.
    assert [one.buy for one in result.pools.values()] == ["owned", "on-demand"]
    assert result.carbon is None
    assert result.pools["a"].co2_grams_per_hour > 0


def test_by_default_a_pool_spills_before_its_cache_runs_out():
    # 7 of these take 7 x 1,200 of 10,000 tokens, or 84%. With their answers they need 9,800.
    workload = {"rate": 20, "burstiness": float("inf"), "requests": 12}
    workload |= {"input_tokens": 1200, "output_tokens": 200}
    engine = {"num_gpu_blocks_override": 626, "block_size": 16, "max_model_len": 2000}
    first = pool("a", "b", None, engine=engine)
    names, result = served(workload, first, pool("b"), gateway={"scrape_interval_ms": 1})
    assert pools_of(names) == "a" * 7 + "b" * 5
    assert result.kv.preemptions == 0


@pytest.mark.parametrize(("requests", "slots"), [(60, 16), (600, 4)])
def test_a_pool_that_is_full_by_design_is_no_sign_of_saturation(requests, slots):
    first = pool("a", "b", None, device="L4", engine={"max_num_seqs": slots, "max_model_len": 999})
    workload = {"rate": 20, "requests": requests, "input_tokens": 50, "output_tokens": 100}
    _, result = served(workload, first, pool("b"))
    assert result.pools["a"].utilisation.busy > 0.95
    assert not result.overloaded
    assert not any("saturation" in warning for warning in result.warnings)


def test_a_full_pool_is_overloaded_while_the_second_is_not_ready_or_is_full_too():
    workload = {"rate": 20, "requests": 100, "output_tokens": 100}
    small = {"engine": {"max_num_seqs": 2}}
    assert served(workload, pool("a", "b", **small), pool("b", **FROM_ZERO))[1].overloaded
    assert served(workload, pool("a", "b", **small), pool("b", **small))[1].overloaded
