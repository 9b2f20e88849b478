"""Defaults, the size of the cache, and the flags that vLLM would refuse."""

import re

import pytest

from support import LLAMA_70B, refusal, simulate


@pytest.mark.parametrize(
    ("device", "version", "budget", "seqs", "block_size", "overlap"),
    [
        ("H100-SXM", None, 8192, 1024, 64, True),
        ("B200", None, 16384, 1024, 64, True),
        ("MI300X", None, 16384, 1024, 64, True),
        ("A100-SXM-80GB", None, 2048, 256, 64, True),
        ("L40S", None, 2048, 256, 64, True),
        ("B200", "0.27.1", 8192, 1024, 16, True),
        ("H100-SXM", "0.19.1", 8192, 1024, 16, True),
        ("H100-SXM", "0.11.0", 8192, 1024, 16, False),
    ],
)
def test_defaults_follow_the_release_and_the_gpu(
    device, version, budget, seqs, block_size, overlap
):
    engine = simulate(device=device, version=version).engine
    assert (engine.max_num_batched_tokens, engine.max_num_seqs) == (budget, seqs)
    assert (engine.block_size, engine.async_scheduling) == (block_size, overlap)
    assert engine.scheduler_reserve_full_isl == overlap


@pytest.mark.parametrize(
    ("flags", "budget", "seqs"),
    [
        ({"performance_mode": "throughput"}, 16384, 2048),
        ({"max_num_seqs": 2, "max_model_len": 2000}, 4000, 2),
        ({"max_num_batched_tokens": 300}, 300, 300),
        ({"enable_chunked_prefill": False, "max_model_len": 20000}, 20000, 1024),
    ],
)
def test_defaulted_limits_give_way_to_explicit_ones(flags, budget, seqs):
    engine = simulate(**flags).engine
    assert (engine.max_num_batched_tokens, engine.max_num_seqs) == (budget, seqs)


@pytest.mark.parametrize(
    ("asked", "taken"),
    [
        ("0.6.3", "0.11.0"),
        ("0.13.0", "0.11.1"),
        ("0.14.0", "0.15.1"),
        ("0.16.0", "0.15.1"),
        ("0.17.0", "0.18.0"),
        ("v0.28.0rc1", "0.27.1"),
        ("1.2", "0.35.0"),
        ("nightly", "0.35.0"),
    ],
)
def test_any_version_takes_the_nearest_release_and_says_so(asked, taken):
    result = simulate(version=asked)
    assert result.engine.version == taken
    assert any(asked in warning and taken in warning for warning in result.warnings)


@pytest.mark.parametrize(("version", "overlap"), [("0.10.2", 0), ("0.13.0", 0), ("0.14.0", 1)])
def test_async_scheduling_is_the_default_from_0_14(version, overlap):
    assert simulate(version=version).engine.async_scheduling == overlap


def test_a_known_version_needs_no_warning():
    assert simulate(version="v0.27.1").warnings == []


@pytest.mark.parametrize(("device", "margin_gib"), [("L40S", 1), ("MI300X", 3)])
def test_0_35_leaves_a_margin(device, margin_gib):
    flags = {
        "device": device,
        "gpu_memory_utilization": 1,
        "max_num_seqs": 640,  # Sampling then sets the peak in both releases, at 1.1 GiB.
        "max_num_batched_tokens": 2048,
        "block_size": 16,
    }
    old, new = (simulate(version=v, **flags).kv.capacity_tokens for v in ("0.27.1", "0.35.0"))
    assert old - new == margin_gib * 2**30 // 131_072


def test_a_block_size_that_the_kernels_lack_is_pointed_out():
    assert "divides by 16" in simulate(block_size=7).warnings[0]


def test_the_cache_can_be_sized_by_hand():
    assert simulate(num_gpu_blocks_override=1500, block_size=16).kv.capacity_tokens == 24_000
    assert simulate(kv_cache_memory_bytes=2**30).kv.capacity_tokens == 2**30 // 131_072
    assert simulate(kv_cache_memory_bytes=2**30, kv_cache_dtype="fp8").kv.capacity_tokens == 2**14
    assert simulate(kv_cache_memory_bytes=2**35, gpu_memory_utilization=0.1).warnings == []
    assert "only about" in simulate(num_gpu_blocks_override=10**6).warnings[0]


def test_weights_that_do_not_fit_are_refused_with_the_arithmetic_and_a_tp():
    message = refusal(model=LLAMA_70B)
    assert "weights take 131.4" in message  # 70.55e9 weights of 2 bytes, in GiB.
    assert "79.2 GiB" in message
    assert "smallest tp that would fit is 2." in message
    assert simulate(model=LLAMA_70B, tp=2).requests.completed == 1


def test_overriding_the_cache_does_not_make_the_weights_fit():
    message = refusal(model=LLAMA_70B, device="L40S", num_gpu_blocks_override=1000)
    assert "smallest tp that would fit is 4." in message


def test_a_model_larger_than_a_node_says_so():
    assert "fit is 16, on 2 nodes" in refusal(model="meta-llama/Llama-3.1-405B", tp=8)


def test_an_unset_max_model_len_shrinks_to_what_fits_and_names_the_flag():
    result = simulate(device="L4")
    longest = int(re.search(r"--max-model-len (\d+)", result.warnings[0])[1])
    assert result.engine.max_model_len == longest == result.kv.capacity_tokens - 64
    assert simulate(device="L4", max_model_len=longest).warnings == []
    assert f"Lower it to {longest:,}" in refusal(device="L4", max_model_len=longest + 1)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"tp": 3}, "32 attention heads do not divide by 3. It can be 1, 2, 4, 8"),
        ({"tp": 4, "model": "microsoft/phi-4"}, "10 KV heads"),
        ({"max_num_seqs": 512, "max_num_batched_tokens": 256}, "max_num_seqs (512) is above"),
        ({"max_model_len": 200_000}, "131,072"),
        ({"max_model_len": 4096, "num_gpu_blocks_override": 64}, "4,032 usable tokens"),
        ({"enable_chunked_prefill": False, "max_num_batched_tokens": 2048}, "without chunked"),
        ({"long_prefill_token_threshold": 5000, "max_model_len": 4096}, "(5000) is above"),
        ({"version": "0.19.1", "watermark": 0.1}, "watermark does not exist in vLLM 0.19.1"),
        ({"num_gpu_blocks_override": 99, "kv_cache_memory_bytes": 10**9}, "conflict"),
        ({"gpu_memory_utilization": 0.1}, "vLLM may use 7.9"),
    ],
)
def test_what_vllm_would_refuse_is_refused(flags, words):
    assert words in refusal(**flags)


@pytest.mark.parametrize(
    ("version", "flag"),
    [
        ("0.16.0", {"performance_mode": "throughput"}),
        ("0.17.1", {"scheduler_reserve_full_isl": True}),
    ],
)
def test_a_flag_from_a_slightly_later_release_runs_with_a_warning(version, flag):
    said = f"{next(iter(flag))} is simulated, but vLLM {version} does not have it yet."
    assert said in simulate(version=version, **flag).warnings
