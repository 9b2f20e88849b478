import json
import shlex

import pytest

import dryserve
from dryserve.catalog.devices import gpus
from dryserve.planning.brief import brief_of
from dryserve.report.findings import plan_findings

from planning.cases import ONE_GPU, SLO, TRAFFIC, holds, planned, question, rerun
from support import LLAMA_70B, command

TWO_DEVICES = ONE_GPU | {"devices": ["H100-SXM", "a100-sxm-80gb", "T4"]}


@pytest.fixture(scope="module")
def plan():
    return planned(search=TWO_DEVICES)


def refusal(*args, **keys):
    with pytest.raises(dryserve.InputError) as caught:
        planned(*args, **keys)
    return str(caught.value)


def test_each_candidate_is_a_whole_scenario_that_gives_its_result(plan):
    answer = json.loads(json.dumps(plan.to_dict(), allow_nan=False))
    assert answer["best"] == answer["candidates"][0]
    assert {one["device"] for one in answer["candidates"]} == {"H100-SXM", "A100-SXM-80GB"}
    for one in (*answer["candidates"], answer["next_cheaper"]):
        assert dryserve.simulate(one["scenario"]).to_dict() == one["result"]
        assert one["result"]["slo"]["met"] is (one is not answer["next_cheaper"])
    assert "T4" in plan.ruled_out


@pytest.mark.slow
def test_a_device_whose_cheaper_size_fails_late_still_has_its_best():
    # Two B300s miss this on about one seed in twenty.
    traffic, slo = {"rate": 20, "output_tokens": 256}, {"ttft_p99_ms": 300, "tpot_p99_ms": 50}
    search = ONE_GPU | {"devices": ["B300", "H100-SXM"], "routing": ["round-robin"]}
    plan = dryserve.plan(question(traffic, slo, search, model="Qwen/Qwen3-32B"))
    assert [one.device for one in plan.candidates] == ["H100-SXM", "B300"]
    failing = plan.next_cheaper
    assert (failing.device, failing.replicas + 1) == ("B300", plan.candidates[1].replicas)
    assert "seeds. On another, P99 TTFT" in failing.why_not
    assert not holds(failing.scenario)
    assert holds(failing.scenario, seed=0)


def test_costs_follow_from_the_price(plan):
    one = next(one for one in plan.candidates if one.device == "H100-SXM")
    assert one.price.to_dict() == {
        "usd_per_gpu_hour": 2.69,
        "provider": "runpod",
        "date": "2026-08-23",
        "usd_per_replica_hour": 2.69,
        "host_usd_per_replica_hour": 0,
    }
    assert one.usd_per_hour == pytest.approx(2.69 * one.gpus)
    assert one.usd_per_month == pytest.approx(2.69 * one.gpus * 365 * 24 / 12)
    tokens_per_hour = 40 * 32 * 3600
    assert one.usd_per_million_output_tokens == pytest.approx(
        one.usd_per_hour / tokens_per_hour * 1e6, rel=0.08
    )


def test_headroom_is_load_that_holds(plan):
    rate = 40 * (1 + plan.headroom)
    assert plan.capacity.rate == pytest.approx(rate)
    assert holds(plan.best.scenario, workload__rate=0.95 * rate, seed=5)
    assert not holds(plan.best.scenario, workload__rate=1.15 * rate, seed=5)


def test_the_answer_does_not_depend_on_the_number_of_processes(plan):
    assert dryserve.plan(question(search=TWO_DEVICES), processes=3).to_dict() == plan.to_dict()


def test_a_provider_or_own_prices_change_the_winner():
    search = ONE_GPU | {"devices": ["H100-SXM", "H200"]}
    at_aws = planned(search=search, prices={"provider": "AWS"}).candidates
    assert [one.price.usd_per_gpu_hour for one in at_aws] == [6.88, 63.296 / 8]
    assert "machines of 8 GPUs" in at_aws[1].notes[0]
    assert "$63.30 an hour" in at_aws[1].notes[0]

    best = planned(search=search, prices={"usd_per_gpu_hour": {"h200": "0.5"}}).best
    assert (best.device, best.price.provider, best.price.date) == ("H200", "your own", None)
    assert best.result.cost.usd_per_hour == best.usd_per_hour == 0.5 * best.gpus


def test_the_price_of_a_given_replica_becomes_that_of_its_gpus():
    given = {"device": "H100-SXM", "tp": 2, "replicas": 9, "usd_per_hour": 3}
    plan = planned(deployment=given)
    assert plan.best.usd_per_hour == 1.5 * plan.best.gpus < 9
    assert any("search.tp" in note for note in plan.notes)


def test_by_default_it_searches_priced_data_centre_gpus_and_cloud_cpus():
    devices = brief_of(question(search=None)).devices
    unpriced = {"H20", "MI355X"}
    desktop = {gpu.name for gpu in gpus() if "RTX" in gpu.name and "Server" not in gpu.name}
    cloud_cpus = {
        *("Xeon-8375C", "Xeon-8488C", "Xeon-8559C", "Xeon-6975P-C"),
        *("EPYC-7R13", "EPYC-9R14", "EPYC-9R45", "Graviton3", "Graviton4", "Graviton5"),
    }
    assert set(devices) == {gpu.name for gpu in gpus()} - unpriced - desktop | cloud_cpus
    own = {"provider": "gcp", "usd_per_gpu_hour": {"RTX-4090": 0.1}}
    assert brief_of(question(search=None, prices=own)).devices == [
        *("L4", "A100-SXM-40GB", "A100-SXM-80GB", "H100-SXM", "RTX-4090"),
        *("Xeon-8488C", "Xeon-8559C", "Xeon-6975P-C"),  # They stand in for c3, c4 and c4-lssd.
    ]


def test_it_quantises_only_when_allowed_and_then_asks_for_a_quality_check():
    asked = {"model": LLAMA_70B, "workload": {"rate": 1, "output_tokens": 16}}
    search = {"devices": ["H100-NVL"], "pp": [1], "tp": [1, 2]}
    best = planned(slo={"ttft_p90_ms": 500}, search=search, **asked).best
    assert best.gpus == 2  # 141 GB of weights, and 94 GB a GPU.
    assert "weight_dtype" not in best.scenario["deployment"]
    assert "quantization" not in best.command
    assert not any("quality" in note for note in best.notes)

    search |= {"weight_dtype": ["fp8"], "kv_cache_dtype": ["fp8"]}
    best = planned(slo={"ttft_p90_ms": 500}, search=search, **asked).best
    assert (best.gpus, best.scenario["deployment"]["weight_dtype"]) == (1, "fp8")
    assert "kv_cache_dtype" not in best.scenario["deployment"]["engine"]  # It would save nothing.
    assert "quality" in best.notes[0]


@pytest.mark.parametrize("slo", [{"ttft_p99_ms": 60_000}, None])
def test_what_holds_only_in_a_short_run_does_not_count(slo):
    # One H100 prefills about 37 such prompts a second, so 100 of them are soon over.
    workload = TRAFFIC | {"rate": 38, "requests": 100}
    asked = question(workload, slo, None, deployment={"device": "H100-SXM"})
    assert rerun(asked).ttft_ms.p99 < 2000
    assert not holds(asked, workload__requests=30_000)
    best = planned(workload, slo).best
    assert best.replicas == 2
    assert holds(best.scenario, workload__requests=30_000, seed=1)


def test_the_context_fits_the_traffic_and_the_cache():
    # An L4 has room for about 35,000 tokens of this model, whose context is 131,072.
    workload = {"rate": 0.05, "input_tokens": 20_000, "output_tokens": 8}
    best = planned(workload, {"ttft_p50_ms": 30_000}, ONE_GPU | {"devices": ["L4"]}).best
    words = shlex.split(best.command)
    length = int(words[words.index("--max-model-len") + 1])
    assert 20_008 <= length == best.result.engine.max_model_len < best.result.kv.capacity_tokens
    assert best.result.requests.rejected == 0


def test_given_engine_and_gateway_keys_are_kept_and_any_other_can_be_searched():
    engine = {"max_num_seqs": 48, "version": "0.19.1"}
    vary = {"deployment.engine.enable_prefix_caching": [False, True]}
    best = planned(
        TRAFFIC | {"prefix": {"tokens": 960, "groups": 2}},
        search=ONE_GPU | {"vary": vary},
        deployment={"engine": engine},
        gateway={"routing": "random"},
    ).best
    assert best.replicas == 1
    assert best.result.gateway.routing == "random"
    assert (best.result.engine.max_num_seqs, best.result.engine.version) == (48, "0.19.1")
    assert best.chosen["deployment.engine.enable_prefix_caching"] is True
    assert "--prefix-repetition-prefix-len 960" in best.bench_command


def test_a_candidate_that_survives_slower_steps_for_less_is_named():
    # Near its limit, one H100 needs a second. The B200 has room, and is priced in between.
    prices = {"usd_per_gpu_hour": {"H100-SXM": 1, "B200": 1.5}}
    search = ONE_GPU | {"devices": ["H100-SXM", "B200"]}
    plan = planned(TRAFFIC | {"rate": 31}, None, search, prices=prices)
    slower = plan.slower_steps
    assert (slower.survives, slower.replicas, slower.usd_per_hour) == (False, 2, 2)
    assert slower.instead == plan.candidates[1].label == "1 replica of 1 x B200"
    assert holds(plan.candidates[1].scenario, deployment__slowdown=1.2)
    assert "at $1.50 an hour, would too" in plan_findings(plan)["Slower steps"]


def test_a_lost_replica_is_planned_for(plan):
    spare = {"losses": [{"at_s": 1, "replaced": False}]}
    without = next(one for one in plan.candidates if one.device == "H100-SXM")
    best = planned(TRAFFIC | {"duration_s": 60}, deployment=spare).best
    assert best.replicas == without.replicas + 1


def test_when_nothing_holds_it_names_the_target_and_what_can_be_had(tmp_path):
    asked = question(slo={"ttft_p99_ms": 2000, "tpot_p99_ms": 1})
    (tmp_path / "s.json").write_text(json.dumps(asked))
    done = command("plan", tmp_path / "s.json", "--json", "--processes", 1)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["best"], answer["candidates"]) == (1, None, [])
    (reason,) = answer["out_of_reach"]
    assert reason.startswith("A P99 TPOT of 1 ms is out of reach. The least is")
    least_ms = float(reason.split("least is ")[1].split()[0])
    assert least_ms > 1000 * 15e9 / 3350e9  # Each token reads the weights.
    assert least_ms < answer["closest"]["result"]["tpot_ms"]["p50"]
    assert planned(TRAFFIC | {"rate": 1}, {"tpot_p50_ms": 1.1 * least_ms}).best


def test_too_few_replicas_and_too_little_memory_are_told_apart():
    plan = planned(TRAFFIC | {"rate": 400}, search=ONE_GPU | {"max_replicas": 2})
    assert "up to 2 replicas (search.max_replicas)" in plan.out_of_reach[0]
    assert "overloaded" in plan_findings(plan)["Closest"]
    plan = planned(model=LLAMA_70B, search={"devices": ["T4", "L4"], "tp": [1, 2], "pp": [1]})
    assert plan.closest is None
    assert "does not fit on 2 x L4" in plan.out_of_reach[0]


def test_a_listed_value_that_cannot_start_is_named():
    (note,) = planned(search=ONE_GPU | {"tp": [1, 3]}).notes
    assert note.startswith("Nothing starts with deployment.tp 3.")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"search": {"devices": ["H10"]}}, "search.devices: there is no 'H10'"),
        ({"search": {"devices": []}}, "search.devices is []; it must be a list of one or more"),
        ({"search": {"devices": ["H20"]}}, "H20 has no price. Set prices.usd_per_gpu_hour.H20"),
        ({"search": {"tp": [1, 0]}}, "search.tp.1 is 0; it must be a whole number"),
        ({"search": {"weight_dtype": ["fp7"]}}, "search.weight_dtype.0 is 'fp7'; it must be bf16"),
        ({"search": ONE_GPU | {"routing": ["robin"]}}, "is 'robin'; it must be one of"),
        ({"search": {"vary": {"workload.rate": [1]}}}, "use sweep"),
        ({"search": {"vary": {"deployment.engine.blocksize": [1]}}}, "Did you mean block_size?"),
        ({"search": {"vary": {"deployment.engine.block_size": 16}}}, "must be a list"),
        ({"search": ONE_GPU | {"vary": {"deployment.engine.block_size": ["x"]}}}, "is 'x'"),
        ({"prices": {"provider": "amazon"}}, "prices.provider: no prices are listed for 'amazon'"),
        ({"prices": {"usd_per_gpu_hour": {"L4": -1}}}, "prices.usd_per_gpu_hour.L4 is -1"),
        ({"deployment": {"usd_per_hour": 2}, "search": None}, "the price of no device"),
        ({"deployment": [{"device": "L4"}, {"device": "T4"}]}, "several pools"),
        ({"deployment": {"engine": {"max_model_len": 10**6}}}, "the context of"),
        ({"deployment": {"autoscaling": {"max_replicas": 2, "kv_usage": 0.5}}}, "fixed number"),
        ({"workload": {"input_tokens": 5}}, "workload has no load"),
        ({"workload": {"trace": "nowhere.csv"}}, "nowhere.csv"),
    ],
)
def test_bad_questions_are_refused(keys, words):
    assert words in refusal(**{"slo": SLO} | keys)
