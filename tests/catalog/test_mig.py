"""MIG slices as devices."""

import pytest

import dryserve
from dryserve.catalog.devices import find_gpu, gpus, mig_slices

from support import refusal, scenario, simulate

SMALL = "Qwen/Qwen2.5-0.5B-Instruct"


def test_a_slice_has_its_share_of_the_card():
    piece = find_gpu("h100-sxm/1G.10gb")
    assert piece.name == "H100-SXM/1g.10gb"
    assert (piece.fp16_tflops, piece.fp8_tflops) == pytest.approx((119.9, 239.9), abs=0.1)
    assert (piece.memory_gb_per_s, piece.memory_mib) == (3350 / 8, 9.75 * 1024)
    assert (piece.tdp_watts, piece.idle_watts) == pytest.approx((100, 10))
    assert piece not in gpus()


@pytest.mark.parametrize("piece", mig_slices(), ids=lambda piece: piece.name)
def test_every_slice_serves_and_is_about_as_large_as_its_name(piece):
    named_gb = int(piece.name.rpartition(".")[2].removesuffix("gb"))
    assert 0.88 < piece.memory_mib / 1024 / named_gb < 1
    result = simulate(
        {"rate": 1, "requests": 1, "output_tokens": 2}, model=SMALL, device=piece.name
    )
    assert result.requests.completed == 1
    assert result.trust.level == "extrapolated"


def test_decode_follows_the_bandwidth_and_prefill_the_sms():
    workload = {"rate": 1, "requests": 1, "input_tokens": 2000, "output_tokens": 20}
    card, half, quarter = (
        simulate(workload, device=f"A100-SXM-80GB{profile}")
        for profile in ("", "/3g.40gb", "/2g.20gb")
    )
    # Fixed costs do not shrink, so each ratio is a little under that of the hardware.
    assert 1.7 < half.tpot_ms.mean / card.tpot_ms.mean < 2
    assert 3.3 < quarter.tpot_ms.mean / card.tpot_ms.mean < 4
    assert 2.2 < half.ttft_ms.mean / card.ttft_ms.mean < 108 / 42


def test_engine_defaults_follow_the_slices_memory():
    assert simulate(device="H100-SXM/3g.40gb").engine.max_num_seqs == 256
    assert simulate(device="H100-SXM/7g.80gb").engine.max_num_seqs == 1024


@pytest.mark.parametrize(
    ("keys", "own", "usd_per_hour"),
    [
        ({}, {}, 2.69 * 2 / 7),
        ({"buy": "spot"}, {}, 1.25 * 2 / 7),
        ({}, {"H100-SXM": 7}, 2),
        ({}, {"H100-SXM": 7, "h100-sxm/2g.20gb": 3}, 3),
    ],
)
def test_the_price_is_a_share_of_the_cards_unless_it_has_its_own(keys, own, usd_per_hour):
    given = scenario(model=SMALL, device="H100-SXM/2g.20gb", **keys)
    result = dryserve.simulate(given | {"prices": {"usd_per_gpu_hour": own}})
    assert result.cost.usd_per_hour == pytest.approx(usd_per_hour)
    assert any("Others use the rest of the card" in note for note in result.assumptions)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"device": "H100-SXM/1g.5gb"}, "It has 1g.10gb, 1g.20gb, 2g.20gb, 3g.40gb, 4g.40gb, 7g"),
        ({"device": "L4/1g.5gb"}, "no MIG slices of L4, only of A100-SXM-40GB"),
        ({"device": "H100-SMX/1g.10gb"}, "H100-SXM"),
        ({"device": "H100-SXM/3g.40gb", "tp": 2}, "deployment.tp cannot be 2 on H100-SXM/3g.40gb"),
        ({"device": "H100-SXM/3g.40gb", "pp": 2}, "deployment.pp cannot be 2 on H100-SXM/3g.40gb"),
        ({"device": "H100-SXM/1g.10gb"}, "cannot span MIG slices: use a larger one"),
    ],
)
def test_what_mig_cannot_do_is_refused(keys, message):
    assert message in refusal(**keys)


def test_own_prices_are_for_gpus_and_stand_for_spot_ones_too():
    given = scenario(buy="spot") | {"prices": {"usd_per_gpu_hour": {"H100-SXM": 7}}}
    result = dryserve.simulate(given)
    assert result.cost.usd_per_hour == 7
    assert any("is taken as the spot price" in note for note in result.assumptions)
    with pytest.raises(dryserve.InputError, match="Xeon-6975P-C is not a GPU"):
        dryserve.simulate(given | {"prices": {"usd_per_gpu_hour": {"xeon-6975p-c": 1}}})
