import pytest

from dryserve import InputError
from dryserve.planning.commands.bench import bench_command
from dryserve.scenario.load import load

from planning.commands.parts import AWKWARD, bench, calls_in_sh, says, value
from support import ROOT


def test_streams_run_at_once_each_with_its_own_seed_target_and_priority(tmp_path):
    streams = [{"rate": 1, "name": AWKWARD}, {"rate": 2, "priority": -1, "slo": {}}]
    keys = {"gateway": {"flow_control": {"ordering": "slo-deadline"}}, "slo": {"ttft_p99_ms": 300}}
    command = bench(streams, seed=-1, scheduling_policy="priority", **keys)
    first, second = sorted(calls_in_sh(command, tmp_path), key=lambda words: words[5])

    assert [value(words, "--seed") for words in (first, second)] == ["4294967295", "0"]
    assert [value(words, "--goodput") for words in (first, second)] == ["ttft:300", None]
    assert [value(words, "--extra-body") for words in (first, second)] == [None, '{"priority":1}']
    assert value(first, "--metadata") == f"stream={AWKWARD}"
    assert "\n" not in value(first, "--header")
    assert "x-llm-d-slo-ttft-ms=300" in first
    assert "x-llm-d-inference-objective=priority-minus-1" in second
    assert "x-llm-d-inference-fairness-id=stream-1" in second
    assert command.text.count(" &\n") == 2


def test_several_replicas_are_reached_through_the_gateway():
    assert says(bench({"rate": 1}, replicas=2), "at the gateway")


@pytest.mark.parametrize("keys", [{}, {"session": {"turns": 2}}], ids=["requests", "sessions"])
def test_a_stream_that_sends_nothing_is_left_out(keys):
    spike = {"start_s": 0, "duration_s": 9, "factor": 0}
    silent = {"rate": 1, "duration_s": 5, "spikes": [spike]} | keys
    command = bench([silent, {"rate": 2, "requests": 5}])
    assert command.text.count("vllm bench serve") == 1
    assert "--request-rate 2 " in command.text
    assert says(command, "workload.0: it sends no request")
    with pytest.raises(InputError):
        bench(silent)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.stem)
def test_each_stream_of_an_example_gets_a_call(path, tmp_path):
    example = load(path)
    assert len(calls_in_sh(bench_command(example), tmp_path)) == len(example.streams())
