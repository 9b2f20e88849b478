import json

import pytest

from planning.commands.parts import AWKWARD, bench, calls_in_sh, says


def write_trace(folder, rows):
    (folder / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder / "trace.jsonl")


def mooncake(*rows):
    keys = ("timestamp", "input_length", "output_length", "hash_ids")
    return [dict(zip(keys, row, strict=True)) for row in rows]


def test_a_trace_with_hashes_is_replayed(tmp_path):
    rows = mooncake((0, 1024, 10, [1, 2]), (1000, 1000, 20, [1, 3]), (3000, 512, 30, [1]))
    (tmp_path / AWKWARD).mkdir()
    trace = write_trace(tmp_path / AWKWARD, rows)
    command = bench({"trace": trace, "rate_scale": 2, "duration_s": 2})
    assert calls_in_sh(command, tmp_path)[0][4:14] == [
        *("--num-prompts", "2", "--dataset-name", "timed_trace", "--dataset-path", trace),
        *("--timed-trace-chunk-hash-size", "512", "--timed-trace-sec-multiplier", "0.0005"),
    ]
    assert command.notes == []
    assert says(bench({"trace": trace}, version="0.19.1"), "cannot replay")
    assert says(bench({"trace": trace, "start_s": 1}), "cannot replay")


@pytest.mark.parametrize(
    "rows",
    [
        [(1000, 1024, 10, [1, 2]), (0, 1024, 10, [1, 3])],
        [(0, 1024, 10, [1, 2]), (1000, 1100, 10, [1, 3])],
        [(10**12, 1024, 10, [1, 2]), (10**12 + 1000, 1024, 10, [1, 3])],
    ],
    ids=["unsorted", "a block with no id", "unix times"],
)
def test_a_trace_that_would_be_replayed_wrongly_is_measured(tmp_path, rows):
    command = bench({"trace": write_trace(tmp_path, mooncake(*rows))})
    assert "--request-rate 1 " in command.text
    assert "--random-prefix-len 256" in command.text  # One of two prompts repeats 512 tokens.
    assert says(command, "cannot replay")


def test_a_replay_may_stop_among_simultaneous_requests(tmp_path):
    rows = mooncake((0, 512, 10, [1]), *((500, 512, 10 + n, [n]) for n in range(20)))
    assert "timed_trace" in bench({"trace": write_trace(tmp_path, rows), "requests": 4}).text


def test_a_csv_gives_its_rate_burstiness_and_lengths(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("arrival_s,input_tokens,output_tokens\n0,100,10\n1,200,10\n4,300,10\n")
    assert (
        "--request-rate 0.5 --burstiness 4 --num-prompts 3 --dataset-name random "
        "--random-input-len 200 --random-output-len 10"
    ) in bench({"trace": str(path)}).text


@pytest.mark.parametrize(("version", "as_text"), [("0.27.1", True), ("0.35.0", False)])
def test_a_replay_as_text_is_noted(tmp_path, version, as_text):
    trace = write_trace(tmp_path, mooncake((0, 512, 10, [1]), (1000, 512, 20, [2])))
    assert says(bench({"trace": trace}, version=version), "as text") == as_text
