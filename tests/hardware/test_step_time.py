"""Dense steps, number formats and links."""

import pytest
from hypothesis import assume, given, settings, strategies as st
from msgspec.structs import replace

from dryserve.catalog.devices import find_gpu, gpus
from dryserve.catalog.models import models
from dryserve.hardware.gpu.constants import constants
from dryserve.hardware.gpu.formats import arithmetic
from dryserve.hardware.gpu.link import link_of
from dryserve.hardware.gpu.rates import rates
from dryserve.hardware.gpu.splits import split_problem
from dryserve.hardware.step import LIMIT_NAMES

from hardware.pricing import BYTES, FLOPS, ROUND, model_of, seconds, shape_of, timer_of
from support import LLAMA_8B, LLAMA_70B, simulate

BITS = {"bf16": 16, "fp8": 8, "int8": 8, "int4": 4, "mxfp4": 4, "nvfp4": 4}


@settings(max_examples=1500)
@given(
    st.sampled_from([model.name for model in models() if not model.pooling]),
    st.sampled_from(gpus()),
    st.sampled_from([1, 2, 4, 8]),
    st.booleans(),
    st.sampled_from(list(BITS)),
    st.lists(
        st.tuples(st.just(1) | st.integers(1, 16384), st.integers(0, 130_000)),
        min_size=1,
        max_size=40,
    ),
)
def test_no_step_beats_the_datasheet(name, gpu, tp, by_expert, dtype, chunks):
    model = model_of(name, dtype, kv_dtype="16-bit")
    assume(not split_problem(model, tp))
    in_head = model.vocab * model.hidden
    in_layers = model.active_parameters - in_head * (1 if model.tied_embeddings else 2)
    sees_all = model.attention_layers - (model.window.layers if model.window else 0)
    if model.latent and model.latent.indexer:
        sees_all = 0
    pairs = sum(new * computed + new * (new + 1) / 2 for new, computed in chunks)
    value_dim = model.latent.value_dim if model.latent else model.head_dim
    other_flops = 2 * in_head * len(chunks)
    other_flops += 2 * sees_all * model.heads * (model.head_dim + value_dim) * pairs
    peaks = {"fp8": gpu.fp8_tflops, "int8": gpu.int8_tops, "nvfp4": gpu.fp4_tflops}
    peak = max(gpu.fp16_tflops, (peaks | {"mxfp4": gpu.fp4_tflops}).get(dtype) or 0)
    layer_flops = 2 * in_layers * sum(new for new, _ in chunks)
    compute_s = (layer_flops / peak + other_flops / gpu.fp16_tflops) / 1e12 / tp
    kv_bytes = sees_all * model.layer_kv_bytes() * sum(new + computed for new, computed in chunks)
    weight_bytes = in_layers * BITS[dtype] / 8 + 2 * in_head
    memory_s = (weight_bytes + kv_bytes) / (gpu.memory_gb_per_s * 1e9) / tp

    timer = timer_of(model, gpu.name, tp, ep=tp if by_expert else 1, table=constants())
    assert seconds(timer, chunks) >= max(compute_s, memory_s)


def test_one_decode_step_matches_hand_arithmetic():
    """Llama 3.1 8B, at 1,000 tokens of context."""
    weights = 2 * (6.9793e9 + 0.52534e9)
    elementwise = 32 * 2 * (8 * 4096 + 2 * 5120 + 3 * 14336)
    fixed_s = 32 * (4 * 4 + 2 * 2 * 2 + 10) * 1e-6  # GEMMs, small kernels and attention.
    timer = timer_of(model_of(LLAMA_8B))
    found_s, limit = timer.price(shape_of(timer, [(1, 999)]), 1)
    read_s = (weights + 1000 * 131_072 + elementwise + 20 * 128_256) / BYTES
    assert found_s == pytest.approx(read_s + fixed_s, rel=1e-4)
    assert LIMIT_NAMES[limit] == "memory-bandwidth"


def test_one_prefill_step_matches_hand_arithmetic():
    """Llama 3.1 70B on four GPUs, 8,192 tokens."""
    gemm_s = 2 * 68.451e9 * 8192 / 4 / FLOPS
    attention_s = 80 * 4 * 2048 * 8192 * 8193 / 2 / FLOPS
    link_s = 160 * (6e-6 + 8192 * 8192 * 2 * 1.5 / (450e9 * 0.7))
    elementwise_s = 8192 * 80 * 2 * (8 * 8192 + 2 * 2304 + 3 * 7168) / BYTES
    head_s = 2 * 128_256 * 8192 / 4 / BYTES
    fixed_s = 80 * 34e-6
    timer = timer_of(model_of(LLAMA_70B), tp=4)
    found_s, limit = timer.price(shape_of(timer, [(8192, 0)]), 8192)
    total_s = gemm_s + attention_s + link_s + elementwise_s + head_s + fixed_s
    assert found_s == pytest.approx(total_s, rel=2e-4)
    assert LIMIT_NAMES[limit] == "compute"


def test_a_sorting_sampler_pays_for_each_logit():
    plain, sorting = (timer_of(model_of(LLAMA_8B), sorts_logits=flag) for flag in (False, True))
    batch = [(1, 10)] * 50
    extra_s = seconds(sorting, batch) - seconds(plain, batch)
    assert extra_s == pytest.approx(50 * 128_256 * (400 - 20) / BYTES)


def test_amd_rates_match_hand_arithmetic():
    model = model_of(LLAMA_8B, "fp8", unquantised_share=0.25)
    found = rates(model, find_gpu("MI300X"), 4, table=ROUND)
    wide, narrow = 1307e12 * 0.25, 2615e12 * 0.25
    assert found.gemm.flops_per_s == pytest.approx(1 / (0.25 / wide + 0.75 / narrow))
    assert found.gemm.bytes_per_s == pytest.approx(5300e9 * 0.4)
    assert found.gemm.fixed_s == pytest.approx(12e-6)
    # A link to each of the three peers.
    assert found.link.all_reduce_s(1e8) == pytest.approx(18e-6 + 1.5e8 / (3 * 64e9 * 0.7))


def test_an_all_reduce_takes_what_was_timed_and_pcie_is_slower():
    def us(device, tp, size_bytes, drift_us=0):
        fitted = replace(ROUND.fitted, shared=replace(ROUND.fitted.shared, drift_us=drift_us))
        link = link_of(find_gpu(device), tp, replace(constants(), fitted=fitted))
        return link.all_reduce_s(size_bytes) * 1e6

    # The largest of eight normal draws averages 1.424 standard deviations.
    assert us("H100-SXM", 8, 2**20, drift_us=10) == pytest.approx(14.97 + 14.24, rel=0.01)
    assert us("H100-SXM", 8, 2**20) == pytest.approx(14.97)
    assert us("H100-SXM", 8, 2**21) == pytest.approx(19.39, rel=0.05)  # Timed, but not a knot.
    assert us("H100-SXM", 8, 2**28) == pytest.approx(1091, rel=0.05)
    assert us("L40S", 2, 2**24) == pytest.approx(891.88)
    # The same chip without NVLink borrows no timings from it.
    assert us("H100-PCIe", 2, 2**24) == us("RTX-PRO-6000-Server", 2, 2**24) == pytest.approx(474.94)
    assert us("A40", 4, 2**24) == us("L40S", 4, 2**24) == pytest.approx(us("T4", 4, 2**24) / 2)


def test_outside_a_graph_a_small_step_waits_for_the_launches():
    def eager(name):
        timer = timer_of(model_of(name))
        found_s, limit = timer.price(shape_of(timer, [(2, 0)]), 0)
        return found_s, LIMIT_NAMES[limit]

    assert eager(LLAMA_8B) == (pytest.approx(32 * 800e-6, rel=1e-3), "host-cpu")
    assert eager("Qwen/Qwen3-30B-A3B") == (pytest.approx(48 * 1200e-6, rel=1e-3), "host-cpu")


@pytest.mark.parametrize(
    ("dtype", "device", "peak_tflops"),
    [
        ("fp8", "H100-SXM", 1979),
        ("fp8", "A100-SXM-80GB", None),
        ("int8", "A100-SXM-80GB", 624),
        ("int4", "B200", None),
        ("nvfp4", "B200", 9000),
        ("nvfp4", "H100-SXM", None),
        ("nvfp4", "MI355X", None),
        ("mxfp4", "B200", 4500),
        ("mxfp4", "MI355X", 5033),
        ("mxfp4", "H200", None),
    ],
)
def test_a_format_that_the_gpu_cannot_compute_in_saves_bandwidth_only(dtype, device, peak_tflops):
    wide, narrow = model_of("Qwen/Qwen3-8B"), model_of("Qwen/Qwen3-8B", dtype)
    gpu = find_gpu(device)

    def speed_up(chunk):
        before_s, after_s = (seconds(timer_of(model, device), [chunk]) for model in (wide, narrow))
        return before_s / after_s

    assert arithmetic(narrow, gpu).peak_tflops == (peak_tflops or gpu.fp16_tflops)
    assert speed_up((1, 100)) > 1.4
    if peak_tflops:
        assert speed_up((8192, 0)) > 1.3
    else:
        assert speed_up((8192, 0)) == pytest.approx(1, abs=0.001)
    notes = simulate(model="Qwen/Qwen3-8B", device=device, weight_dtype=dtype).assumptions
    assert any("save only memory traffic" in note for note in notes) == (not peak_tflops)


def test_a_weight_only_checkpoint_computes_in_16_bits_on_any_gpu():
    model = model_of("Qwen/Qwen3-8B", "fp8", weight_only=True)
    assert arithmetic(model, find_gpu("H100-SXM")).peak_tflops == 989.5


def test_fp8_kv_halves_what_attention_reads():
    def kv_s(kv_dtype):
        timer = timer_of(model_of(LLAMA_8B, kv_dtype=kv_dtype))
        return seconds(timer, [(1, 100_999)]) - seconds(timer, [(1, 999)])

    assert kv_s("fp8") == pytest.approx(100_000 * 65_536 / BYTES, rel=1e-3)


def test_the_constants_name_real_gpus_and_families():
    table = constants()
    assert set(table.kernels) - {"median"} <= {gpu.name for gpu in gpus()}
    assert {gpu.timed_like for gpu in gpus()} - {None} <= set(table.kernels)
    assert {*table.fitted.untimed, *table.fitted.power} <= {gpu.family for gpu in gpus()}


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"device": "A10", "tp": 2}, "A10 borrows the all-reduce timings of L40S."),
        ({"device": "A40"}, "Only some kernels were timed on A40. The rest are A100-SXM-80GB's."),
        ({"device": "MI300X"}, "rest on runs of one model"),
        ({"device": "B300", "weight_dtype": "int8"}, "B300 is slower in int8 than in bf16"),
    ],
)
def test_a_result_says_where_its_rates_are_weak(keys, note):
    assert any(note in each for each in simulate(**keys).assumptions)
    assert not any(note in each for each in simulate().assumptions)


def test_the_fitted_factor_lifts_no_narrow_gemm_past_its_timing_and_the_16_bit_share():
    gpu = find_gpu("RTX-PRO-6000-Server")
    found = rates(model_of("Qwen/Qwen3-8B", "fp8"), gpu, 1).gemm.flops_per_s
    timed = constants().kernels[gpu.name].gemm["8-bit"].flops
    assert found == pytest.approx(timed * gpu.fp8_tflops * 1e12)
