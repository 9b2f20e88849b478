import pytest
from msgspec.structs import replace
from on_cpus import LLAMA_CPP, server, shape_of, step_s

from dryserve.catalog.cpus import cpus
from dryserve.catalog.models import find_model
from dryserve.hardware.cpu.speeds import Speeds
from dryserve.hardware.cpu.step_time import CpuTimer
from dryserve.hardware.cpu.weights import weight_bytes
from dryserve.hardware.cpu.work import work_of
from dryserve.hardware.step import COMPUTE, MEMORY_BANDWIDTH

from support import LLAMA_8B, simulate

LLAMA_7B = "meta-llama/Llama-2-7b-hf"
MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"
FREE = Speeds(**dict.fromkeys(Speeds.__struct_fields__, 0.0) | {"sharpness": 2.0, "threads": 1})


def model_in(name, dtype):
    return replace(find_model(name)[0], weight_dtype=dtype)


def timer_with(name=LLAMA_8B, pass_tokens=512, **speeds):
    """All other work is free."""
    return CpuTimer(work_of(model_in(name, "bf16")), replace(FREE, **speeds), pass_tokens)


@pytest.mark.parametrize(
    ("name", "reported"),  # By llama-bench, for published files.
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", 103_668_480),  # No K-block divides its rows.
        (LLAMA_7B, 4_080_263_168),
        ("meta-llama/Llama-3.3-70B-Instruct", 42_512_531_712 - 256),  # Less its rotary factors.
    ],
)
def test_q4_k_m_files_have_their_real_size(name, reported):
    assert weight_bytes(model_in(name, "q4_k_m")).total == reported


def test_q8_0_takes_34_bytes_for_32_weights_and_leaves_the_norms():
    norms = 65 * 4096
    expected = (6_738_415_616 - norms) * 34 / 32 + 4 * norms
    assert weight_bytes(model_in(LLAMA_7B, "q8_0")).total == expected


def test_a_decode_reads_the_layers_the_head_and_the_cache_but_not_the_input_table():
    seconds, limit = timer_with(read_byte_s=1.0).price(shape_of((1, 1000)), 0)
    layers = 32 * (2 * 4096 * 4096 + 2 * 4096 * 1024 + 3 * 4096 * 14336)
    assert seconds == 2 * (layers + 128_256 * 4096) + 1000 * 131_072
    assert limit == MEMORY_BANDWIDTH


def test_a_prefill_multiplies_every_token_by_the_layers_and_one_by_the_head():
    seconds, limit = timer_with(LLAMA_7B, flop_s=1.0).price(shape_of((700, 700)), 0)
    assert seconds == 2 * (700 * 32 * (4 * 4096**2 + 3 * 4096 * 11008) + 32_000 * 4096)
    assert limit == COMPUTE


def test_attention_costs_four_flops_for_each_pair_and_dimension():
    seconds, _ = timer_with(attention_flop_s=1.0).price(shape_of((100, 100)), 0)
    assert seconds == 32 * 5050 * 4 * 4096


def test_a_lone_decode_cannot_use_more_threads_than_it_has_heads():
    few, many = (timer_with(attention_flop_s=1 / n, threads=n) for n in (32, 128))
    assert few.price(shape_of((1, 999)), 0) == many.price(shape_of((1, 999)), 0)


@pytest.mark.parametrize(("tokens", "passes"), [(128, 1), (129, 2), (512, 4)])
def test_each_micro_batch_is_a_pass(tokens, passes):
    assert timer_with(pass_tokens=128, pass_s=1.0).price(shape_of((tokens, tokens)), 0)[0] == passes


def test_a_batch_reads_the_experts_that_its_tokens_pick():
    timer, expert = timer_with(MIXTRAL, read_byte_s=1.0), 2 * 32 * 3 * 4096 * 14336
    one, two = (timer.price(shape_of(*[(1, 0)] * n), 0)[0] for n in (1, 2))
    assert two - one == pytest.approx(1.5 * expert)  # Of its two, each is new 6 times in 8.


def test_a_window_stops_attention_from_growing():
    mistral = server(model="mistralai/Mistral-7B-v0.1")
    assert step_s(mistral, (1, 1000)) < step_s(mistral, (1, 5000)) == step_s(mistral, (1, 30_000))


def test_each_sequence_of_a_recurrent_model_reads_and_writes_its_state():
    name = "nvidia/Nemotron-H-56B-Base-8K"
    timer, state = timer_with(name, read_byte_s=1.0), find_model(name)[0].recurrent
    one, two = (timer.price(shape_of(*[(1, 0)] * n), 0)[0] for n in (1, 2))
    assert two - one == 2 * state.layers * state.state_bytes()


@pytest.mark.parametrize("cpu", cpus(), ids=lambda cpu: cpu.name)
@pytest.mark.parametrize(
    ("engine", "dtype", "least_bytes"),
    [
        ("llama.cpp", "q4_k_m", 0.5625),
        ("llama.cpp", "q8_0", 1),
        ("llama.cpp", "fp16", 2),
        ("vllm", "bf16", 2),
        ("vllm", "int8", 1),
    ],
)
def test_no_step_beats_the_bandwidth_or_the_peak(cpu, engine, dtype, least_bytes):
    weights = 6.9e9  # In the layers.
    peak = cpu.bf16_per_cycle if least_bytes == 2 else cpu.int8_per_cycle
    for cores, gb_per_s in ((2, 5000), (cpu.cores, 3)):
        keys = {"cores": cores, "memory_gb_per_s": gb_per_s}
        replica = server(cpu.name, name=engine, weight_dtype=dtype, cpu=keys)
        assert step_s(replica, (1, 1)) > weights * least_bytes / (gb_per_s * 1e9)
        assert step_s(replica, (512, 512)) > 1024 * weights / (cores * cpu.max_ghz * 1e9 * peak)


def test_decode_follows_bandwidth_and_prefill_follows_cores():
    def times(cores, gb_per_s):
        keys = {"cores": cores, "memory_gb_per_s": gb_per_s}
        replica = server("EPYC-9R45", cpu=keys, **LLAMA_CPP)
        return step_s(replica, (1, 100)), step_s(replica, (512, 512))

    (decode, prefill), faster, wider = times(16, 30), times(16, 60), times(32, 30)
    assert (decode / faster[0], prefill / faster[1]) == pytest.approx((2, 1), rel=0.1)
    assert (decode / wider[0], prefill / wider[1]) == pytest.approx((1, 2), rel=0.15)


def test_amx_prefills_several_times_faster_than_avx512():
    ice_lake, with_amx = (
        step_s(server(device, cpu={"cores": 8}, **LLAMA_CPP), (512, 512))
        for device in ("Xeon-8375C", "Xeon-8488C")
    )
    assert 2.5 < ice_lake / with_amx < 5  # Measured: 3.6.


def test_llama_cpp_multiplies_experts_without_amx():
    ice_lake, with_amx = (
        step_s(server(device, model=MIXTRAL, cpu={"cores": 8}, **LLAMA_CPP), (512, 512))
        for device in ("Xeon-8375C", "Xeon-8488C")
    )
    assert 0.9 < ice_lake / with_amx < 1.3  # The experts have 89% of the products.


@pytest.mark.parametrize(("device", "peaks"), [("Xeon-8375C", 4), ("Xeon-8488C", 2)])
def test_vllm_multiplies_int8_as_much_faster_as_its_peak_is(device, peaks):
    wide, narrow = (server(device, weight_dtype=dtype).timer() for dtype in ("bf16", "int8"))
    assert wide.product_s_per_token / narrow.product_s_per_token == pytest.approx(peaks)


def test_spanning_numa_nodes_costs_llama_cpp_and_vllm_needs_tp_to_use_them():
    def decode_s(nodes, **keys):
        share = {"cores": 48, "memory_gb_per_s": 240, "numa_nodes": nodes}
        return step_s(server(cpu=share, **keys), (1, 100))

    assert decode_s(2, **LLAMA_CPP) > 1.3 * decode_s(1, **LLAMA_CPP)
    assert decode_s(2) > 1.7 * decode_s(1)
    assert decode_s(2, tp=2) == pytest.approx(decode_s(1), rel=0.1)


def test_slowdown_stretches_the_steps():
    usual, slow = (simulate(device="Graviton4", slowdown=n, **LLAMA_CPP) for n in (1, 2))
    assert slow.tpot_ms.mean == pytest.approx(2 * usual.tpot_ms.mean, rel=1e-3)


def test_power_is_the_cores_share_of_the_socket():
    quarter = {"device": "Graviton4", "cpu": {"cores": 24}, **LLAMA_CPP}  # Of 300 W.
    busy = simulate({"concurrency": 2, "requests": 4}, **quarter)
    idle = simulate({"rate": 1e-5, "burstiness": float("inf"), "requests": 3}, **quarter)
    assert busy.energy.mean_watts == pytest.approx(0.9 * 75, rel=0.02)
    assert idle.energy.mean_watts == pytest.approx(0.3 * 75, rel=0.02)
    assert any("No CPU's power was measured" in note for note in busy.assumptions)


@pytest.mark.parametrize("keys", [{}, {"name": "llama.cpp", "weight_dtype": "q8_0"}])
def test_an_encoder_has_no_head_and_takes_longer_than_its_arithmetic(keys):
    name = "BAAI/bge-large-en"
    assert server(model=name, **keys).work.head_flops == 0
    workload = {"concurrency": 1, "requests": 1, "input_tokens": 500}
    result = simulate(workload, model=name, device="EPYC-7R13", cpu={"cores": 4}, **keys)
    flops = 24 * (2 * 12 * 1024**2 * 500 + 4 * 1024 * 500**2)
    assert 1 < result.e2e_ms.mean / (1000 * flops / (4 * 3.6e9 * 64)) < 15
