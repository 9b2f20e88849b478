import pytest

from dryserve.catalog.devices import find_gpu, gpus
from dryserve.hardware.gpu.power import draw_of, idle_watts

from hardware.pricing import ROUND
from support import LLAMA_70B, simulate

SMALL = "Qwen/Qwen3-0.6B"


def test_a_steps_energy_matches_hand_arithmetic_and_stops_at_the_tdp():
    draw = draw_of(find_gpu("H100-SXM"), ROUND.fitted)
    share = 0.3 * 0.8 + 0.1 * 0.2 + 0.6 * 0.1 + 0.4 * 0.5
    assert draw.joules_above_idle(1, 0.1, 0.5, 0.2) == pytest.approx((700 - 70) * share)
    assert draw.joules_above_idle(1, 1, 1, 0) == 700 - 70


def test_a_sleeping_cards_reading_is_not_a_servers_idle_draw():
    assert idle_watts(find_gpu("H100-SXM")) == 70
    assert idle_watts(find_gpu("L40S")) == idle_watts(find_gpu("RTX-3090")) == 0.13 * 350


@pytest.mark.parametrize(("split", "gpu_count"), [({"tp": 4}, 4), ({"tp": 2, "pp": 4}, 8)])
def test_every_gpu_draws_its_idle_power_between_requests(split, gpu_count):
    rare = {"rate": 0.0001, "burstiness": float("inf"), "requests": 2, "output_tokens": 2}
    result = simulate(rare, model=LLAMA_70B, **split)
    assert result.energy.mean_watts == pytest.approx(70 * gpu_count, rel=1e-3)
    assert result.energy.joules_per_output_token == pytest.approx(
        70 * gpu_count * 1e4 / 4, rel=1e-3
    )


@pytest.mark.parametrize("gpu", gpus(), ids=lambda gpu: gpu.name)
def test_power_lies_between_idle_and_tdp_and_batching_saves_energy(gpu):
    lone, busy = (
        simulate(
            {"concurrency": n, "requests": n, "output_tokens": 50}, model=SMALL, device=gpu.name
        )
        for n in (1, 32)
    )
    assert idle_watts(gpu) < lone.energy.mean_watts < busy.energy.mean_watts <= gpu.tdp_watts
    assert busy.energy.joules_per_output_token < lone.energy.joules_per_output_token


def test_with_no_output_there_is_no_energy_per_token():
    energy = simulate({"rate": 1, "requests": 3, "input_tokens": 999}, max_model_len=512).energy
    assert (energy.mean_watts, energy.joules_per_output_token) == (pytest.approx(70), None)


@pytest.mark.parametrize(("device", "says"), [("L40S", True), ("H200", False), ("B200", False)])
def test_a_generation_with_no_measured_power_says_so(device, says):
    assert any("Hopper's curve" in note for note in simulate(device=device).assumptions) == says
