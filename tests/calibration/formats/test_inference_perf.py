import math

import pytest
import yaml
from calibration.formats.files import (
    FOUR_CLIENTS,
    LENGTHS,
    MODEL,
    flat,
    inference_perf,
    latencies,
    said,
)

AT_A_RATE = {"rate": 3.75, "requests": 100, **LENGTHS}
LATE = {"requested_rate": 9, "schedule_delay": flat(8.0)}


def config(load=None, **data):
    return yaml.safe_dump(
        {
            "data": {"type": "random"} | data,
            "load": {"type": "constant"} | (load or {}),
            "server": {"model_name": MODEL},
        }
    )


def test_a_stage_is_in_seconds(folder):
    run = folder.one(inference_perf())
    assert latencies(run) == pytest.approx(
        (100, 10, 1100)
    )  # Neither the normalised TPOT nor the ITL.
    assert (run.workload, run.keys, run.fault) == (AT_A_RATE, {}, None)
    assert run.duration_s == pytest.approx(27.5)


def test_a_concurrent_stage_has_a_rate_that_means_nothing(folder):
    stage = {"requested_rate": 100.0, "concurrency": 4, "schedule_delay": flat(13.0)}
    run = folder.one(inference_perf(stage))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)


def test_the_spread_comes_from_the_percentiles(folder):
    even = {"mean": 500, "min": 400, "p0.1": 400.2, "p25": 450, "median": 500, "max": 600}
    assert folder.one(inference_perf(prompt_len=even)).workload["input_tokens"] == {
        "min": 400,
        "max": 600,
    }
    # Half are 400, and the rest even from 400 to 800.
    skewed = {"mean": 500, "min": 400, "median": 400, "p75": 600, "max": 800}
    sd = math.sqrt(100**2 / 2 + (100**2 + 400**2 / 12) / 2)
    found = folder.one(inference_perf(prompt_len=skewed)).workload["input_tokens"]
    assert found == {"mean": 500, "sd": pytest.approx(sd, abs=0.01)}


def test_a_tpot_by_events_is_replaced(folder):
    run = folder.one(inference_perf(latency={"time_per_output_token": flat(0.005)}))
    assert (run.tpot_ms, run.fault) == (pytest.approx(10), None)
    assert said(run, "time_per_output_token of 5.0 ms")


def test_the_servers_counts_come_before_the_clients(folder):
    counts = {"prompt_tokens": flat(530), "output_tokens": flat(101), "output_len": flat(81)}
    run = folder.one(inference_perf(latency={"time_per_output_token": flat(0.0125)}, **counts))
    assert (run.input_tokens, run.output_tokens, run.tpot_ms) == (530, 101, pytest.approx(10))


def test_cached_tokens_become_a_prefix(folder):
    run = folder.one(inference_perf(prompt_tokens=flat(500) | {"cached": 20_000}))
    assert run.workload["prefix"] == {"tokens": 200, "groups": 1}


@pytest.mark.parametrize("start", ["", "monday-"])
def test_the_config_beside_it_gives_the_model_and_the_prefixes(folder, start):
    shared = {"num_unique_system_prompts": 5, "num_users_per_system_prompt": 4}
    text = config(type="shared_prefix", shared_prefix=shared | {"system_prompt_len": 200})
    folder.write(text, f"{start}config.yaml")
    run = folder.one(inference_perf(), f"{start}stage_0_lifecycle_metrics.json")
    sharing = {"prefix": {"tokens": 200, "groups": 5}, "distinct_prompts": 20}
    assert (run.workload, run.keys) == (AT_A_RATE | sharing, {"model": MODEL})


@pytest.mark.parametrize("text", ["api_key: [sk-secret", "model: other", "- 1", "a: 2026-13-45"])
def test_another_programs_config_is_passed_over_and_never_quoted(folder, text):
    folder.write(text, "config.yaml")
    run = folder.one(inference_perf())
    assert (run.workload, run.fault) == (AT_A_RATE, None)
    assert said(run, "is not used")
    assert not said(run, "secret")


def test_a_late_client_fell_behind_unless_its_cap_is_known(folder):
    assert "never saw 9 a second" in folder.one(inference_perf(LATE)).fault
    folder.write(config({"num_workers": 2, "worker_max_concurrency": 2}), "config.yaml")
    run = folder.one(inference_perf(LATE))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)


@pytest.mark.parametrize(
    ("report", "words"),
    [
        (inference_perf({}), "pools the loads of all stages"),
        (inference_perf(latency={"time_to_first_token": None}), "not streamed"),
        (inference_perf(throughput={"images_per_sec": 3.6}), "images"),
        (inference_perf(count=0, prompt_len=None, output_len=None), "No request completed"),
    ],
)
def test_faults(folder, report, words):
    assert words in folder.one(report).fault


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (config({"type": "trace_replay"}), "a trace"),
        (config(type="shared_prefix", shared_prefix={"enable_multi_turn_chat": True}), "turns"),
    ],
)
def test_faults_that_only_the_config_shows(folder, text, words):
    folder.write(text, "config.yaml")
    assert words in folder.one(inference_perf()).fault


def test_its_other_files_point_to_the_stages(folder):
    prometheus = {"load_summary": {}, "successes": {"count": 9, "request_latency": {"mean": 1}}}
    for content in (prometheus, [{"start_time": 1.0, "end_time": 2.0, "info": {}}]):
        assert "stage_N_lifecycle_metrics.json" in folder.refusal(content)
