import json

import pytest
from calibration.formats.files import FOUR_CLIENTS, MODEL, latencies, measurement, said
from live.serve.servers import serving

from support import LLAMA_8B, command, simulate


def counts(completed, rejected=0, unfinished=0):
    ended = {"completed": completed, "rejected": rejected, "unfinished": unfinished}
    return {"arrived": sum(ended.values()), **ended}


def test_one_run(folder):
    run = folder.one(measurement())
    assert (run.workload, run.keys) == (FOUR_CLIENTS, {"model": MODEL, "seed": 7})
    assert (latencies(run), run.fault) == ((100, 10, 1100), None)
    assert run.name.endswith("result.json (four)")


def test_what_measure_writes(folder):
    path = folder.path / "measured.json"
    load = ["--requests", 6, "--input-tokens", 64, "--output-tokens", 8]
    with serving() as server:
        done = command("measure", "--url", server.url, *load, "--concurrency", 2, "-o", path)
    assert done.returncode == 0, done.stderr
    run = folder.one(path.read_text())
    assert run.workload == {"concurrency": 2, "requests": 6, "input_tokens": 64, "output_tokens": 8}
    assert (run.completed, run.input_tokens, run.keys["model"]) == (6, 64, LLAMA_8B)
    assert run.e2e_ms == pytest.approx(run.ttft_ms + 7 * run.tpot_ms, rel=0.001)


def test_a_sweep_with_a_model_and_a_deployment(folder):
    deployment = {"device": "L4", "tp": 2, "engine": {"max_num_seqs": 8}, "weight_dtype": None}
    second = measurement({"model": LLAMA_8B, "deployment": deployment})
    runs = folder.all({"schema": 1, "runs": [measurement(), second]})
    assert runs[1].name.endswith(", run 2 (four)")
    assert runs[1].keys == {
        "model": LLAMA_8B,
        "seed": 7,
        "deployment.device": "L4",
        "deployment.tp": 2,
        "deployment.pp": 1,
        "deployment.ep": 1,
        "deployment.engine.name": "vllm",
        "deployment.engine.max_num_seqs": 8,
    }


def test_several_streams_are_kept_as_they_are(folder):
    streams = [{"name": "a", "rate": 2, "requests": 50}, {"name": "b", "concurrency": 2}]
    run = folder.one(measurement({"workload": streams}))
    assert (run.workload, run.fault) == (streams, None)


def test_an_interrupted_run_replays_what_had_ended(folder):
    timed = FOUR_CLIENTS | {"requests": None, "duration_s": 600}
    cut = {"requests": counts(100, unfinished=4), "failures": {"interrupted": 4}}
    run = folder.one(measurement({"workload": timed}, flags={"interrupted": True}, **cut))
    assert (run.workload, run.failed, run.unfinished, run.fault) == (FOUR_CLIENTS, 0, 4, None)


def test_answers_that_ended_early_are_replayed_as_they_were(folder):
    run = folder.one(measurement({"workload": FOUR_CLIENTS | {"output_tokens": 256}}))
    assert (run.workload, run.fault) == (FOUR_CLIENTS, None)
    assert said(run, "output_tokens was 101.0, where 256 was asked for")


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (measurement(flags={"client_fell_behind": True}), "client fell behind"),
        (measurement(requests=counts(100, 6, 4)), "10 of its 110 requests failed"),
        (measurement(requests=counts(100) | {"arrived": 120}), "do not add up"),
        (measurement({"workload": [FOUR_CLIENTS]}, flags={"interrupted": True}), "interrupted"),
        (
            measurement({"workload": FOUR_CLIENTS | {"output_tokens": {"min": 200, "max": 300}}}),
            "where 250 was asked for",
        ),
    ],
)
def test_faults(folder, result, words):
    assert words in folder.one(result).fault


def test_refusals(folder):
    assert "simulation's result, not a measurement" in folder.refusal(
        json.dumps(simulate().to_dict())
    )
    newer = measurement(flags={"measurement_version": 2})
    assert "measurement_version is 2" in folder.refusal(newer)
    assert "`workload.rate`" in folder.refusal(measurement({"workload": {"rate": -1}}))
    assert "no runs" in folder.refusal({"schema": 1, "runs": []})
