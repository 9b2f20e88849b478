"""The step loop's timing, and what reaches the scheduler."""

import math

import pytest

from dryserve.engine.graphs import graph_sizes, padding_table
from dryserve.hardware.gpu.constants import constants

from support import detailed, simulate

LONE = {"rate": 1, "requests": 1, "input_tokens": 1000, "output_tokens": 3}
SHARED, VLLM = constants().fitted.shared, constants().fitted.engines["vllm"]
FRONT_END_US = 600 + 2300 + VLLM.hand_over_us  # The request, then 2.3 us a token.
HOST_US = round(SHARED.host_step_us + SHARED.host_us_per_sequence)


def test_without_overlap_the_host_prepares_each_step_while_the_gpu_idles():
    run = detailed(LONE, async_scheduling=False)
    prefill, first, second = run.steps
    assert prefill.start_us == FRONT_END_US + HOST_US
    assert first.start_us - prefill.end_us == second.start_us - first.end_us == HOST_US
    assert run.result.ttft_ms.mean == prefill.end_us / 1000
    assert run.result.e2e_ms.mean == second.end_us / 1000


def test_with_overlap_the_host_is_all_but_hidden():
    _, first, second = detailed(LONE, async_scheduling=True).steps
    device_us = second.end_us - second.start_us
    assert second.end_us - first.end_us == pytest.approx(math.hypot(device_us, HOST_US), abs=1)
    assert second.start_us - first.end_us < HOST_US / 5


def test_tokens_come_no_faster_than_the_front_end_streams_them():
    load = {"concurrency": 1000, "requests": 1000, "input_tokens": 1, "output_tokens": 400}
    result = simulate(load, model="Qwen/Qwen3-0.6B", device="B200")
    assert result.itl_ms.p50 == pytest.approx(1000 * 0.039, rel=0.001)
    assert result.bottleneck == "host-cpu"


@pytest.mark.parametrize(("overlap", "steps"), [(False, 1.5), (True, 2.5)])
def test_an_arrival_waits_out_the_running_step_and_the_queued_one(overlap, steps):
    busy = {
        "name": "busy",
        "concurrency": 1,
        "requests": 1,
        "input_tokens": 8,
        "output_tokens": 9000,
    }
    probes = {"name": "probes", "rate": 5, "requests": 250, "input_tokens": 2, "output_tokens": 1}
    streams = simulate([busy, probes], async_scheduling=overlap).streams
    in_engine_ms = streams["probes"].ttft_ms.mean - (605 + VLLM.hand_over_us) / 1000
    assert in_engine_ms / streams["busy"].tpot_ms.mean == pytest.approx(steps, abs=0.1)


def test_a_prompt_must_leave_room_for_one_token():
    for tokens, rejected in ((511, 0), (512, 1)):
        result = simulate(LONE | {"input_tokens": tokens}, max_model_len=512)
        assert (result.requests.rejected, result.tokens.output) == (rejected, 1 - rejected)


def test_a_closed_loop_keeps_exactly_its_clients_busy():
    lengths = {"input_tokens": 100, "output_tokens": {"min": 5, "max": 50}}
    requests = detailed({"concurrency": 5, "requests": 60, **lengths}).requests
    assert [r.arrival_us for r in requests] == [0] * 5 + sorted(r.end_us for r in requests)[:55]


def test_a_closed_loop_stops_sending_after_its_duration_even_if_all_is_rejected():
    run = detailed({"concurrency": 2, "duration_s": 1, "input_tokens": 999}, max_model_len=512)
    assert run.result.requests.completed == 0
    assert 0.99e6 < run.requests[-1].arrival_us < 1e6


def test_larger_priority_goes_first_but_only_under_the_priority_policy():
    stream = {"rate": 30, "requests": 200, "input_tokens": 500, "output_tokens": 50}
    workload = [
        stream | {"name": "urgent", "priority": 1, "rate": 4, "requests": 25},
        stream | {"name": "bulk"},
    ]
    ranked = simulate(workload, max_num_seqs=4, scheduling_policy="priority")
    assert ranked.streams["urgent"].ttft_ms.mean < ranked.streams["bulk"].ttft_ms.mean / 10
    in_order = simulate(workload, max_num_seqs=4)
    assert in_order.streams["urgent"].ttft_ms.mean > in_order.streams["bulk"].ttft_ms.mean / 2
    assert any("scheduling_policy" in warning for warning in in_order.warnings)


def test_prefix_hits_are_whole_blocks_and_skip_the_first_of_each_group():
    workload = {
        "rate": 1,
        "requests": 100,
        "input_tokens": 500,
        "prefix": {"tokens": 100, "groups": 4},
    }
    assert simulate(workload, block_size=16).kv.prefix_hit_rate == 96 * 96 / (100 * 500)
    assert simulate(workload).kv.prefix_hit_rate == 96 * 64 / (100 * 500)
    assert simulate(workload, enable_prefix_caching=False).kv.prefix_hit_rate == 0


def test_a_repeated_prompt_recomputes_only_its_last_block():
    workload = {"rate": 1, "requests": 50, "input_tokens": 512, "distinct_prompts": 10}
    assert simulate(workload, block_size=16).kv.prefix_hit_rate == 40 * 496 / (50 * 512)


def test_streams_do_not_share_each_others_prefixes():
    stream = {"rate": 1, "requests": 1, "input_tokens": 500, "prefix": {"tokens": 256}}
    assert simulate([stream, stream]).kv.prefix_hit_rate == 0


def test_a_step_pays_for_its_padding():
    def prefill_us(tokens):
        (step,) = detailed(LONE | {"input_tokens": tokens, "output_tokens": 1}).steps
        return step.end_us - step.start_us

    # 497 and 512 tokens run in one graph, so only attention tells them apart.
    assert prefill_us(512) - prefill_us(497) < (prefill_us(497) - prefill_us(496)) / 10


def test_blackwell_runs_long_prefills_in_graphs_from_0_35():
    old, new = (detailed(LONE, device="B200", version=v).steps[0] for v in ("0.27.1", "0.35.0"))
    launch_us = 32 * VLLM.layer_launch_us
    assert old.end_us - old.start_us == pytest.approx(launch_us, rel=0.02)
    assert new.end_us - new.start_us < 0.8 * launch_us


def test_which_prefills_run_in_a_graph():
    def graph_tokens(tokens, **keys):
        return detailed(LONE | {"input_tokens": tokens}, **keys).steps[0].graph_tokens

    assert (graph_tokens(500), graph_tokens(1000)) == (512, 0)
    assert graph_tokens(1000, model="openai/gpt-oss-20b") == 1008
    assert graph_tokens(500, name="sglang") == 0


@pytest.mark.parametrize(("name", "tokens"), [("vllm", 8192), ("trtllm", 6000)])
def test_tensorrt_llm_does_not_cut_a_short_prompt_to_fill_the_budget(name, tokens):
    load = {"concurrency": 8, "requests": 8, "input_tokens": 3000, "output_tokens": 1}
    steps = detailed(load, name=name, max_num_batched_tokens=8192).steps
    assert max(step.shape.tokens for step in steps) == tokens


def test_graph_sizes_are_vllms():
    assert graph_sizes(20, 2048, False)[0] == [1, 2, 4, 8, 16, 20, 24, 32, 40]
    assert graph_sizes(256, 2048, False)[0] == [1, 2, 4, *range(8, 256, 8), *range(256, 513, 16)]
    assert graph_sizes(256, 30, False)[0] == [1, 2, 4, 8, 16, 24, 30]
    # The counts that vLLM's own docstrings give.
    assert [len(sizes) for sizes in graph_sizes(1024, 16384, True)] == [54, 64]
    assert padding_table([1, 2, 4, 8]) == [1, 1, 2, 4, 4, 8, 8, 8, 8]
