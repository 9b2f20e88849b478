import pytest
from on_cpus import GIB, LLAMA_CPP, server, started

from dryserve import InputError
from dryserve.catalog.cpus import cpus
from dryserve.hardware.cpu.constants import cpu_constants
from dryserve.hardware.cpu.machine import usual_read_gb_per_s
from dryserve.scenario.schema import Prices

from support import LLAMA_70B, detailed, refusal, simulate

KV_BYTES = 131_072  # For a token of Llama 3.1 8B.
DEEPSEEK = "deepseek-ai/DeepSeek-V2-Lite"
ENCODER = "BAAI/bge-large-en"


def assumed(replica):
    return " ".join(replica.assumptions(None))


def test_with_no_keys_a_replica_is_one_socket():
    replica = server()
    machine = replica.share.machine
    assert (machine.cores, machine.numa_nodes) == (48, 1)
    assert machine.read_gb_per_s == pytest.approx(236.8)
    for key in ("cpu.cores", "cpu.memory_gb_per_s", "cpu.memory_gib"):
        assert key in assumed(replica)


def test_given_keys_are_not_assumed():
    replica = server(cpu={"cores": 8, "memory_gb_per_s": 70, "memory_gib": 64})
    assert replica.share.machine.read_gb_per_s == 70
    assert "deployment.cpu" not in assumed(replica)


def test_bandwidth_grows_with_cores_until_a_numa_node_has_no_more():
    def gb_per_s(cores):
        return server("Xeon-6975P-C", cpu={"cores": cores}).share.machine.read_gb_per_s

    assert gb_per_s(2) == pytest.approx(2 * gb_per_s(1), rel=0.02)
    assert gb_per_s(16) == pytest.approx(170, rel=0.1)  # As two clouds' VMs read.
    assert gb_per_s(32) == pytest.approx(610.5 / 3)
    assert gb_per_s(192) == pytest.approx(2 * 610.5)


@pytest.mark.parametrize("cpu", cpus(), ids=lambda cpu: cpu.name)
def test_another_core_adds_bandwidth_and_none_beats_the_channels(cpu):
    rates = [usual_read_gb_per_s(cpu, n, cpu_constants()) for n in range(1, 2 * cpu.cores + 1)]
    assert rates == sorted(rates)
    assert rates[cpu.cores - 1] < cpu.memory_gb_per_s
    assert rates[-1] == pytest.approx(2 * rates[cpu.cores - 1])


@pytest.mark.parametrize(
    ("keys", "prices", "spot", "usd"),
    [
        ({"instance": "m7i.4xlarge"}, Prices(), False, 0.8064),
        ({"instance": "m7i.4xlarge"}, Prices(), True, None),
        ({"instance": "m7i.4xlarge"}, Prices(provider="gcp"), False, None),
        ({"cores": 7}, Prices(), False, 0.714),  # c7i.4xlarge
        ({"cores": 7, "memory_gib": 60}, Prices(), False, 0.8064),
        ({"cores": 2}, Prices(), False, 0.4032),  # Those with 16 GiB cannot hold the model.
        ({"cores": 7}, Prices(provider="gcp"), False, 1.1088),
        ({"cores": 7}, Prices(), True, 0.2717),
        ({"cores": 7, "memory_gib": 5000}, Prices(), False, None),
    ],
)
def test_the_price_is_that_of_the_cheapest_instance_that_would_do(keys, prices, spot, usd):
    rental = server(cpu=keys).rental(prices, spot)
    assert (rental and rental.usd_per_hour) == usd


@pytest.mark.parametrize(
    ("keys", "usd"),
    [
        ({**LLAMA_CPP, "max_model_len": 2048}, 0.357),  # 4.6 GiB and 1: c7i.2xlarge has 16.
        ({**LLAMA_CPP, "max_model_len": 8192, "max_num_seqs": 40}, 0.8064),  # And 40.
        ({"kv_cache_memory_bytes": 100 * GIB}, 1.6128),
    ],
)
def test_the_priced_instance_holds_the_cache_that_was_asked_for(keys, usd):
    replica = server(cpu={"cores": 4}, **keys)
    assert replica.rental(Prices(provider="aws"), False).usd_per_hour == usd
    assert "covers the cache only" not in assumed(replica)


def test_a_price_that_leaves_out_the_cache_says_so():
    assert "covers the cache only" in assumed(server(cpu={"cores": 4}, **LLAMA_CPP))


def test_an_unknown_provider_is_refused():
    with pytest.raises(InputError, match=r"prices\.provider"):
        server().rental(Prices(provider="awz"), False)


def test_a_result_names_the_instance_that_priced_it_and_a_stand_in():
    result = simulate(device="Xeon-8488C", cpu={"cores": 8})
    assert result.cost.usd_per_hour == 0.714
    assert any("c7i.4xlarge" in note for note in result.assumptions)
    assert "Xeon-8481C" in assumed(server(cpu={"instance": "c3-standard-22"}))


def test_vllms_defaults_on_cpus_grow_with_its_ranks():
    for tp in (1, 2):
        settings = server(cpu={"cores": 96}, tp=tp).settings
        assert (settings.max_num_batched_tokens, settings.max_num_seqs) == (2048 * tp, 128 * tp)
        assert (settings.block_size, settings.async_scheduling) == (128, False)


@pytest.mark.parametrize(
    ("keys", "gib"),
    [
        ({}, 0.92 * 64 - 14.96 - 2.5),
        ({"gpu_memory_utilization": 0.5}, 32 - 14.96 - 2.5),
        ({"version": "0.19.1"}, 32),
        ({"version": "0.11.0"}, 4),
        ({"kv_cache_memory_bytes": 20 * GIB}, 20),
    ],
)
def test_vllms_cache_on_64_gib(keys, gib):
    settings = server(cpu={"memory_gib": 64}, **keys).settings
    assert settings.capacity_tokens * KV_BYTES / GIB == pytest.approx(gib, abs=0.1)


def test_a_rank_of_vllm_has_only_its_numa_nodes_memory():
    keys = {"model": LLAMA_70B, "cpu": {"instance": "c7i.48xlarge"}, "max_model_len": 4096}
    assert server(tp=2, **keys).settings.max_model_len == 4096
    keys["cpu"] = {"cores": 96, "memory_gib": 256}
    assert "a NUMA node's 128.0 GiB, weights take 131.4" in refusal(device="Xeon-8488C", **keys)


@pytest.mark.parametrize("keys", [{}, LLAMA_CPP])
def test_memory_that_is_not_known_refuses_nothing(keys):
    replica, warnings = started("Xeon-8380", model=LLAMA_70B, cpu={"cores": 2}, **keys)
    assert (replica.settings.max_model_len, warnings) == (131_072, [])
    assert replica.settings.usable_tokens >= 131_072


def test_llama_cpp_has_its_builds_defaults():
    for version, slots in ((None, 4), ("b4753", 1), ("b5000", 1), ("4753", 1)):
        replica = server(version=version, **LLAMA_CPP)
        assert (replica.settings.max_num_seqs, replica.started.pass_tokens) == (slots, 512)
        assert replica.settings.max_num_batched_tokens == 2048


def test_slots_divide_the_memory():
    keys = {"cpu": {"memory_gib": 16}, "max_num_seqs": 10, **LLAMA_CPP}
    longest = (16 - 4.58 - 1.1) * GIB / KV_BYTES / 10
    assert server(max_model_len=int(0.99 * longest), **keys)
    text = refusal(device="Xeon-8488C", max_model_len=int(1.01 * longest), **keys)
    assert "too long for the KV cache of 10 slots" in text
    replica, (warning,) = started(**keys)  # Half is left for the prompt cache.
    assert replica.settings.max_model_len == pytest.approx(longest / 2, rel=0.01)
    assert f"max_model_len is {replica.settings.max_model_len:,}" in warning


def test_full_slots_queue_and_never_preempt():
    workload = {"concurrency": 4, "requests": 4, "input_tokens": 90, "output_tokens": 11}
    run = detailed(workload, device="Graviton4", max_num_seqs=2, max_model_len=101, **LLAMA_CPP)
    assert (run.result.tokens.output, run.result.kv.preemptions) == (44, 0)
    assert max(step.shape.sequences for step in run.steps) == 2


@pytest.mark.parametrize(("caching", "hit_rate"), [(None, 0.6), (False, 0)])
def test_the_prompt_cache(caching, hit_rate):
    workload = {"concurrency": 1, "requests": 4, "input_tokens": 400, "output_tokens": 2}
    workload["prefix"] = {"tokens": 320}
    result = simulate(workload, device="Graviton4", enable_prefix_caching=caching, **LLAMA_CPP)
    assert result.kv.prefix_hit_rate == pytest.approx(hit_rate)


def test_latent_attention_is_chunked_only_with_amx():
    assert server(model=DEEPSEEK).settings.enable_chunked_prefill
    settings = server("EPYC-9R45", model=DEEPSEEK, max_model_len=9000).settings
    assert (settings.enable_chunked_prefill, settings.enable_prefix_caching) == (False, False)
    assert (settings.block_size, settings.max_num_batched_tokens) == (16, 9000)


def test_vllm_serves_an_fp16_checkpoint_in_bf16_and_says_so():
    replica = server(model="meta-llama/Llama-2-7b-hf")
    assert replica.model.weight_dtype == "bf16"
    assert "told to serve bf16" in assumed(replica)


@pytest.mark.parametrize("keys", [{"weight_dtype": "bf16"}, LLAMA_CPP])
def test_a_converted_checkpoint_loses_its_fp8_cache(keys):
    name = "nvidia/Llama-3.1-70B-Instruct-FP8"
    assert server(model=name).model.kv_dtype == "fp8"
    assert server("Graviton4", model=name, **keys).model.kv_dtype == "16-bit"


def test_what_was_not_measured_is_said():
    assert "not measured on avx2" in assumed(server("EPYC-7R13"))
    assert "in q4_k_m only" in assumed(server(name="llama.cpp", weight_dtype="q8_0"))


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"async_scheduling": True}, "async_scheduling has no effect"),
        ({"version": "0.19.1", "gpu_memory_utilization": 0.5}, "utilization has no effect"),
        ({"version": "0.22.1"}, "block_size is 128 and async_scheduling is off"),
        ({"block_size": 48}, "divides by 32"),
        ({"weight_dtype": "fp16"}, "timed as bf16"),
        ({"cpu": {"cores": 96}}, "uses 1 of the 2 NUMA nodes"),
        ({"cpu": {"memory_gb_per_s": 900}}, "above the 281.6"),
        ({**LLAMA_CPP, "cpu": {"cores": 96, "numa_nodes": 1}}, "need 2 sockets"),
        ({"gpu_memory_utilization": 0.1}, "a share of a guessed 192 GiB"),
        ({"model": ENCODER, "block_size": 32}, "keeps no KV cache"),
        ({**LLAMA_CPP, "ubatch_size": 4096}, "lowers ubatch_size"),
        ({**LLAMA_CPP, "max_model_len": 200_000}, "was trained for"),
        ({**LLAMA_CPP, "version": "b8000"}, "defaults of b9222"),
        ({**LLAMA_CPP, "model": "nvidia/Nemotron-H-56B-Base-8K"}, "no prompt hits"),
    ],
)
def test_warnings(keys, text):
    (warning,) = started(**keys)[1]
    assert text in warning


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        ({"cpu": {"cores": 97}}, "cpu.cores is 97"),
        ({"cpu": {"cores": 2, "numa_nodes": 3}}, "cpu.numa_nodes is 3"),
        ({"cpu": {"instance": "c7i.4xlarg"}}, "Did you mean"),
        ({"cpu": {"instance": "c8g.4xlarge"}}, "is made of Graviton4"),
        ({"cpu": {"instance": "c7i.4xlarge", "cores": 4}}, "conflict"),
        ({"cpu": {"instance": "c7i.xlarge"}}, "of its 8.0 GiB, weights take 15.0"),
        ({"cpu": {"memory_gib": 32}, "max_model_len": 131_072}, "Lower it to"),
        ({"cpu": {"memory_gib": 32}, "kv_cache_memory_bytes": 30 * GIB}, "asks for 30.0 GiB"),
        ({"cpu": {"memory_gib": 32}, "gpu_memory_utilization": 0.2}, "KV cache of 0.0 GiB"),
        ({"cpu": {"memory_gib": 18}}, "grows with gpu_memory_utilization"),
        ({"tp": 2}, "one rank on each NUMA node"),
        ({"tp": 3, "cpu": {"numa_nodes": 3}}, "heads do not divide by 3"),
        ({"pp": 2}, "deployment.pp"),
        ({"name": "sglang"}, "sglang is not modelled on CPUs"),
        ({"model": "zai-org/GLM-5"}, "sparse attention"),
        ({"weight_dtype": "q4_k_m"}, "engine.name: llama.cpp"),
        ({"weight_dtype": "fp8", "device": "EPYC-9R45"}, "no fp8 kernels"),
        ({"kv_cache_dtype": "fp8", "device": "Graviton4"}, "needs AVX-512"),
        ({"ubatch_size": 64}, "does not exist in vLLM"),
        ({**LLAMA_CPP, "tp": 2}, "one process"),
        ({**LLAMA_CPP, "weight_dtype": "int4"}, "cannot load"),
        ({**LLAMA_CPP, "block_size": 32}, "block_size is not modelled in llama.cpp"),
        ({**LLAMA_CPP, "kv_cache_dtype": "fp8"}, "kv_cache_dtype is not modelled in llama.cpp"),
        ({**LLAMA_CPP, "max_num_seqs": 257}, "at most 256 slots"),
        (
            {**LLAMA_CPP, "model": ENCODER, "ubatch_size": 512, "max_num_batched_tokens": 1024},
            "needs them equal",
        ),
    ],
)
def test_refusals(keys, text):
    assert text in refusal(**{"device": "Xeon-8488C"} | keys)
