"""Groups, block sizes and capacities, against hand arithmetic and vLLM's start-up logs."""

import pytest
from msgspec.structs import replace

from dryserve.catalog.mechanisms import Indexer, Latent, Window
from dryserve.catalog.models import find_model
from dryserve.engine.kv_groups import kv_layout
from dryserve.engine.releases import nearest_release
from dryserve.hardware.gpu.layout import Layout

from engine.drive import Drive, ask, engine

GIB = 2**30
GPT_OSS = "openai/gpt-oss-120b"
NEMOTRON_H = "nvidia/Nemotron-H-56B-Base-8K"
SCOUT = "meta-llama/Llama-4-Scout-17B-16E-Instruct"
LLAMA = "meta-llama/Llama-3.1-8B-Instruct"


def laid_out(name, version="0.19.1", tp=1, pp=1, caching=None, **changes):
    model = replace(find_model(name)[0], **changes)
    return kv_layout(model, Layout(tp, pp), 16, nearest_release(version), caching)


def engine_with(layout, **keys):
    return engine(
        block_size=layout.block_size,
        kv_groups=layout.groups,
        enable_prefix_caching=layout.prefix_caching,
        **keys,
    )


@pytest.mark.parametrize(
    ("name", "version", "groups", "layers", "token_bytes"),
    [
        (LLAMA, "0.35.0", {"full": 1}, 32, 4096),
        (GPT_OSS, "0.35.0", {"full": 1, "window": 1}, 18, 2048),
        ("google/gemma-3-27b-it", "0.35.0", {"full": 1, "window": 6}, 10, 8192),  # 52 pad to 60.
        ("mistralai/Mistral-7B-v0.1", "0.35.0", {"window": 1}, 32, 4096),
        (SCOUT, "0.19.1", {"full": 1, "chunk": 3}, 12, 4096),
        (SCOUT, "0.11.0", {"full": 1}, 48, 4096),
    ],
)
def test_layers_are_split_into_equal_groups(name, version, groups, layers, token_bytes):
    layout = laid_out(name, version)
    assert {group.kind: group.count for group in layout.groups} == groups
    assert layout.block_bytes == 16 * layers * token_bytes


@pytest.mark.parametrize(("version", "groups", "layers"), [("0.11.0", 3, 15), ("0.19.1", 2, 17)])
def test_nearly_equal_kinds_are_padded_to_the_larger(version, groups, layers):
    layout = laid_out(LLAMA, version, window=Window(layers=17, tokens=128))
    assert sum(group.count for group in layout.groups) == groups
    assert layout.block_bytes == 16 * layers * 4096


def test_the_fullest_stage_sets_the_size_of_a_block():
    assert laid_out(LLAMA, tp=2, pp=3).block_bytes == 16 * 11 * 2048
    assert laid_out(GPT_OSS, pp=4).block_bytes == 16 * 5 * 2048  # 9 layers: 5 of one kind.


def test_a_latent_and_its_indexer_key_are_whole_on_every_gpu():
    indexer = Indexer(tokens=2048, heads=64, head_dim=128)
    latent = Latent(rank=512, rope_dim=64, value_dim=128, indexer=indexer)
    assert laid_out(LLAMA, tp=8, latent=latent).block_bytes == 16 * 32 * (576 * 2 + 132)


@pytest.mark.parametrize(
    ("version", "default", "asked"),
    [("0.11.0", False, False), ("0.27.1", False, True), ("0.35.0", True, True)],
)
def test_prefix_caching_of_states_by_release(version, default, asked):
    assert laid_out(NEMOTRON_H, version).prefix_caching is default
    assert laid_out(NEMOTRON_H, version, caching=True).prefix_caching is asked
    assert not laid_out(NEMOTRON_H, version, caching=False).prefix_caching
    assert laid_out(GPT_OSS, version).prefix_caching


@pytest.mark.parametrize(
    ("name", "tp", "kv_gib", "tokens", "concurrency"),
    [  # Logged by vLLM 0.19.0 on H100s, from llm-d-planner's accuracy runs.
        ("google/gemma-2-2b-it", 1, 66.47, 670_160, 81.73),
        ("google/gemma-2-9b", 1, 54.12, 168_880, 20.6),
        ("google/gemma-3-12b-it", 1, 47.72, 130_304, 15.88),
        ("google/gemma-3-27b-it", 1, 19.53, 36_560, 4.46),
        (SCOUT, 4, 16.75, 365_968, 44.68),
        ("openai/gpt-oss-20b", 2, 59.32, 2_591_776, 316.07),
    ],
)
def test_logged_capacity_follows_from_logged_memory(name, tp, kv_gib, tokens, concurrency):
    layout = laid_out(name, tp=tp)
    blocks = int(kv_gib * GIB) // layout.block_bytes
    limits = {"max_model_len": 8192, "max_num_batched_tokens": 8192, "async_scheduling": True}
    settings = engine_with(layout, version="0.19.1", num_gpu_blocks=blocks, **limits)
    assert settings.capacity_tokens == pytest.approx(tokens, rel=0.001)
    assert blocks / settings.blocks_for_one_request == pytest.approx(concurrency, rel=0.002)


def test_newer_releases_log_whole_requests():
    limits = {"max_model_len": 65_536, "max_num_batched_tokens": 8192, "async_scheduling": True}
    settings = engine_with(laid_out(GPT_OSS), num_gpu_blocks=51_290, **limits)
    assert settings.blocks_for_one_request == 4096 + 1033  # 127 + 2 x 8,192 tokens, and 1 block.
    assert settings.capacity_tokens == 10 * 65_536


def held_at_the_last_step(layout, tokens):
    settings = engine_with(layout, max_model_len=tokens + 1, max_num_batched_tokens=8192)
    blocks = Drive(settings, [ask(tokens - 10, 11)]).usage()[-1]
    assert blocks == settings.blocks_held(tokens)
    return blocks * layout.block_bytes


def test_gpt_oss_is_not_charged_for_what_its_windows_have_left():
    held_bytes = held_at_the_last_step(laid_out(GPT_OSS, kv_dtype="fp8"), 65_536)
    assert held_bytes == 18 * 1024 * (65_536 + 128)
    assert round(held_bytes / GIB, 2) == 1.13


def test_nemotron_h_is_charged_for_its_attention_layers_and_a_fixed_state():
    layout, recurrent = laid_out(NEMOTRON_H), find_model(NEMOTRON_H)[0].recurrent
    # 256 heads of 64 x 256, and the convolution's last 3 inputs.
    state_bytes = 256 * 64 * 256 * recurrent.state_element_bytes + 3 * (16_384 + 2 * 8 * 256) * 2
    page_bytes = layout.block_size * 4096
    assert page_bytes - 16 * 4096 < state_bytes <= page_bytes
    for blocks in (1, 20):  # 10 attention layers; 54 Mamba layers pad to 60.
        held_bytes = held_at_the_last_step(layout, blocks * layout.block_size)
        assert held_bytes == (10 * blocks + 60) * page_bytes
