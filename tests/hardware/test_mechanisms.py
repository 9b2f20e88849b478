"""What experts, windows, latent attention and recurrences cost."""

from random import Random

import pytest
from hypothesis import given, strategies as st

from dryserve.hardware.gpu.experts import experts_touched
from dryserve.hardware.step import BatchShape

from hardware.pricing import BYTES, FLOPS, model_of, seconds, timer_of
from support import LLAMA_8B, simulate

QWEN_MOE = "Qwen/Qwen3-30B-A3B"
EXPERT_BYTES = 48 * 3 * 2048 * 768 * 2  # One expert of each layer.


@pytest.mark.parametrize("tokens", [4, 16, 64, 256])
def test_the_experts_touched_are_those_of_routing_by_gamma_popularity(tokens):
    random, touched = Random(0), 0
    for _ in range(200):
        weights = [random.gammavariate(1 / 0.84**2, 1) for _ in range(256)]
        touched += len(set(random.choices(range(256), weights, k=4 * tokens)))
    assert experts_touched(256, 4, tokens) == pytest.approx(touched / 200, rel=0.03)


def test_one_token_touches_its_own_experts_and_a_long_prompt_all():
    assert experts_touched(128, 8, 1) == pytest.approx(8)
    assert experts_touched(128, 8, 1e5) == pytest.approx(128, rel=1e-4)
    assert experts_touched(4, 4, 10) == 4


def test_a_lone_token_reads_its_experts_and_a_long_prompt_computes_with_them():
    experts = timer_of(model_of(QWEN_MOE)).layers.experts
    fixed_s, moved_s = 48 * 30e-6, 48 * 2 * (4 * 2048 + 6 * 768) / BYTES
    assert experts.price(1)[0] == pytest.approx(
        fixed_s + 8 * (EXPERT_BYTES / BYTES + moved_s), rel=1e-3
    )
    rows = 8 * 500_000
    assert experts.price(500_000)[0] == pytest.approx(
        (rows + 32 * 128) * EXPERT_BYTES / FLOPS + rows * moved_s, rel=2e-3
    )


def test_single_stream_speed_follows_active_weights_and_memory_follows_all():
    moe, dense = (simulate(model=name) for name in (QWEN_MOE, "Qwen/Qwen3-32B"))
    assert moe.tpot_ms.mean < dense.tpot_ms.mean / 3
    moe_gib, dense_gib = moe.kv.capacity_tokens * 96 / 2**20, dense.kv.capacity_tokens * 256 / 2**20
    assert moe_gib - dense_gib == pytest.approx((32.762 - 30.532) * 2e9 / 2**30, abs=1)


def test_expert_parallelism_waits_for_the_busiest_gpu_and_adds_no_traffic():
    sliced, dealt = (timer_of(model_of(QWEN_MOE), tp=4, ep=ep) for ep in (1, 4))
    assert dealt.layers.price(64).link_s == sliced.layers.price(64).link_s
    # Dealing 8 of 128 experts to 4 GPUs gives the busiest 3.45 on average, not 2.
    busiest = (dealt.layers.experts.price(1)[0] - 48 * 30e-6) / (EXPERT_BYTES / BYTES)
    assert busiest == pytest.approx(3.45, rel=0.05)


def test_vllm_0_11_pads_every_block_fp8_expert():
    def extra_s(name, device="H100-SXM"):
        plain = timer_of(model_of(name), device, tp=4)
        padded = timer_of(model_of(name), device, tp=4, pads_every_expert=True)
        return padded.layers.experts.price(1)[1] - plain.layers.experts.price(1)[1]

    row_s = 2 * 3 * 4096 * 384 / (2 * FLOPS) + 2 * (4 * 4096 + 6 * 384) / BYTES
    assert extra_s("Qwen/Qwen3-235B-A22B-FP8") == pytest.approx(94 * 128 * 127 * row_s, rel=0.01)
    assert extra_s("Qwen/Qwen3-235B-A22B") == 0
    assert extra_s("Qwen/Qwen3-235B-A22B-FP8", "L40S") == 0  # It has no DeepGEMM.


@given(st.integers(1, 40), st.integers(0, 60), st.integers(1, 20), st.booleans())
def test_a_local_layer_sees_the_keys_that_counting_finds(tokens, computed, reach, chunked):
    def keys(query):
        return range(query // reach * reach if chunked else max(0, query - reach + 1), query + 1)

    seen = [keys(query) for query in range(computed, computed + tokens)]
    shape = BatchShape()
    shape.add_local(tokens, computed + tokens, reach, chunked)
    assert shape.local_decode_context + shape.local_prefill_context == len(set().union(*seen))
    assert shape.local_prefill_pairs == (sum(map(len, seen)) if tokens > 1 else 0)


@pytest.mark.parametrize(
    ("name", "tp", "bytes_per_token"),
    [
        (LLAMA_8B, 1, 131_072),
        ("mistralai/Mistral-7B-v0.1", 1, 0),
        ("google/gemma-3-27b-it", 1, 81_920),
        ("meta-llama/Llama-4-Scout-17B-16E-Instruct", 4, 49_152 / 4),
        ("Qwen/Qwen3-Next-80B-A3B-Instruct", 1, 24_576),
        ("nvidia/Nemotron-H-56B-Base-8K", 1, 40_960),
    ],
)
def test_beyond_a_window_a_decode_reads_only_the_full_layers(name, tp, bytes_per_token):
    timer = timer_of(model_of(name), tp=tp)
    growth_s = seconds(timer, [(1, 16_384 + 99)]) - seconds(timer, [(1, 8192 + 99)])
    assert growth_s == pytest.approx(8192 * bytes_per_token / BYTES, rel=1e-3, abs=1e-12)


def test_a_window_holds_a_whole_runs_decode_time_still():
    def tpot_ms(name, tokens):
        return simulate({"rate": 1, "requests": 1, "input_tokens": tokens}, model=name).tpot_ms.mean

    windowed = "mistralai/Mistral-7B-v0.1"
    assert tpot_ms(windowed, 30_000) == tpot_ms(windowed, 5000) > tpot_ms(windowed, 100)


def test_a_latent_cache_is_read_whole_by_every_gpu():
    def s_per_token(tp):
        timer = timer_of(model_of("deepseek-ai/DeepSeek-V3"), tp=tp)
        return (seconds(timer, [(1, 2000)]) - seconds(timer, [(1, 1000)])) / 1000

    read_s = 70_272 / BYTES
    for tp, rows in ((1, 128), (2, 64), (8, 64)):
        compute_s = 61 * 2 * rows * (2 * 512 + 64) / FLOPS
        assert s_per_token(tp) == pytest.approx((read_s**2.5 + compute_s**2.5) ** 0.4)


def test_sparse_attention_reads_only_the_indexers_keys_beyond_its_top_k():
    timer = timer_of(model_of("zai-org/GLM-5"), tp=8)
    growth_s = seconds(timer, [(1, 60_000)]) - seconds(timer, [(1, 10_000)])
    assert growth_s == pytest.approx(50_000 * 78 * 132 / BYTES, rel=0.01)


def test_a_recurrent_decode_reads_and_writes_its_state():
    attention = timer_of(model_of("nvidia/Nemotron-H-56B-Base-8K")).attention
    state_bytes = 256 * 64 * 256 * 4 + 3 * (16_384 + 2 * 8 * 256) * 2
    assert attention.s_per_decode == pytest.approx(54 * 2 * state_bytes / BYTES)
