"""What binds is said in the terms of the pool that it binds."""

import pytest

import dryserve
from dryserve.report.binds import WHAT_BINDS, what_binds

DECODER, ENCODER = "meta-llama/Llama-2-7b-hf", "BAAI/bge-large-en"


def result_of(model, deployment, workload=None):
    alone = {"concurrency": 1, "requests": 3, "input_tokens": 8}
    given = {"model": model, "workload": workload or alone, "deployment": deployment}
    return dryserve.simulate(given)


@pytest.mark.parametrize("device", ["L4", "Graviton4"])
@pytest.mark.parametrize("bottleneck", ["compute", "memory-bandwidth"])
def test_an_encoder_has_no_cache_and_no_prefill(device, bottleneck):
    said = what_binds(bottleneck, result_of(ENCODER, {"device": device}))
    assert "KV" not in said
    assert "prefill" not in said


@pytest.mark.parametrize("device", ["Graviton4", "CENT"])
def test_only_a_gpu_launches_kernels(device):
    result = result_of(DECODER, {"device": device})
    assert not any("kernel" in what_binds(bottleneck, result) for bottleneck in WHAT_BINDS)


@pytest.mark.parametrize(("busy", "lead"), [("L4", "Memory bandwidth"), ("CENT", "The banks")])
@pytest.mark.parametrize("devices", [("L4", "CENT"), ("CENT", "L4")])
def test_the_busy_pool_speaks_wherever_it_is_listed(devices, busy, lead):
    """One request at a time reads all the weights for each token, on either."""
    pools = [{"name": device, "device": device} for device in devices]
    traffic = {"concurrency": 1, "requests": 3, "input_tokens": 8, "pool": busy}
    result = result_of(DECODER, pools, traffic)
    assert what_binds("memory-bandwidth", result).startswith(lead)
