import shlex

import pytest

from dryserve.planning.commands.bench import bench_command
from dryserve.scenario.load import load

from planning.commands.parts import says, value
from support import scenario


def bench(workload, model="e5-small-v2"):
    command = bench_command(load(scenario({"rate": 50} | workload, model=model)))
    return command, shlex.split(command.text)


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("e5-small-v2", ["openai-embeddings", "/v1/embeddings", "random"]),
        ("bge-reranker-v2-m3", ["vllm-rerank", "/v1/rerank", "random-rerank"]),
    ],
)
def test_each_kind_has_its_endpoint_and_no_answers(model, expected):
    command, words = bench({}, model)
    flags = ("--backend", "--endpoint", "--dataset-name", "--random-input-len", "--request-rate")
    assert [value(words, flag) for flag in flags] == [*expected, "256", "50"]
    assert not {"--random-output-len", "--ignore-eos"} & set(words)
    assert command.notes == []


def test_lengths_vary_only_within_the_context():
    uniform, words = bench({"input_tokens": {"min": 100, "max": 300}})
    assert (value(words, "--random-range-ratio"), uniform.notes) == ("0.5", [])
    wide, _ = bench({"input_tokens": {"mean": 400, "sd": 200}})
    assert says(wide, "uniform from 288 to 512 tokens")
    assert says(bench({"input_tokens": 600})[0], "longer than max_model_len (512)")


def test_a_trace_gives_its_mean_length(tmp_path):
    (path := tmp_path / "lengths.csv").write_text("input_tokens\n100\n300\n")
    command, words = bench({"trace": str(path)})
    assert [value(words, flag) for flag in ("--num-prompts", "--random-input-len")] == ["2", "200"]
    assert says(command, "cannot replay")
