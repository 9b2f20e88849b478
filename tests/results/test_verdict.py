import json

import pytest

from support import LLAMA_70B, simulate

LATENCY = {"mean", "p50", "p90", "p95", "p99"}


def test_the_result_has_the_public_keys():
    result = simulate({"name": "chat", "rate": 1, "requests": 3}).to_dict()
    latencies = dict.fromkeys(("ttft_ms", "tpot_ms", "itl_ms", "e2e_ms"), LATENCY)
    of_stream = latencies | {
        "requests": {"arrived", "completed", "rejected", "unfinished"},
        "throughput": {"requests_per_s", "output_tokens_per_s"},
        "slo": {"met", "goodput_per_s"},
        "rejections": set(),
        "failures": set(),
    }
    sections = of_stream | {
        "tokens": {"input", "output"},
        "kv": {"capacity_tokens", "prefix_hit_rate", "preemptions"},
        "cost": {
            "usd_per_hour",
            "usd_per_million_output_tokens",
            "usd_per_million_input_tokens",
            "idle_share",
        },
        "utilisation": {"busy", "capacity"},
        "streams": {"chat"},
        "energy": {
            "mean_watts",
            "joules_per_output_token",
            "host_mean_watts",
            "host_joules_per_output_token",
        },
        "host": {
            "control",
            "cores",
            "cores_in_use",
            "threads",
            "gpu_wait_share",
            "remedy",
            "usd_per_hour",
        },
        "trust": {"level", "reason", "errors"},
        "pools": {"default"},
        "replicas": {"default-0"},
    }
    others = {
        "schema",
        "duration_s",
        "overloaded",
        "bottleneck",
        "warnings",
        "engine",
        "assumptions",
        "gateway",
        "series",
        "carbon",
        "speculation",
        "disaggregation",
        "lora",
    }
    assert set(result) == set(sections) | others
    assert {key: set(result[key]) for key in sections} == sections
    assert {key: set(value) for key, value in result["streams"]["chat"].items()} == of_stream
    assert result["schema"] == 1
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_with_no_sample_a_figure_is_null():
    assert simulate({"rate": 1, "requests": 2, "output_tokens": 1}).to_dict()[
        "itl_ms"
    ] == dict.fromkeys(LATENCY)
    result = simulate({"rate": 1, "requests": 2}, max_model_len=64, slo={"e2e_p50_ms": 1e6})
    assert (result.ttft_ms.p99, result.cost.usd_per_million_output_tokens) == (None, None)
    assert (result.slo.met, result.slo.goodput_per_s) == (False, 0)


def test_cost_is_the_rent_for_the_run_over_its_tokens():
    workload = {
        "rate": 1,
        "requests": 3601,
        "burstiness": float("inf"),
        "input_tokens": 8,
        "output_tokens": 10,
    }
    cost = simulate(workload, tp=2).cost
    assert cost.usd_per_hour == 2 * 2.69
    assert cost.usd_per_million_output_tokens == pytest.approx(5.38 / 36_010 * 1e6, rel=1e-4)
    assert simulate(tp=2, usd_per_hour=3).cost.usd_per_hour == 3
    unpriced = simulate(device="H20")
    assert unpriced.cost.usd_per_hour is None
    assert "deployment.usd_per_hour" in unpriced.warnings[0]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("engine", [{"max_num_seqs": 16}, {"num_gpu_blocks_override": 200}, {}])
def test_overload_begins_between_nine_and_twelve_tenths_of_capacity(engine, seed):
    lengths = {"input_tokens": 1000, "output_tokens": {"min": 10, "max": 90}, "requests": 4000}
    capacity = simulate({"concurrency": 2000, **lengths}, **engine).throughput.requests_per_s
    verdicts = [
        simulate({"rate": f * capacity, **lengths}, seed=seed, **engine).overloaded
        for f in (0.9, 1.2)
    ]
    assert verdicts == [False, True]


def test_a_backlog_that_clears_or_stays_level_is_not_overload():
    spike = [{"rate": 100, "duration_s": 10}, {"rate": 1, "duration_s": 300}]
    assert not simulate({"stages": spike}).overloaded
    assert simulate({"stages": spike[:1]}).overloaded
    assert not simulate({"concurrency": 300, "requests": 900}, max_num_seqs=8).overloaded


@pytest.mark.parametrize("device", ["H100-SXM", "H200"])
@pytest.mark.parametrize("output_tokens", [200, 1000])
def test_overload_that_a_large_batch_swallows_is_still_found(device, output_tokens):
    """A thousand requests fit in one batch, so none of them waits."""
    lengths = {"input_tokens": 200, "output_tokens": output_tokens}
    long_run = simulate({"concurrency": 1200, "requests": 12_000, **lengths}, device=device)
    capacity = long_run.throughput.requests_per_s
    results = [simulate({"rate": f * capacity, **lengths}, device=device) for f in (0.85, 1.5)]
    assert [result.overloaded for result in results] == [False, True]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("output_tokens", [1, {"mean": 200, "sd": 300}])
def test_a_short_closed_loop_is_never_overloaded(output_tokens, seed):
    lengths = {"input_tokens": {"mean": 2000, "sd": 1500}, "output_tokens": output_tokens}
    workload = {"concurrency": 64, "requests": 128, **lengths}
    assert not simulate(workload, max_num_seqs=4, seed=seed).overloaded


def test_a_quiet_stretch_or_stream_does_not_hide_overload():
    assert simulate(
        {"stages": [{"rate": 2, "duration_s": 600}, {"rate": 100, "duration_s": 30}]}
    ).overloaded
    assert simulate([{"rate": 60, "duration_s": 60}, {"rate": 0.1, "requests": 200}]).overloaded


def test_one_closing_burst_is_not_overload(tmp_path):
    times = [*range(950), *[950] * 50]
    (tmp_path / "t.csv").write_text("arrival_s,isl,osl\n" + "".join(f"{t},1000,9\n" for t in times))
    result = simulate({"trace": str(tmp_path / "t.csv")})
    assert not result.overloaded
    assert "50 requests wait" in result.warnings[0]
    assert result.bottleneck == "compute"  # Although the GPU is idle most of the time.


def test_a_missed_ttft_is_blamed_on_the_prefills():
    workload = {"rate": 0.05, "requests": 50, "input_tokens": 16_000, "output_tokens": 500}
    slos = (None, {"ttft_p99_ms": 300}, {"tpot_p99_ms": 1})
    assert [simulate(workload, slo=slo).bottleneck for slo in slos] == [
        "none",
        "compute",
        "memory-bandwidth",
    ]


def test_a_run_too_short_to_settle_says_so():
    assert (
        "may not have settled"
        in simulate({"rate": 2, "requests": 20, "output_tokens": 999}).warnings[0]
    )


@pytest.mark.parametrize(
    ("expected", "workload", "keys"),
    [
        ("none", {"rate": 0.1}, {}),
        ("memory-bandwidth", {"concurrency": 4, "input_tokens": 50}, {}),
        ("compute", {"rate": 20, "input_tokens": 8000, "output_tokens": 2}, {}),
        ("batch-limit", {"rate": 50}, {"max_num_seqs": 8}),
        ("batch-limit", {"rate": 12}, {"max_num_batched_tokens": 64}),
        ("compute", {"rate": 20, "input_tokens": 8000, "output_tokens": 2}, {"max_num_seqs": 1}),
        ("kv-capacity", {"rate": 50}, {"num_gpu_blocks_override": 100}),
        (
            "interconnect",
            {"rate": 2, "output_tokens": 2},
            {"model": LLAMA_70B, "device": "L40S", "tp": 8},
        ),
        ("host-cpu", {"concurrency": 200, "input_tokens": 16}, {"model": "gpt2"}),
        (
            "host-cpu",
            {"rate": 400, "input_tokens": 9000, "output_tokens": 1, "distinct_prompts": 1},
            {},
        ),
    ],
)
def test_what_binds(expected, workload, keys):
    assert simulate(workload | {"requests": 400}, **keys).bottleneck == expected
