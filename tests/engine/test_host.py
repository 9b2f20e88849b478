"""The host's threads under a server, and what the result says of them."""

from functools import cache
from itertools import pairwise

import pytest

import dryserve
from dryserve.hardware.gpu.constants import constants

from support import LLAMA_70B, detailed, refusal, scenario, simulate

SHARED, VLLM = constants().fitted.shared, constants().fitted.engines["vllm"]
HOST_US = round(SHARED.host_step_us + SHARED.host_us_per_sequence)
LONE = {"rate": 1, "requests": 1, "input_tokens": 100, "output_tokens": 3}
CLIENTS = {"concurrency": 64, "requests": 256, "input_tokens": 1019, "output_tokens": 463}
FEW = {"concurrency": 16, "requests": 32, "input_tokens": 200, "output_tokens": 100}
SMALL = {"model": "Qwen/Qwen3-0.6B", "device": "B200"}


@cache
def colocated(**host):
    return simulate(CLIENTS, async_scheduling=False, host={"cores": 16, **host})


def rate(result):
    return result.throughput.output_tokens_per_s


def test_throughput_falls_steadily_with_neighbours_until_the_host_binds():
    runs = [colocated(neighbours=n) for n in (0, 16, 32, 64, 128)]
    assert all(rate(more) < 0.97 * rate(fewer) for fewer, more in pairwise(runs))
    assert all(a.host.gpu_wait_share < b.host.gpu_wait_share for a, b in pairwise(runs))
    quiet, crowded = runs[0], runs[-1]
    assert rate(crowded) < 0.7 * rate(quiet)
    assert (quiet.bottleneck, quiet.host.remedy) == ("memory-bandwidth", None)
    assert crowded.bottleneck == "host-cpu"
    assert "deployment.host.reserved_cores" in crowded.host.remedy
    assert (quiet.trust.level, crowded.trust.level) == ("validated", "extrapolated")


def test_four_reserved_cores_recover_over_half_of_the_loss_but_not_the_caches():
    quiet, crowded = rate(colocated(neighbours=0)), rate(colocated(neighbours=128))
    reserved = rate(colocated(neighbours=128, reserved_cores=4))
    assert (quiet + crowded) / 2 < reserved < 0.97 * quiet
    assert rate(colocated(neighbours=128, reserved_cores=4, cache_partitioning=True)) == quiet


def test_blink_keeps_its_throughput_which_is_the_undisturbed_engines_or_better():
    alone, crowded = (rate(colocated(control="blink", neighbours=n)) for n in (0, 128))
    assert crowded >= 0.98 * alone
    assert alone >= rate(colocated(neighbours=0))


def test_priority_protects_only_the_threads_that_have_it():
    none, engine, every = (
        colocated(neighbours=128, priority=which) for which in ("normal", "engine", "all")
    )
    assert rate(none) < rate(engine) < rate(every)
    assert engine.host.threads["stream"] > 3 * engine.host.threads["engine"]
    assert rate(every) == rate(colocated(neighbours=128, reserved_cores=4))


def test_the_gpu_waits_for_all_that_it_does_not_spend_on_kernels():
    for host in ({}, {"neighbours": 64}):
        run = detailed(FEW, async_scheduling=False, host=host)
        kernels_us = sum(step.end_us - step.start_us - step.stalled_us for step in run.steps)
        result = run.result
        # Each of the two rounds of requests also spends a hand-over outside any thread.
        rest = (kernels_us + 2 * VLLM.hand_over_us) / (result.duration_s * 1e6)
        assert result.host.gpu_wait_share == pytest.approx(1 - rest, abs=0.01)
        assert all(b.start_us - a.end_us >= b.gap_us for a, b in pairwise(run.steps))


def test_utilisation_and_power_by_hand():
    result = simulate(LONE, async_scheduling=False, host={"watts_per_core": 10})
    whole_us, intake_us = result.duration_s * 1e6, 600 + 230
    busy_us = {"intake": intake_us, "stream": 3 * 39, "engine": 3 * HOST_US}
    assert result.host.threads == pytest.approx({k: us / whole_us for k, us in busy_us.items()})
    assert result.host.gpu_wait_share == pytest.approx((intake_us + 3 * HOST_US) / whole_us)
    # The engine spins from when the request reaches it.
    cores = (whole_us - VLLM.hand_over_us + 3 * 39) / whole_us
    assert result.host.cores_in_use == pytest.approx(cores)
    assert result.energy.host_mean_watts == pytest.approx(10 * cores)
    assert result.energy.host_joules_per_output_token == pytest.approx(10 * cores * whole_us / 3e6)
    assert result.energy.mean_watts == simulate(LONE, async_scheduling=False).energy.mean_watts


def test_neighbours_slow_only_their_window():
    load = {"concurrency": 1, "requests": 1, "input_tokens": 8, "output_tokens": 500}
    host = {"cores": 1, "neighbours": 3, "cache_partitioning": True, "spin_wait": False}
    host |= {"reserved_cores": 0, "neighbours_window": {"start_s": 1, "duration_s": 1}}
    steps = detailed(load, async_scheduling=False, host=host).steps

    def gaps_us(from_s, to_s):
        return [step.gap_us for step in steps if from_s < step.start_us / 1e6 < to_s]

    for span, turns in (((0.1, 0.99), 1), ((1.01, 1.99), 4), ((2.01, 9), 1)):
        assert gaps_us(*span) == pytest.approx([turns * HOST_US] * len(gaps_us(*span)), rel=0.02)
        assert gaps_us(*span)


def test_a_slower_core_scales_the_front_end_the_engine_and_the_launches():
    load = LONE | {"input_tokens": 600}  # Too long for a graph.
    prefill, decode, _ = detailed(load, async_scheduling=False, host={"speed": 0.25}).steps
    assert prefill.start_us == 4 * (600 + 1380) + VLLM.hand_over_us + 4 * HOST_US
    assert prefill.end_us - prefill.start_us == pytest.approx(4 * 32 * VLLM.layer_launch_us, abs=2)
    assert decode.gap_us == 4 * HOST_US


def test_eager_steps_wait_for_their_launches():
    run = detailed(FEW, enforce_eager=True)
    assert {step.graph_tokens for step in run.steps} == {0}
    assert run.result.itl_ms.p50 == pytest.approx(32 * VLLM.layer_launch_us / 1000, rel=0.01)
    assert run.result.bottleneck == "host-cpu"
    assert "enforce_eager" in run.result.host.remedy
    assert run.result.kv.capacity_tokens > simulate(FEW).kv.capacity_tokens  # No graphs to keep.


@pytest.mark.parametrize("overlaps", [False, True])
def test_no_overlap_hides_a_logits_processor(overlaps):
    plain, slowed = (
        simulate(FEW, async_scheduling=overlaps, host={"logits_processor_us": us})
        for us in (0, 1000)
    )
    assert slowed.itl_ms.p50 - plain.itl_ms.p50 == pytest.approx(16, rel=0.01)
    assert slowed.bottleneck == "host-cpu"
    assert "logits processor" in slowed.host.remedy


def test_a_tokenizers_cost_is_paid_for_each_prompt_token():
    def ttft_us(**keys):
        return round(simulate(LONE, **keys).ttft_ms.mean * 1000)

    assert ttft_us(host={"tokenizer_us_per_token": 0.1}) == ttft_us() - 220
    assert ttft_us(tokenizer_mode="slow") == ttft_us() + 1800 - 230


def test_a_slow_tokenizer_takes_the_interpreter_from_streaming():
    load = {"rate": 8, "requests": 200, "input_tokens": 4000, "distinct_prompts": 2}
    result = simulate(load | {"output_tokens": 600}, tokenizer_mode="slow")
    intake, stream = (result.host.threads[name] for name in ("intake", "stream"))
    each = 200 / (result.duration_s * 1e6)
    # Each goes at half speed while the other has a job.
    assert intake == pytest.approx(each * (600 + 18 * 4000) * (1 + stream), rel=0.06)
    assert stream == pytest.approx(each * 600 * (39 + 24) * (1 + intake), rel=0.06)
    assert "tokenizer_mode" in simulate(load | {"rate": 12}, tokenizer_mode="slow").host.remedy


@pytest.mark.parametrize("processes", [1, 4])
def test_api_processes_share_the_tokenising(processes):
    load = {"concurrency": 64, "requests": 2000, "input_tokens": 10_000, "output_tokens": 1}
    result = simulate(load | {"distinct_prompts": 1}, **SMALL, api_server_count=processes)
    assert result.throughput.requests_per_s == pytest.approx(processes / 0.0236, rel=0.02)
    assert result.bottleneck == "host-cpu"
    assert "tokenising requests. Raise deployment.engine.api_server_count" in result.host.remedy


def test_api_processes_share_the_streaming():
    load = {"concurrency": 1000, "requests": 1000, "input_tokens": 1, "output_tokens": 200}
    result = simulate(load, **SMALL, api_server_count=2)
    assert result.itl_ms.p50 == pytest.approx(1000 * 0.039 / 2, rel=0.001)
    assert "streaming tokens" in result.host.remedy


def test_a_short_prompt_overtakes_a_long_one_in_another_api_process():
    long = LONE | {"name": "long", "input_tokens": 20_000}
    for processes, first in ((1, "long"), (2, "short")):
        requests = detailed([long, LONE | {"name": "short"}], api_server_count=processes).requests
        assert min(requests, key=lambda r: r.scheduled_us).stream_name == first


def test_four_gpus_need_about_the_six_cores_that_vllm_asks_for():
    def on(cores):
        return simulate(FEW, model=LLAMA_70B, tp=4, async_scheduling=False, host={"cores": cores})

    ample, starved = on(64), on(2)
    assert list(ample.host.threads)[2:] == ["engine", *(f"worker-{n}" for n in range(4))]
    assert rate(on(6)) == pytest.approx(rate(ample), rel=0.002)
    assert rate(starved) < 0.7 * rate(ample)
    assert "Raise deployment.host.cores to 7" in starved.host.remedy


def test_a_host_that_cannot_keep_up_is_named_though_the_batch_is_full():
    load = {"rate": 8, "requests": 300, "input_tokens": 1019, "output_tokens": 463}
    keys = {"max_num_seqs": 64, "async_scheduling": False}
    quiet, crowded = (simulate(load, **keys, host={"neighbours": n}) for n in (0, 128))
    assert (quiet.overloaded, crowded.overloaded) == (False, True)
    assert crowded.bottleneck == "host-cpu"
    assert "A replica's host has 16 cores. Set deployment.host.cores." in crowded.assumptions


@pytest.mark.parametrize(
    ("keys", "suits"),
    [
        ({}, True),
        ({"tp": 2}, False),
        ({"device": "MI300X"}, False),
        ({"enforce_eager": True}, False),
    ],
)
def test_blink_is_advised_only_where_it_would_be_accepted(keys, suits):
    remedy = simulate(FEW, host={"cores": 16, "neighbours": 128}, **keys).host.remedy
    blink = "or use control: blink (a research prototype)."
    assert (blink if suits else "or move the neighbours away.") in remedy


def test_a_seed_fixes_the_turns():
    first, again, other = (rate(simulate(FEW, host={"neighbours": 64}, seed=s)) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("keys", "usd_per_hour"),
    [
        ({"host": {"cores": 64, "neighbours": 9}}, 2),
        ({"host": {"reserved_cores": 4, "usd_per_core_hour": 0.25}}, 3),
        ({"host": {"cores": 20, "included_cores": 16}}, 2 + 4 * 0.0765),
        ({"host": {"cores": 20, "included_cores": 16, "reserved_cores": 4}}, 2 + 4 * 0.0765),
        ({"host": {"control": "blink", "dpu": {"usd_per_hour": 0.5}}, "replicas": 2}, 5),
        ({"host": {"control": "blink"}, "usd_per_hour": 7}, 7),
        ({"host": {"control": "blink", "dpu": {"usd_per_hour": 1}}, "usd_per_hour": 7}, 8),
        (
            {
                "host": {"control": "blink", "dpu": {"usd_per_hour": 1}},
                "owned": {"purchase_usd": 8760, "lifetime_years": 1, "usd_per_kwh": 0},
            },
            2,
        ),
    ],
)
def test_what_the_host_adds_to_the_price(keys, usd_per_hour):
    priced = scenario(LONE, **keys) | {"prices": {"usd_per_gpu_hour": {"H100-SXM": 2}}}
    assert dryserve.simulate(priced).cost.usd_per_hour == pytest.approx(usd_per_hour)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"host": {"cores": 4, "reserved_cores": 5}}, "reserved_cores is 5, but deployment.host"),
        ({"host": {"reserved_cores": 16, "neighbours": 1}}, "leaves the neighbours no core"),
        ({"host": {"cores": 0}}, "deployment.host.cores is 0; it must be a whole number"),
        ({"host": {"neighbours": -1}}, "deployment.host.neighbours is -1"),
        ({"host": {"control": "dpu"}}, "it must be blink or cpu"),
        ({"host": {"cores": 4}, "device": "Graviton4"}, "own cores are deployment.cpu.cores"),
        ({"host": {"neighbours": 4}, "device": "CENT"}, "only for the host of a GPU"),
        ({"enforce_eager": True, "device": "Graviton4"}, "engine.enforce_eager is modelled only"),
        ({"host": {"logits_processor_us": 9}, "model": "all-MiniLM-L6-v2"}, "samples no tokens"),
    ],
)
def test_refusals(keys, message):
    assert message in refusal(**keys)


def test_keys_with_no_effect_are_named():
    host = {"cache_partitioning": True, "dpu": {"watts": 1}}
    assert simulate(LONE, host=host).warnings == [
        "deployment.host.cache_partitioning has no effect: there are no neighbours.",
        "deployment.host.dpu has no effect: this deployment does not run on Blink.",
    ]
