"""SGLang and TensorRT-LLM, as defaults on the one scheduler."""

import pytest

from dryserve.engine.graphs import graph_sizes, graphs_for, padding_table
from dryserve.engine.releases import nearest_release

from engine.launch import refused, started
from support import LLAMA_70B, simulate

GIB_A_TOKEN = 131_072 / 2**30  # Of Llama 3.1 8B, whose weights vLLM logs as 14.99 GiB.


@pytest.mark.parametrize(
    ("name", "device", "budget", "block_size"),
    [
        ("sglang", "L4", 2048, 1),
        ("sglang", "L40S", 4096, 1),
        ("sglang", "H200", 8192, 1),
        ("sglang", "B200", 16384, 1),
        ("trtllm", "L40S", 8192, 32),
    ],
)
def test_defaults_are_the_engines_own(name, device, budget, block_size):
    settings, _ = started(name=name, device=device)
    assert (settings.max_num_batched_tokens, settings.block_size) == (budget, block_size)
    assert (settings.max_num_seqs, settings.async_scheduling) == (2048, True)
    assert nearest_release(settings.version, settings.name) is nearest_release(None, name)


@pytest.mark.parametrize(("name", "title"), [("sglang", "SGLang"), ("trtllm", "TensorRT-LLM")])
def test_results_and_refusals_name_the_engine(name, title):
    assert f"{title} is an approximation" in simulate(name=name).warnings[0]
    assert f"{title} 9.9 is simulated" in started(name=name, version="9.9")[1][1]
    assert f"{title} may use" in refused(name=name, model=LLAMA_70B)
    assert f"watermark does not exist in {title}" in refused(name=name, watermark=0.1)


def test_sglangs_fraction_holds_weights_and_cache_whatever_the_batch():
    def gib(**flags):
        return started(name="sglang", **flags)[0].capacity_tokens * GIB_A_TOKEN

    half = gib(gpu_memory_utilization=0.5)
    assert half == pytest.approx(79.19 / 2 - 14.99, abs=0.5)
    assert half == gib(gpu_memory_utilization=0.5, max_num_batched_tokens=32768)
    # It reserves 512 + 1.5 x 8192 + 2 x 256 + 128 = 13,440 of the H100's 81,559 MiB.
    assert gib() == gib(gpu_memory_utilization=0.835)


def test_tensorrt_llms_fraction_is_of_what_is_free():
    def tokens(share):
        return started(name="trtllm", gpu_memory_utilization=share)[0].capacity_tokens

    assert tokens(None) == tokens(0.9) == pytest.approx(9 * tokens(0.1), rel=0.001)
    assert 60 < tokens(1) * GIB_A_TOKEN < 79.19 - 14.99


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("sglang", [1, 2, 4, 8, 12, *range(16, 257, 8), 272, 288, 300]),
        ("trtllm", [1, 2, 4, *range(8, 129, 8), 192, 256, 300]),
    ],
)
def test_only_decode_steps_have_graphs(name, sizes):
    settings, _ = started(name=name, max_num_seqs=300)
    assert graphs_for(settings, nearest_release(None, name), "hopper") == ([], sizes)
    assert padding_table([]) == []


@pytest.mark.parametrize("family", ["hopper", "blackwell"])
def test_vllms_graphs_follow_the_gpu(family):
    graphs = graphs_for(started()[0], nearest_release(None), family)
    assert graphs == graph_sizes(1024, 8192, family == "blackwell")
