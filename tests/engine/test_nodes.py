"""Replicas that span nodes, and data-parallel attention."""

import pytest

from dryserve.catalog.devices import find_gpu
from dryserve.hardware.gpu.layout import Layout
from dryserve.hardware.gpu.link import EFFICIENCY, TIMED_BYTES, Link
from dryserve.hardware.gpu.network import HOP_S, across_nodes

from cluster.parts import at
from support import LLAMA_70B, detailed, refusal, simulate

DEEPSEEK = {"model": "deepseek-ai/DeepSeek-V3", "device": "H200"}
EXPERTS = "Qwen/Qwen3-30B-A3B"
ALONE = {"rate": 1, "requests": 1, "input_tokens": 4096, "output_tokens": 8}


def test_an_all_reduce_over_two_nodes_adds_a_ring_between_them():
    inside = Link([1e-3] * len(TIMED_BYTES), 400e9)
    link = across_nodes(inside, find_gpu("H100-SXM"), Layout(tp=16))
    # Two hops, each with half of the data, over 8 links of 50 GB/s.
    expected = [1e-3 + 2 * (HOP_S + size / 2 / 8 / (EFFICIENCY * 50e9)) for size in TIMED_BYTES]
    assert link.timed_s == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "shape"),
    [
        (LLAMA_70B, {"tp": 8}),
        (LLAMA_70B, {"tp": 4, "pp": 2}),
        (EXPERTS, {"tp": 8, "ep": 8}),
        (EXPERTS, {"dp": 8, "ep": 8}),
    ],
)
def test_the_same_gpus_are_slower_on_two_nodes_and_on_a_slower_network(model, shape):
    one, two, slow = (
        simulate(ALONE, model=model, network=network, **shape)
        for network in (None, {"gpus_per_node": 4}, {"gpus_per_node": 4, "gbit_per_s": 10})
    )
    assert one.e2e_ms.mean < two.e2e_ms.mean < slow.e2e_ms.mean
    assert [result.pools["default"].nodes_per_replica for result in (one, two)] == [1, 2]
    assert any("more than one node" in warning for warning in two.warnings)
    assert not any("more than one node" in warning for warning in one.warnings)


def test_stages_suit_a_slow_network_better_than_tensor_parallelism():
    asked = {"concurrency": 32, "requests": 64, "input_tokens": 2048, "output_tokens": 32}
    keys = {"model": LLAMA_70B, "network": {"gbit_per_s": 10}}
    wide, piped = simulate(asked, tp=16, **keys), simulate(asked, tp=8, pp=2, **keys)
    assert wide.bottleneck == "interconnect"
    assert piped.throughput.requests_per_s > 2 * wide.throughput.requests_per_s


def test_ranks_hold_a_latent_cache_once_where_tensor_parallelism_copies_it():
    keys = DEEPSEEK | {"kv_cache_memory_bytes": 2**34, "max_model_len": 4096, "ep": 8}
    copied, apart = simulate(tp=8, **keys).kv, simulate(dp=8, **keys).kv
    assert copied.capacity_tokens == pytest.approx(2**34 / (61 * 576 * 2), abs=64)
    assert apart.capacity_tokens == 8 * copied.capacity_tokens


def test_deepseek_serves_more_with_ranks_and_more_again_on_two_nodes():
    asked = {"concurrency": 512, "requests": 1024, "input_tokens": 1024, "output_tokens": 256}
    shapes = ({"tp": 8}, {"dp": 8, "ep": 8}, {"dp": 16, "ep": 16})
    results = [simulate(asked, **DEEPSEEK, **shape) for shape in shapes]
    rates = [result.throughput.output_tokens_per_s for result in results]
    assert rates == sorted(rates)
    assert results[2].cost.usd_per_hour == 2 * results[0].cost.usd_per_hour
    assert results[2].trust.level == "extrapolated"


def test_limits_are_of_each_rank_and_requests_are_dealt_out_evenly():
    asked = at(0, count=12, input_tokens=16, output_tokens=50)
    done = detailed(asked, model=EXPERTS, dp=4, ep=4, max_num_seqs=2)
    assert max(step.shape.sequences for step in done.pools[0].pods[0].tally.steps) == 4 * 2


@pytest.mark.parametrize(("count", "processes"), [(1, 4), (2, 2)])
def test_each_rank_has_an_api_process_unless_more_than_one_is_asked_for(count, processes):
    result = simulate(ALONE, model=EXPERTS, dp=4, ep=4, api_server_count=count)
    assert result.engine.api_server_count == processes
    assert any("stands for unset" in note for note in result.assumptions) == (count == 1)


def test_one_ranks_prefill_holds_up_the_others_decode():
    streams = [
        at(0, "short", input_tokens=16, output_tokens=300),
        at(1, "long", input_tokens=8000, output_tokens=1),
    ]
    done = detailed(streams, model=EXPERTS, dp=2, ep=2)
    quiet = detailed(streams[:1], model=EXPERTS, dp=2, ep=2)
    long = done.requests[1]
    delay_us = done.requests[0].e2e_us - quiet.requests[0].e2e_us
    assert delay_us == pytest.approx(long.first_token_us - long.scheduled_us, rel=0.15)


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"dp": 2}, "no experts"),
        ({"model": EXPERTS, "dp": 4}, "Set deployment.ep to 4"),
        ({"model": EXPERTS, "dp": 2, "ep": 2, "pp": 2}, "not modelled together"),
        ({"model": LLAMA_70B, "tp": 4, "pp": 2, "network": {"gpus_per_node": 6}}, "astride"),
    ],
)
def test_shapes_that_are_not_modelled_are_refused(keys, named):
    assert named in refusal(**keys)
