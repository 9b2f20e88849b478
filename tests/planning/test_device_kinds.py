"""`plan` over CPUs, processing-in-memory and MIG slices, and over the ways to buy."""

import pytest

import dryserve
from dryserve.catalog.cpus import instances
from dryserve.planning.brief import brief_of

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
    assert any("has not been built" in warning for warning in best.result.warnings)
    assert best.usd_per_hour == dryserve.simulate(best.scenario).cost.usd_per_hour
    assert holds(best.scenario, seed=77)
