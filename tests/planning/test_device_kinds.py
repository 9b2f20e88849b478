"""`plan` over CPUs, processing-in-memory and MIG slices, and over the ways to buy."""

import pytest

import dryserve
from dryserve.catalog.cpus import instances
from dryserve.engine.any_server import start_any_server
from dryserve.planning.brief import brief_of
from dryserve.planning.option import Sized
from dryserve.planning.reasons import ruled_out, unusable
from dryserve.planning.shapes import hardware
from dryserve.planning.space import space_of
from dryserve.scenario.load import load

from planning.cases import holds, planned, question

SMALL = "Qwen/Qwen3-0.6B"
LIGHT = {"rate": 0.2, "input_tokens": 128, "output_tokens": 4}
LOOSE = {"ttft_p90_ms": 1500, "tpot_p90_ms": 100}
CLOUD_CPUS = {
    *("Xeon-8375C", "Xeon-8488C", "Xeon-8559C", "Xeon-6975P-C"),
    *("EPYC-7R13", "EPYC-9R14", "EPYC-9R45", "Graviton3", "Graviton4", "Graviton5"),
}


def lineup(search=None, **keys):
    return set(brief_of(question(search=search, **keys)).devices)


def space(device, search=None, workload=LIGHT, **keys):
    search = {"devices": [device], "pp": [1]} | (search or {})
    return space_of(brief_of(question(workload, {}, search, **keys)), device)


def labels(*args, **keys):
    return {hardware(option.keys) for option in space(*args, **keys).options}


def refusal(search=None, **keys):
    with pytest.raises(dryserve.InputError) as caught:
        brief_of(question(search=search, **keys))
    return str(caught.value)


def test_cloud_cpus_are_searched_by_default_and_the_rest_only_when_asked():
    usual = lineup()
    assert len(usual) == 20 + len(CLOUD_CPUS)
    assert usual > CLOUD_CPUS
    assert lineup(deployment={"device": "cent"}) - usual == {"CENT"}
    assert lineup(deployment={"pim": {"devices": 8}}) - usual == {"CENT"}
    assert lineup(deployment={"device": "H100-SXM/3g.40gb"}) - usual == {"H100-SXM/3g.40gb"}


@pytest.mark.parametrize(
    ("deployment", "has_gpus", "has_cpus"),
    [
        ({"engine": {"name": "llama.cpp"}}, False, True),
        ({"weight_dtype": "q8_0"}, False, True),
        ({"engine": {"name": "sglang"}}, True, False),
        ({"engine": {"name": "vllm"}}, True, True),
    ],
)
def test_an_engine_or_a_format_keeps_the_devices_that_run_it(deployment, has_gpus, has_cpus):
    found = lineup(deployment=deployment)
    assert (bool(found - CLOUD_CPUS), bool(found & CLOUD_CPUS)) == (has_gpus, has_cpus)


def test_spot_keeps_the_devices_that_have_such_a_price():
    found = lineup(deployment={"buy": "spot"})
    assert {"H100-SXM", "L4", "Xeon-8488C"} <= found
    assert not {"T4", "Graviton4"} & found


@pytest.mark.parametrize(
    ("search", "deployment", "words"),
    [
        ({"devices": ["EPYC-9755"]}, {}, "EPYC-9755 has no price. Set deployment.usd_per_hour"),
        ({"devices": ["T4"]}, {"buy": "spot"}, "T4 has no spot price"),
        ({"devices": ["L4"]}, {"cpu": {"cores": 4}}, "deployment.cpu is set, but"),
        ({"devices": ["L4"]}, {"pim": {"devices": 8}}, "deployment.pim is set, but"),
        (
            {"devices": ["L4"], "vary": {"deployment.cpu.cores": [4]}},
            {},
            "search.vary has deployment.cpu.cores, but the search has no CPU",
        ),
        (None, {"cpu": {"instance": "c8g.4xlarg"}}, "catalogue. Did you mean c8g.4xlarge?"),
        (None, {"buy": "owned"}, "deployment.owned.purchase_usd is missing"),
        (None, {"owned": {"purchase_usd": 1}}, "price of no device in particular"),
        ({"engines": ["vllm"]}, {"engine": {"version": "0.11.0"}}, "search.engines and"),
    ],
)
def test_keys_that_the_search_cannot_use_are_refused(search, deployment, words):
    assert words in refusal(search, deployment=deployment)


def test_the_cheapest_instance_and_engine_are_those_of_brute_force():
    plan = planned(
        LIGHT | {"rate": 3}, {"e2e_p50_ms": 700}, {"devices": ["Graviton3"]}, model=SMALL
    )
    holding = [
        round(count * one.usd_per_hour, 9)
        for one in instances("Graviton3")
        for count in range(1, 1 + int(plan.best.usd_per_hour / one.usd_per_hour + 1e-9))
        for engine in ("vllm", "llama.cpp")
        if holds(
            plan.best.scenario,
            gateway__routing="least-loaded",
            deployment={
                "device": "Graviton3",
                "cpu": {"instance": one.name},
                "replicas": count,
                "engine": {"name": engine, "max_model_len": 256},
            },
        )
    ]
    assert plan.best.usd_per_hour == min(holding)
    assert (plan.best.gpus, plan.best.price.usd_per_gpu_hour) == (0, None)


def test_a_small_load_goes_to_a_cpu_and_llama_cpp_gets_its_own_command():
    search = {"devices": ["L4", "EPYC-7R13"], "engines": ["llama.cpp", "sglang"], "pp": [1]}
    plan = planned(LIGHT, LOOSE, search | {"weight_dtype": ["q4_k_m"]}, model=SMALL)
    cpu, gpu = plan.candidates
    assert (cpu.device, gpu.device, gpu.usd_per_hour) == ("EPYC-7R13", "L4", 0.49)
    assert cpu.command.startswith("llama-server ")
    assert "sglang" in gpu.command
    assert cpu.chosen["deployment.cpu.instance"] in cpu.label
    assert holds(cpu.scenario, seed=77)


def test_a_retail_cpu_keeps_the_size_that_is_priced():
    pool = {"device": "EPYC-9755", "cpu": {"cores": 8}, "usd_per_hour": 0.2}
    best = planned(LIGHT, LOOSE, {"devices": ["EPYC-9755"]}, model=SMALL, deployment=pool).best
    assert (best.usd_per_hour, best.scenario["deployment"]["cpu"]) == (0.2, {"cores": 8})
    assert "8 cores of EPYC-9755" in best.label


def test_a_purchase_follows_the_gpus_of_a_replica_and_the_bill_has_its_electricity():
    pool = {"device": "L40S", "tp": 2, "owned": {"purchase_usd": 26_280, "usd_per_kwh": 0.5}}
    plan = planned(LIGHT, LOOSE, {"devices": ["L40S", "H200"], "pp": [1]}, deployment=pool)
    owned, rented = plan.candidates
    watts = owned.result.energy.mean_watts
    assert owned.gpus == 1
    assert owned.usd_per_hour == pytest.approx(13_140 / 26_280 + watts / 1000 * 0.5)
    assert (rented.usd_per_hour, rented.result.carbon) == (3.5, None)


def test_cent_is_planned_when_asked_and_says_that_it_is_unbuilt():
    traffic = {"rate": 2, "input_tokens": 16, "output_tokens": 16}
    plan = planned(traffic, {"tpot_p90_ms": 20}, {"devices": ["CENT"]}, model="Llama-2-7b-hf")
    best = plan.best
    assert (best.command, best.price.provider, best.gpus) == ("", "owned", 0)
    assert best.bench_command == ""
    assert any("no server to start or to measure" in note for note in best.notes)
    assert best.label == f"1 replica of {start_any_server(load(best.scenario))[0].label}"
    assert any("has not been built" in warning for warning in best.result.warnings)
    assert best.usd_per_hour == dryserve.simulate(best.scenario).cost.usd_per_hour
    assert holds(best.scenario, seed=77)


@pytest.mark.parametrize("price", [{"usd_per_hour": 1}, {"owned": {"purchase_usd": 9000}}])
def test_a_price_for_cent_is_that_of_the_system_that_simulate_starts(price):
    """Llama 2 13B has 40 blocks, two on each device."""
    found = space("CENT", model="Llama-2-13b-hf", deployment={"device": "CENT"} | price)
    assert {option.hardware["deployment.pim.devices"] for option in found.options} == {20}
    assert {option.hardware["deployment.tp"] for option in found.options} == {1, 2, 4, 5, 10, 20}


def test_cent_takes_the_formats_and_slots_that_are_listed():
    search = {"weight_dtype": ["bf16"], "max_num_seqs": [4], "tp": [1]}
    pool = {"pim": {"devices": 9, "mapping": "block_pipeline"}}
    assert labels("CENT", search, model="Qwen3-8B-FP8", deployment=pool) == {
        "9 x CENT (block pipeline) with bf16 weights, max_num_seqs 4"
    }


def test_cent_falls_back_on_an_uneven_system():
    """A device of 9.8 GiB holds six of the 80 blocks. Neither 14 nor 15 devices divide them."""
    pool = {"pim": {"mapping": "device_group", "cxl": {"max_devices": 15}}}
    pool["pim"]["memory"] = {"rows_per_bank": 10_000}
    assert labels("CENT", {"tp": [1]}, model="Llama-2-70b-hf", deployment=pool) == {
        "15 x CENT (15 groups of 1)"
    }


def test_cent_is_planned_beyond_the_models_context_where_gpus_do_not_start():
    keys = {"model": "Llama-2-7b-hf", "deployment": {"engine": {"max_model_len": 8192}}}
    search, long = {"devices": ["L40S", "CENT"]}, LIGHT | {"input_tokens": 6000}
    assert space("CENT", search, long, **keys).options
    assert not space("L40S", search, long, **keys).options


def test_a_varied_key_of_one_kind_of_device_leaves_the_others_alone():
    vary = {"deployment.cpu.cores": [8, 16], "deployment.pim.memory.channels": [8, 64]}
    search = {"devices": ["L4", "Graviton4", "CENT"], "engines": ["vllm"], "tp": [1], "vary": vary}
    assert labels("L4", search) == {"1 x L4 (vllm)"}
    assert labels("Graviton4", search) == {f"{n} cores of Graviton4 (vllm)" for n in (8, 16)}
    # The model's 13 GiB of blocks take four devices of 4 GiB, or one of 32.
    options = space("CENT", search).options
    sizes = {
        (o.keys["deployment.pim.memory.channels"], o.keys["deployment.pim.devices"])
        for o in options
    }
    assert [min(n for c, n in sizes if c == channels) for channels in (8, 64)] == [4, 1]


def test_a_varied_way_to_buy_that_has_no_price_is_not_free():
    found = space("T4", {"vary": {"deployment.buy": ["spot", "on-demand"]}}, model=SMALL)
    assert {option.keys["deployment.buy"] for option in found.options} == {"on-demand"}


def test_an_instance_keeps_only_its_own_cpu():
    assert lineup(deployment={"cpu": {"instance": "c8g.4xlarge"}}) & CLOUD_CPUS == {"Graviton4"}


@pytest.mark.parametrize(
    ("model", "formats", "start"),
    [
        ("Llama-3.1-405B", None, "meta-llama/Llama-3.1-405B does not fit on m7g.16xlarge"),
        ("DeepSeek-V3", ["q8_0"], "With q8_0 weights, deepseek-ai/DeepSeek-V3 does not fit on"),
        ("Qwen3-8B-FP8", None, "deployment.weight_dtype: vLLM has no fp8 kernels for Graviton3."),
    ],
)
def test_a_cpu_is_ruled_out_for_one_reason(model, formats, start):
    search = {"devices": ["Graviton3"], "weight_dtype": formats}
    brief = brief_of(question(LIGHT, {}, search, model=model))
    reason = ruled_out(space_of(brief, "Graviton3"), brief)
    assert reason.startswith(start)
    assert reason.count(start.split(" ")[0]) == 1


@pytest.mark.parametrize("owning", [{"buy": "owned"}, {"owned": {"pue": 1.2}}])
def test_an_owned_gpu_with_a_whole_bill_is_scaled_like_a_rented_one(owning):
    pool = {"device": "L40S", "tp": 2, "usd_per_hour": 0.6} | owning
    found = space("L40S", {"tp": [1, 4]}, deployment=pool).options
    prices = {(one.hardware["deployment.tp"], one.usd_per_hour, one.is_owned) for one in found}
    assert prices == {(1, 0.3, True), (4, 1.2, True)}


def test_chosen_has_only_what_the_search_set():
    pool = {"device": "L40S", "owned": {"purchase_usd": 9000}, "pim": {"devices": 8}}
    search = {"devices": ["CENT", "L40S"], "tp": [8]}
    option = space("CENT", search, deployment=pool).options[0]
    assert {key.removeprefix("deployment.") for key in Sized(option, 1).chosen} == {
        *("device", "tp", "pp", "ep", "replicas"),
        *("pim.devices", "pim.mapping", "engine.max_model_len"),
    }


@pytest.mark.parametrize("device", ["CENT", "Graviton4"])
def test_a_mistake_in_prices_is_told_where_no_gpu_is_searched(device):
    search = {"devices": [device]}
    assert "is not a GPU" in refusal(search, prices={"usd_per_gpu_hour": {device: 1}})
    assert "Did you mean aws?" in refusal(search, prices={"provider": "awss"})


def test_a_length_that_vllm_refuses_does_not_hand_the_plan_to_llama_cpp():
    """The model's context is 40,960 tokens."""
    keys = {"model": SMALL, "deployment": {"engine": {"max_model_len": 50_000}}}
    search = {"devices": ["L4", "Graviton4"], "tp": [1], "pp": [1]}
    with pytest.raises(dryserve.InputError, match="40,960"):
        planned(LIGHT, LOOSE, search, **keys)
    asked = search | {"engines": ["vllm", "llama.cpp"]}
    assert planned(LIGHT, LOOSE, asked, **keys).best.command.startswith("llama-server ")


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({"devices": ["L4", "Graviton4"], "tp": [1, 3], "pp": [2]}, ["tp 3. deployment.tp"]),
        (
            {"devices": ["CENT"], "tp": [8], "weight_dtype": ["fp8"], "kv_cache_dtype": ["fp8"]},
            ["weight_dtype fp8. deployment.weight_dtype", "fp8. deployment.engine.kv_cache_dtype"],
        ),
        ({"devices": ["L4"], "tp": [1], "engines": ["vllm", "llama.cpp"]}, ["runs llama.cpp."]),
        ({"devices": ["CENT"], "tp": [8], "max_num_batched_tokens": [64]}, ["a token budget."]),
    ],
)
def test_a_listed_value_that_nothing_takes_is_named_with_its_own_reason(search, expected):
    brief = brief_of(question(LIGHT, {}, search))
    notes = brief.notes + unusable([space_of(brief, name) for name in brief.devices], brief)
    assert all(words in note for words, note in zip(expected, notes, strict=True))


def test_a_slice_that_is_too_small_is_ruled_out_for_its_memory():
    # 16 GB of weights.
    brief = brief_of(question(LIGHT, {}, {"devices": ["H100-SXM/1g.10gb"]}))
    assert "does not fit" in ruled_out(space_of(brief, "H100-SXM/1g.10gb"), brief)
