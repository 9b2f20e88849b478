import pytest

from dryserve import InputError
from dryserve.catalog.devices import find_gpu, gpus
from dryserve.catalog.models import find_model, models
from dryserve.catalog.prices import lowest_price, prices

from catalog.sources import table
from support import shared, simulate


def test_every_gpu_matches_its_source():
    rows = [row for row in table(shared("catalog/devices.csv")) if row["kind"] == "gpu"]
    assert [gpu.name for gpu in gpus()] == [row["device"] for row in rows]
    for gpu, row in zip(gpus(), rows, strict=True):
        assert (gpu.fp16_tflops, gpu.memory_gb_per_s) == (
            float(row["fp16_tflops"]),
            float(row["mem_bw_gbs"]),
        )


@pytest.mark.parametrize("gpu", gpus(), ids=lambda gpu: gpu.name)
def test_every_gpu_serves(gpu):
    assert simulate(model="Llama-3.2-1B-Instruct", device=gpu.name, tp=2).requests.completed == 1


@pytest.mark.parametrize("model", models(), ids=lambda model: model.name)
def test_every_model_is_served(model):
    workload = {"rate": 1, "requests": 2, "input_tokens": 100}
    tp = next(tp for tp in (1, 2, 4, 8) if model.weight_bytes(tp) < 200e9)
    length = min(1024, model.context)
    result = simulate(workload, model=model.name, device="B300", tp=tp, max_model_len=length)
    assert result.tokens.output == (0 if model.pooling else 256)


def test_known_sizes():
    assert find_model("Qwen/Qwen3-32B")[0].kv_bytes_per_token() == 262_144
    assert find_model("Qwen/Qwen3-32B-AWQ")[0].weight_bytes() / 2**30 == pytest.approx(
        18.0, abs=0.02
    )
    # Past one KV head for each GPU, more GPUs save nothing.
    assert [find_model("Qwen2.5-7B-Instruct")[0].kv_bytes_per_token(tp) for tp in (1, 4, 28)] == [
        57_344,
        14_336,
        14_336,
    ]


def test_letter_case_does_not_matter_but_a_partial_name_is_not_guessed():
    assert find_gpu("h100-sxm").name == "H100-SXM"
    assert find_model("qwen3-8b")[0].name == "Qwen/Qwen3-8B"
    with pytest.raises(InputError, match="Did you mean H100-SXM or H100-PCIe or H100-NVL"):
        find_gpu("H100")


def test_prices_are_per_gpu_and_the_lowest():
    assert {price.device for price in prices()} <= {gpu.name for gpu in gpus()}
    assert lowest_price("H100-SXM").usd_per_gpu_hour == 2.69
    assert lowest_price("GB200").usd_per_gpu_hour == 108.16 / 4
    assert lowest_price("H20") is None
