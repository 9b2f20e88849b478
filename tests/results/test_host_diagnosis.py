"""The host as the bottleneck, and remedies that help when they are followed."""

import pytest

from support import refusal, simulate

CHAT = {"rate": 8, "duration_s": 300, "input_tokens": 1019, "output_tokens": 463}
CLIENTS = {"concurrency": 64, "requests": 256, "input_tokens": 1019, "output_tokens": 463}
SLO = {"ttft_p99_ms": 500}


def during(start_s, duration_s, **keys):
    window = {"start_s": start_s, "duration_s": duration_s}
    return {"neighbours": 128, "neighbours_window": window, **keys}


def rate(result):
    return result.throughput.output_tokens_per_s


@pytest.mark.parametrize("duration_s", [15, 60])
def test_a_window_that_breaks_the_slo_is_blamed_and_its_remedy_works(duration_s):
    hit = simulate(CHAT, slo=SLO, host=during(100, duration_s))
    assert (hit.slo.met, hit.bottleneck) == (False, "host-cpu")
    assert "reserved_cores to 3" in hit.host.remedy
    assert simulate(CHAT, slo=SLO, host=during(100, duration_s, reserved_cores=3)).slo.met


def test_a_short_window_is_not_blamed_for_an_overload():
    assert simulate(CHAT, max_num_seqs=16, host=during(10, 2)).bottleneck == "batch-limit"


def test_cores_in_use_are_weighted_by_the_time_in_and_out_of_a_window():
    def run(host):
        return simulate(CLIENTS, async_scheduling=False, host=host)

    quiet, crowded, mixed = run({}), run({"neighbours": 128}), run(during(2, 10))
    share = 10 / mixed.duration_s
    expected = share * crowded.host.cores_in_use + (1 - share) * quiet.host.cores_in_use
    assert mixed.host.cores_in_use == pytest.approx(expected, rel=0.05)


def test_a_window_after_the_run_and_unused_included_cores_are_warned_of():
    assert simulate(host=during(2000, 10)).warnings == [
        "deployment.host.neighbours_window does not happen: at 2000 s the run is over."
    ]
    assert simulate(host=during(0, 10)).warnings == []
    (warning,) = simulate(host={"cores": 16, "included_cores": 64}).warnings
    assert "included_cores has no effect: deployment.host.cores is 16" in warning


@pytest.mark.parametrize("speed", [1, 1.01])
def test_saturated_streaming_is_named_though_the_batch_is_full(speed):
    load = {"rate": 400, "requests": 3000, "input_tokens": 64, "output_tokens": 128}
    result = simulate(load, model="Qwen/Qwen3-0.6B", host={"speed": speed})
    assert result.bottleneck == "host-cpu"
    assert "streaming tokens" in result.host.remedy


def test_blink_is_not_advised_where_prefixes_hit():
    load = {"concurrency": 32, "requests": 300, "input_tokens": 8000, "output_tokens": 50}
    load |= {"prefix": {"tokens": 7900, "groups": 2}}
    crowded = simulate(load, host={"neighbours": 32})
    assert rate(simulate(load, host={"control": "blink"})) < rate(crowded)
    assert "blink" not in crowded.host.remedy


def test_more_reserved_cores_than_there_are_come_with_more_cores():
    result = simulate(CLIENTS, tp=2, host={"cores": 4, "neighbours": 64, "reserved_cores": 1})
    assert "reserved_cores to 5 with deployment.host.cores above that" in result.host.remedy


def test_more_api_processes_are_not_advised_where_none_has_a_queue():
    load = {"concurrency": 1, "requests": 50, "input_tokens": 30_000, "output_tokens": 4}
    result = simulate(load | {"prefix": {"tokens": 29_900}}, api_server_count=8)
    assert "faster tokenizer" in result.host.remedy


def test_a_real_time_engine_that_starves_its_front_end_is_named():
    engine, every = (
        simulate(CLIENTS, tp=2, host={"cores": 4, "neighbours": 4, "priority": which})
        for which in ("engine", "all")
    )
    assert "priority to all" in engine.host.remedy
    assert rate(every) > 1.5 * rate(engine)


def test_neighbours_who_break_only_the_tail_still_get_a_remedy():
    load = {"rate": 15, "requests": 2000, "input_tokens": 500, "output_tokens": 24}
    quiet, crowded = (
        simulate(load, slo={"tpot_p99_ms": 20}, host={"neighbours": n}) for n in (0, 32)
    )
    assert (quiet.slo.met, quiet.host.remedy, crowded.slo.met) == (True, None, False)
    assert crowded.host.gpu_wait_share < 0.25
    assert "reserved_cores" in crowded.host.remedy


def test_a_batch_that_a_crowded_host_fills_is_not_blamed():
    def run(host, **keys):
        return simulate({"concurrency": 64}, host={"neighbours": 8} | host, **keys)

    crowded = run({"cores": 2})
    assert 0.25 < crowded.host.gpu_wait_share < 0.5
    assert crowded.bottleneck == "host-cpu"
    assert rate(run({"cores": 2}, max_num_batched_tokens=32_768)) < 1.1 * rate(crowded)
    assert rate(run({"cores": 5, "reserved_cores": 3})) > 1.5 * rate(crowded)


def test_smaller_steps_are_offered_where_the_waits_are_for_launches_and_they_help():
    def run(**keys):
        return simulate({"rate": 10}, host={"cores": 2, "neighbours": 8}, **keys)

    large, small = run(), run(max_num_batched_tokens=512)
    assert "max_num_batched_tokens at 512" in large.host.remedy
    assert "max_num_batched_tokens" not in (small.host.remedy or "")
    assert small.tpot_ms.p99 < large.tpot_ms.p99 / 2


def test_a_cpu_devices_cores_on_a_gpu_point_to_the_hosts():
    assert "set deployment.host.cores (--host-cores)" in refusal(cpu={"cores": 2})
