"""What a plan says of its hosts, checked with `simulate` alone."""

from functools import cache

import pytest

import dryserve
from dryserve.catalog.prices import lowest_price
from dryserve.report.findings import plan_findings
from dryserve.scenario.load import read

from planning.cases import holds, planned, question
from support import LLAMA_70B, ROOT, command

TRAFFIC = {"rate": 20, "input_tokens": 512, "output_tokens": 24}
SLO = {"ttft_p90_ms": 150, "tpot_p90_ms": 14}
SEARCH = {
    "devices": ["H100-SXM"],
    "tp": [1],
    "pp": [1],
    "max_num_batched_tokens": [8192],
    "max_num_seqs": [256],
    "routing": ["least-loaded"],
    "max_replicas": 4,
}
BUSY = {"cores": 8, "neighbours": 96}
GPU_USD, CORE_USD, DPU_USD = lowest_price("H100-SXM").usd_per_gpu_hour, 0.0765, 0.10


def with_host(search=None, slo=SLO, engine=None, **host):
    pool = {"host": BUSY | host, "engine": engine or {}}
    return planned(TRAFFIC, slo, SEARCH | (search or {}), deployment=pool)


@cache
def busy_plan():
    return with_host()


def remedies(plan):
    return {remedy.name: remedy.candidate or remedy.why_not for remedy in plan.remedies}


def test_each_remedy_is_priced_and_holds_where_the_host_as_it_is_does_not():
    found = remedies(busy_plan())
    assert list(found) == ["blink", "reserved-cores", "more-cores", "as-is"]
    assert isinstance(found.pop("as-is"), str)
    as_is = {"device": "H100-SXM", "replicas": 4, "host": BUSY}
    assert not holds(question(TRAFFIC, SLO, None, deployment=as_is))
    added = found["more-cores"].scenario["deployment"]["host"]["cores"] - 8
    extras = {"blink": DPU_USD, "reserved-cores": 3 * CORE_USD, "more-cores": added * CORE_USD}
    for name, one in found.items():
        assert one.usd_per_hour == pytest.approx(one.replicas * (GPU_USD + extras[name]))
        assert one.price.usd_per_gpu_hour == pytest.approx(GPU_USD)
        assert one.result.cost.usd_per_hour == pytest.approx(one.usd_per_hour)
        assert holds(one.scenario, seed=77)


def test_no_cheaper_number_of_added_cores_holds():
    found = remedies(busy_plan())["more-cores"]
    cheaper = [
        {"deployment__replicas": replicas, "deployment__host__cores": 8 + added}
        for replicas in (1, 2, 3)
        for added in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
        if replicas * (GPU_USD + added * CORE_USD) < found.usd_per_hour - 1e-9
    ]
    assert len(cheaper) > 4
    for keys in cheaper:
        assert not all(holds(found.scenario, seed=seed, **keys) for seed in range(4)), keys


@pytest.mark.slow
def test_a_remedy_costs_what_a_plan_with_it_alone_does():
    def of_example(*changes):
        few = [("search.tp", [1, 2]), ("search.devices", ["H100-SXM", "A100-SXM-80GB"])]
        return dryserve.plan(read(ROOT / "examples/plans/neighbours.yaml", [*few, *changes]))

    alone = of_example(("search.remedies", ["more-cores"])).best
    both = of_example(("search.remedies", ["more-cores", "reserved-cores"]))
    assert both.best.usd_per_hour < alone.usd_per_hour
    assert remedies(both)["more-cores"].usd_per_hour == alone.usd_per_hour


def test_unasked_blink_is_priced_but_the_plan_is_one_that_can_be_bought():
    plan = busy_plan()
    assert remedies(plan)["blink"].usd_per_hour < plan.best.usd_per_hour
    assert plan.best.label == remedies(plan)["reserved-cores"].label
    assert plan.best.command.startswith("vllm serve")
    assert not any(one.on_blink for one in plan.candidates)
    assert plan.slower_steps.survives == holds(plan.best.scenario, deployment__slowdown=1.2)


def test_asked_for_blink_can_win_and_its_price_decides():
    cheap, dear = (with_host(dpu={"usd_per_hour": usd}) for usd in (1, 10))
    assert (cheap.best.on_blink, cheap.best.usd_per_hour) == (True, pytest.approx(GPU_USD + 1))
    assert cheap.best.command == cheap.best.bench_command == ""
    assert dear.best.scenario["deployment"]["host"]["reserved_cores"] == 3
    assert remedies(dear)["blink"].usd_per_hour == pytest.approx(GPU_USD + 10)


def test_where_only_blink_would_hold_the_answer_says_so():
    plan = with_host({"max_replicas": 1})
    assert plan.best is None
    assert "(Blink), at $2.79 an hour, would hold." in plan_findings(plan)["Blink"]


def test_of_free_cores_it_takes_those_with_clearly_more_room():
    plan = with_host({"remedies": ["more-cores"]}, SLO | {"tpot_p90_ms": 40}, included_cores=999)
    assert plan.best.scenario["deployment"]["host"]["cores"] > 96


def test_varied_cores_with_no_price_are_noted():
    plan = with_host({"vary": {"deployment.host.cores": [8, 16]}}, neighbours=0)
    assert any("cost nothing" in note for note in plan.notes)


def test_too_few_cores_are_named_and_more_start_at_the_floor():
    tight = SLO | {"tpot_p90_ms": 8}
    assert (
        "deployment.host.cores"
        in with_host({"tp": [2]}, tight, cores=1, neighbours=0).out_of_reach[0]
    )
    plan = with_host({"tp": [2], "remedies": ["more-cores"]}, tight, cores=1, neighbours=0)
    assert plan.best.scenario["deployment"]["host"]["cores"] >= plan.host_cores.needed >= 4


def test_a_capacity_of_nothing_names_the_host():
    pool = {"device": "H100-SXM", "host": BUSY}
    capacity = dryserve.capacity(question(TRAFFIC, SLO, None, deployment=pool), processes=1)
    assert capacity.rate == 0
    assert "deployment.host.reserved_cores" in capacity.why


def test_a_few_neighbours_need_no_remedy():
    plan = with_host(slo=SLO | {"tpot_p90_ms": 30}, neighbours=2)
    assert (plan.remedies[0].name, plan.best.usd_per_hour) == ("as-is", GPU_USD)


def test_a_quiet_host_has_no_remedies_and_needs_vllms_floor():
    plan = planned(TRAFFIC, SLO, SEARCH)
    assert plan.remedies == []
    assert (plan.host_cores.needed, plan.host_cores.documented_floor) == (3, 3)  # 2 + 1 GPU.


def test_the_cores_that_are_simulated_hold_and_one_fewer_does_not():
    plan = planned(TRAFFIC, SLO, SEARCH | {"tp": [4]})
    cores = plan.host_cores
    assert cores.documented_floor == 6
    assert 1 < cores.simulated <= cores.needed
    assert holds(plan.best.scenario, deployment__host__cores=cores.simulated)
    fewer = {"deployment__host__cores": cores.simulated - 1}
    assert not all(holds(plan.best.scenario, seed=seed, **fewer) for seed in cores.seeds)
    assert cores.limit in SLO


def test_a_remedy_that_cannot_be_had_says_why():
    search = SEARCH | {"tp": [4], "remedies": ["blink", "reserved-cores"]}
    pool = {"host": {"cores": 6, "neighbours": 8}}
    found = remedies(planned(TRAFFIC, {}, search, model=LLAMA_70B, deployment=pool))
    assert "one GPU" in found["blink"]
    assert "6 cores cannot reserve the 6" in found["reserved-cores"]


def test_a_remedy_that_the_scenario_settles_is_kept():
    plan = with_host(reserved_cores=4, control="cpu")
    assert plan.best.scenario["deployment"]["host"]["reserved_cores"] == 4
    assert remedies(plan)["blink"] == "The scenario sets deployment.host.control."


def test_a_cpu_in_the_search_has_no_neighbours_and_says_so():
    plan = with_host({"devices": ["H100-SXM", "Graviton4"], "remedies": ["reserved-cores"]})
    assert any("with no neighbours" in note for note in plan.notes)
    assert "host" not in plan.ruled_out["Graviton4"]


@pytest.mark.parametrize(
    ("search", "host", "words"),
    [
        ({"remedies": ["reserved-cores"]}, {"neighbours": 0}, "There are no neighbours"),
        ({"remedies": ["blink"]}, {"control": "cpu"}, "blink cannot be weighed"),
        ({"remedies": ["more-cores"]}, {"neighbours": 0}, "8 cores gains nothing from more"),
        ({"remedies": ["pinning"]}, {}, "search.remedies"),
        ({"vary": {"deployment.host.neighbours": [0, 8]}}, {}, "choose its neighbours"),
        ({"devices": ["Graviton4"]}, {}, "the search has no GPU"),
    ],
)
def test_refusals(search, host, words):
    with pytest.raises(dryserve.InputError, match=words):
        with_host(search, **host)


def test_the_terminal_lists_the_remedies_and_the_cores():
    flags = "--model Llama-3.1-8B-Instruct --rate 20 --output-tokens 24 --tpot-p99-ms 25 --tp 1"
    host = "--host-cores 8 --neighbours 96"
    done = command(*f"plan {flags} {host} --devices H100-SXM --pp 1 --processes 1".split())
    said = " ".join(done.stdout.split())
    for words in ("96 neighbours", "not for sale", "3 reserved cores", "needs 3 cores to itself"):
        assert words in said
