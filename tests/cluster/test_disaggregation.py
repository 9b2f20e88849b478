"""Prefill and decode pools, against hand arithmetic and llm-d's rule."""

import pytest

import dryserve
from dryserve.cluster.clock import Clock
from dryserve.cluster.links import Links, Port, Transfer
from dryserve.engine.tally import Tally
from dryserve.scenario.load import load
from dryserve.simulation import run

from cluster.parts import at
from support import LLAMA_8B, simulate, split

LONG_PROMPTS = {"rate": 4, "requests": 400, "input_tokens": 4096, "output_tokens": 256}
QWEN = "Qwen/Qwen3-14B"
KV_BYTES = 32 * 8 * 128 * 2 * 2  # Of one token of Llama 8B: layers, heads, width, K and V, bf16.


def detailed(*args, **keys):
    return run(load(split(*args, **keys)), keep_steps=True)


def refusal(scenario):
    with pytest.raises(dryserve.InputError) as caught:
        dryserve.simulate(scenario)
    return str(caught.value)


def transfer_us(request):
    return request.load.end_us - request.load.start_us


def test_splitting_halves_the_tail_of_the_gaps_and_delivers_the_same_tokens():
    mixed = simulate(LONG_PROMPTS, model=QWEN, replicas=3)
    apart = dryserve.simulate(split(LONG_PROMPTS, {"replicas": 2}, model=QWEN))
    assert apart.itl_ms.p99 < mixed.itl_ms.p99 / 2
    assert apart.tokens == mixed.tokens
    assert apart.tokens.output == 400 * 256
    assert apart.cost.usd_per_hour == pytest.approx(mixed.cost.usd_per_hour)
    assert apart.disaggregation.requests == 400
    assert apart.bottleneck != "interconnect"
    assert apart.trust.level == "extrapolated"
    assert any("not validated" in warning for warning in apart.warnings)
    assert not any("not validated" in warning for warning in mixed.warnings)


@pytest.mark.parametrize("slow", ["prefill", "decode"])
def test_a_slow_link_at_either_end_binds(slow):
    pools = {"prefill": {"replicas": 2}, "decode": {}}
    pools[slow] |= {"network": {"gbit_per_s": 10}}
    result = dryserve.simulate(split(LONG_PROMPTS, **pools, model=QWEN))
    assert result.bottleneck == "interconnect"
    assert result.disaggregation.link_busy > 0.9


@pytest.mark.parametrize(
    ("keys", "bytes_per_us", "share"),
    [
        ({}, 50_000, 1),
        ({"network": {"gbit_per_s": 100}}, 12_500, 1),
        ({"tp": 2}, 100_000, 1),  # A link for each GPU.
        ({"engine": {"kv_cache_dtype": "fp8"}}, 50_000, 0.5),
        ({"device": "L40S"}, 32_000, 1),  # Its PCIe slot carries 32 GB/s.
    ],
)
def test_a_lone_transfer_takes_its_bytes_over_the_link(keys, bytes_per_us, share):
    done = detailed(at(0, input_tokens=1024, output_tokens=4), keys, keys)
    (request,) = done.requests
    size = 1024 * KV_BYTES * share
    assert transfer_us(request) == pytest.approx(size / bytes_per_us, abs=1)
    assert done.result.disaggregation.transferred_gb == pytest.approx(size / 1e9)
    assert request.prefill.end_us < request.load.start_us < request.load.end_us
    assert request.load.end_us < request.first_token_us


def test_each_rank_has_only_its_own_links():
    ranks = {"dp": 4, "ep": 4, "network": {"gbit_per_s": 1}}
    asked = at(0, count=4, input_tokens=1024, output_tokens=2)
    done = detailed(asked, ranks, ranks, model="Qwen/Qwen3-30B-A3B")
    alone_us = 1024 * (48 * 4 * 128 * 2 * 2) / 125
    assert [transfer_us(r) for r in done.requests] == pytest.approx([alone_us] * 4, abs=1)
    busy = done.result.disaggregation.link_busy
    assert busy == pytest.approx(alone_us / 1e6 / done.result.duration_s, rel=0.001)


@pytest.mark.parametrize("slow", ["prefill", "decode"])
@pytest.mark.parametrize(("share", "said"), [(0.7, ""), (0.9, "Near sat"), (1.1, "Overloaded")])
def test_the_load_on_a_link_counts_towards_saturation(slow, share, said):
    asked = {"rate": 2, "burstiness": float("inf"), "requests": 200}
    asked |= {"input_tokens": 1024, "output_tokens": 4}
    link = {"network": {"gbit_per_s": 2 * 1024 * KV_BYTES * 8 / 1e9 / share}}
    warnings = dryserve.simulate(split(asked, **{slow: link})).warnings
    found = [word for word in ("Near sat", "Overloaded") if word in " ".join(warnings)]
    assert found == [said] * bool(said)


@pytest.mark.parametrize(
    ("lengths", "grows"),
    [((8000, 4), "prefill"), ((64, 200), "decode")],
)
def test_a_queue_at_the_gateway_scales_the_role_that_it_waits_for(lengths, grows):
    asked = {"rate": 8, "requests": 300, "input_tokens": lengths[0], "output_tokens": lengths[1]}
    pool = {"autoscaling": {"max_replicas": 3, "queue_length": 20, "period_s": 1}}
    narrow = pool | {"engine": {"max_num_seqs": 4}}
    result = dryserve.simulate(split(asked, pool, narrow, gateway={"flow_control": True}))
    peaks = {name: pool.peak_replicas for name, pool in result.pools.items()}
    assert peaks == {"prefill": 1, "decode": 1} | {grows: 3}


def test_loads_leave_room_for_the_drafts_of_an_engine_that_reserves_answers():
    asked = {"rate": 80, "requests": 300, "output_tokens": 2}
    asked["input_tokens"] = {"min": 40, "max": 170}
    engine = {"name": "trtllm", "max_model_len": 512, "num_gpu_blocks_override": 34}
    engine["speculative"] = {"tokens": 4, "acceptance": 0.7}
    decode = {"engine": engine, "network": {"gbit_per_s": 0.1}}
    result = dryserve.simulate(split(asked, {"engine": {"name": "trtllm"}}, decode))
    assert result.requests.completed == 300


def test_each_side_does_only_its_own_work():
    done = detailed(at(0, input_tokens=1000, output_tokens=5))
    prefill, decode = ([step.shape.tokens for step in p.pods[0].tally.steps] for p in done.pools)
    # The decode side runs the last prompt token again, for the answer's first.
    assert (prefill, decode) == ([1000], [1] * 5)


def test_transfers_share_a_port_and_speed_up_when_one_ends():
    clock, ends = Clock(0), {}
    links, sender = Links(clock), Port(10.0, Tally(False))

    def start(name, size_bytes, bytes_per_us):
        ports = [sender, Port(bytes_per_us, Tally(False))]
        links.start(Transfer(ports, size_bytes, lambda: ends.setdefault(name, clock.now_us)))

    start("long", 1000.0, 100.0)
    clock.at(20, lambda: start("short", 100.0, 100.0))
    clock.at(200, lambda: start("narrow", 100.0, 2.0))
    while len(ends) < 3:
        clock.now_us = clock.alarm_us
        clock.ring()
    # 200 bytes alone, 100 in the 20 us that it shares, and the last 700 alone again.
    assert ends == {"short": 40, "long": 110, "narrow": 250}
    assert sender.tally.link_busy_us == 110 + 50


def small_cache(blocks):
    return {
        "engine": {"num_gpu_blocks_override": blocks + 1, "block_size": 16, "max_model_len": 1200}
    }


def test_the_prefill_side_keeps_its_blocks_until_they_have_been_read():
    slow = small_cache(100) | {"network": {"gbit_per_s": 1}}  # It has room for one prompt.
    first, second = detailed(at(0, count=2, input_tokens=1024, output_tokens=2), slow).requests
    assert transfer_us(first) > 1e6
    assert second.prefill.scheduled_us == first.load.end_us


def test_a_transfer_waits_while_the_decode_side_is_full():
    asked = at(0, count=2, input_tokens=1024, output_tokens=100)
    done = detailed(asked, decode=small_cache(100))
    first, second = done.requests
    assert second.prefill.end_us < first.end_us - 500_000
    assert second.load.start_us == pytest.approx(first.end_us, abs=10_000)
    assert second.load.start_us >= first.end_us
    assert done.result.disaggregation.wait_ms.p99 > 500


def test_blocks_that_are_being_filled_are_held():
    slow = small_cache(100) | {"network": {"gbit_per_s": 1}}
    first, second = detailed(at(0, count=2, input_tokens=1024, output_tokens=1), {}, slow).requests
    assert second.load.start_us >= first.end_us


@pytest.mark.parametrize(
    ("tokens", "keys", "is_split"),
    [
        (15, None, False),
        (16, None, True),
        (500, {"non_cached_tokens": 501}, False),
        (500, {"non_cached_tokens": 500}, True),
        (500, {"non_cached_tokens": 0}, False),
        (500, {"prompt_tokens": 501}, False),
        (500, {"prompt_tokens": 500}, True),
    ],
)
def test_the_decider_splits_from_its_thresholds(tokens, keys, is_split):
    done = detailed(at(0, input_tokens=tokens), gateway={"disaggregation": keys})
    assert done.requests[0].completed
    assert done.result.disaggregation.requests == is_split
    assert any("only adds cost" in warning for warning in done.result.warnings) != is_split


def test_only_what_the_decode_side_lacks_counts_and_is_sent():
    def second(own_tokens):
        asked = {"rate": 0.1, "burstiness": float("inf"), "requests": 2}
        asked |= {"input_tokens": 1024 + own_tokens, "prefix": {"tokens": 1024}}
        return detailed(asked).requests[1]

    assert second(15).prefill is None
    assert second(192).load.size_bytes == 192 * KV_BYTES


def test_with_its_prefill_replica_lost_the_decode_side_does_it_all():
    lost = {"losses": [{"at_s": 5, "replaced": False}]}
    done = detailed([at(0, "before"), at(10, "after")], lost)
    assert [(r.completed, r.prefill is not None) for r in done.requests] == [
        (True, True),
        (True, False),
    ]


def test_a_gpu_can_prefill_for_cent():
    model, asked = "meta-llama/Llama-2-7b-hf", {"rate": 1, "requests": 30, "input_tokens": 1024}
    alone = simulate(asked, model=model, device="CENT")
    helped = dryserve.simulate(split(asked, decode={"device": "CENT"}, model=model))
    assert helped.ttft_ms.p99 < alone.ttft_ms.p50 / 10
    assert helped.tpot_ms.mean == pytest.approx(alone.tpot_ms.mean, rel=0.1)
    assert helped.tokens == alone.tokens


@pytest.mark.parametrize(
    ("scenario", "named"),
    [
        (split(decode={"engine": {"kv_cache_dtype": "fp8"}}), "same engine.kv_cache_dtype"),
        (split(decode={"engine": {"name": "sglang"}}), "between engines"),
        (split(decode={"role": "prefill"}), "no pool decodes"),
        (split(prefill={"role": "both"}), "deployment.1.role is decode, and no pool prefills"),
        (
            split(gateway={"admission": "slo-aware"}, slo={"ttft_p99_ms": 500}),
            "slo-aware is not modelled",
        ),
        (split({"rate": 1, "pool": "prefill"}), "only prefills"),
        (
            split(prefill={"autoscaling": {"min_replicas": 0, "max_replicas": 2, "kv_usage": 0.5}}),
            "would wake",
        ),
    ],
)
def test_what_cannot_be_paired_is_refused(scenario, named):
    assert named in refusal(scenario)


def test_what_vllm_cannot_pair_is_warned_of():
    def warnings(**pools):
        return " ".join(dryserve.simulate(split(**pools, model=LLAMA_8B)).warnings)

    assert "stages on the decode side" in warnings(decode={"pp": 2})
    assert "NIXL" not in warnings(prefill={"pp": 2}, decode={"tp": 4})
    unused = simulate(gateway={"disaggregation": {"non_cached_tokens": 8}})
    assert any("no pool's role is prefill" in warning for warning in unused.warnings)
