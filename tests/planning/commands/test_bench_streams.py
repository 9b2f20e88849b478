from planning.commands.parts import AWKWARD, bench, calls_in_sh, says


def test_streams_run_at_once_each_with_its_own_seed_target_and_priority(tmp_path):
    streams = [{"rate": 1, "name": AWKWARD}, {"rate": 2, "priority": -1, "slo": {}}]
    keys = {"gateway": {"flow_control": {"ordering": "slo-deadline"}}, "slo": {"ttft_p99_ms": 300}}
    command = bench(streams, seed=-1, scheduling_policy="priority", **keys)
    first, second = sorted(calls_in_sh(command, tmp_path), key=lambda words: words[5])

    def value(words, flag):
        return words[words.index(flag) + 1] if flag in words else None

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
