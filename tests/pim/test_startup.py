"""Which system starts, and what is refused or warned of."""

import pytest

import dryserve
from dryserve.catalog.models import find_model
from dryserve.catalog.pims import pims
from dryserve.hardware.pim.layouts import pim_layouts
from dryserve.scenario.pim import PimSystem

from pim.parts import at_once, cent, refused, served, started


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        ({"size": "7b"}, "32 x CENT (block pipeline)"),
        ({"size": "13b"}, "20 x CENT (block pipeline)"),  # 40 blocks, two on each.
        ({"size": "70b"}, "27 x CENT (block pipeline)"),
        ({"model": "Llama-3.1-405B"}, "63 x CENT (block pipeline)"),  # Three blocks are 17.8 GiB.
        ({"tp": 5}, "30 x CENT (6 groups of 5)"),  # vLLM would refuse this tp.
        ({"tp": 64}, "64 x CENT (1 group of 64)"),
    ],
)
def test_the_default_system_has_no_idle_device(keys, label):
    server, warnings = started(**keys)
    assert server.label == label
    assert not any("hold no block" in warning for warning in warnings)


def test_a_result_says_what_it_is_and_what_was_assumed():
    result = served(workload=at_once(1, 2, 2))
    assert any("has not been built" in w and "simulator" in w for w in result.warnings)
    assert any("The system is 32 x CENT" in note for note in result.assumptions)
    assert any("fp16 weights are taken as bf16" in note for note in result.assumptions)
    assert not any("datasheets" in note for note in result.assumptions)
    assert result.trust.level == "extrapolated"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"size": "70b", "pim": {"devices": 32}}, "5 of the 32 devices hold no block"),
        ({"max_model_len": 8192}, "beyond the 4,096 tokens"),
        ({"max_num_seqs": 256}, "max_num_seqs is 32, not 256"),
        ({"tp": 8, "pim": {"devices": 8}, "max_model_len": 10**6}, "max_model_len is 52,764"),
        ({"pim": {"quirks": True}}, "quirks is on"),
        ({"pim": {"devices": 1, "quirks": True}}, "every slot gets its 4,096"),
        ({"model": "Llama-3.1-8B", "pim": {"devices": 1}}, "need 2.0 GiB"),
        ({"model": "Qwen2.5-0.5B"}, "heads of 64 values and fewer than 8 KV heads"),
        (
            {"pim": {"quirks": True, "power": {"core_mw": 4, "read_mw": 400}}},
            "With deployment.pim.quirks, nothing depends on deployment.pim.power.core_mw.",
        ),
        (
            {"pim": {"cost": {"volume": 10}}, "usd_per_hour": 1},
            "With deployment.usd_per_hour, nothing depends on deployment.pim.cost.volume.",
        ),
        (
            {"pim": {"cost": {"volume": 10}}, "owned": {"purchase_usd": 9000}},
            "With deployment.owned.purchase_usd, nothing depends on",
        ),
        ({"model": "gpt2"}, "an MLP without a gate"),
    ],
)
def test_warnings(keys, words):
    assert any(words in warning for warning in started(**keys)[1])


def test_keys_that_say_what_it_does_anyway_are_taken_without_a_word():
    keys = {"enable_prefix_caching": False, "async_scheduling": False, "weight_dtype": "bf16"}
    assert len(started(**keys)[1]) == 1


def test_a_window_that_no_request_outgrows_is_full_attention():
    assert started(model="Mistral-7B-v0.1", max_model_len=4096)[0].settings.max_model_len == 4096


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"pp": 2}, "deployment.pp does not apply to CENT"),
        ({"ep": 2}, "deployment.ep does not apply to CENT"),
        ({"block_size": 16}, "deployment.engine.block_size does not apply"),
        ({"enable_prefix_caching": True}, "enable_prefix_caching does not apply"),
        ({"kv_cache_dtype": "fp8"}, "kv_cache_dtype does not apply"),
        ({"name": "sglang"}, "engine.name does not apply"),
        ({"weight_dtype": "int4"}, "computes in bf16 only"),
        ({"model": "Mixtral-8x7B-v0.1"}, "a mixture of experts"),
        ({"model": "DeepSeek-V2-Lite"}, "latent attention"),
        ({"model": "Nemotron-H-56B-Base-8K"}, "recurrent layers"),
        ({"model": "gemma-2-9b"}, "a window of 4,096 tokens"),
        ({"model": "e5-small-v2"}, "encoder"),
        ({"tp": 2, "pim": {"mapping": "block_pipeline"}}, "never spans devices"),
        ({"tp": 3, "pim": {"devices": 8}}, "These do: 1, 2, 4, 8."),
        ({"pim": {"devices": 65}}, "one switch takes 64"),
        ({"tp": 128}, "deployment.tp is 128, but one switch takes 64"),
        # A block of 1.59 GiB needs four channels, so eight fit on a device.
        ({"size": "70b", "pim": {"devices": 9}}, "devices that would fit are 10."),
        ({"size": "70b", "pim": {"memory": {"rows_per_bank": 64}}}, "No number behind one switch"),
    ],
)
def test_refusals(keys, words):
    assert words in refused(**keys)


def layouts(given=None, tps=None):
    found = pim_layouts(find_model("Llama-2-70b-hf")[0], pims()[0], given, tps)
    return [tuple(layout.values()) for layout in found]


def test_pipelines_worth_searching_leave_no_device_idle():
    # With 4, 5, 6, 8, 10 and 16 channels a block, a device holds 8, 6, 5, 4, 3 and 2 of the 80.
    found = layouts(PimSystem(mapping="block_pipeline"))
    assert [devices for devices, _, _ in found] == [10, 14, 16, 20, 27, 40]


def test_layouts_keep_to_what_is_fixed():
    groups = [(20, "device_group", tp) for tp in (1, 2, 4, 5, 10, 20)]
    assert layouts(PimSystem(devices=20)) == [(20, "block_pipeline", 1), *groups]
    assert layouts(tps=[12]) == [(n, "device_group", 12) for n in (12, 24, 48, 60)]
    assert layouts(PimSystem(devices=4)) == []


def test_every_layout_starts():
    for devices, mapping, tp in layouts():
        server, _ = started("70b", tp=tp, pim={"devices": devices, "mapping": mapping})
        assert server.placement.devices_used == devices


def test_a_price_for_each_gpu_is_refused_for_cent():
    with pytest.raises(dryserve.InputError, match="CENT is not a GPU"):
        dryserve.simulate(cent() | {"prices": {"usd_per_gpu_hour": {"CENT": 3}}})
