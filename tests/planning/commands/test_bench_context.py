import json
import math
import shlex

import pytest

from planning.commands.parts import bench, prefix, says, value


def longest_request(command):
    """A prompt and its answer, with the random dataset's bounds rounded up as vLLM's are."""
    words = shlex.split(command.text)
    ratio = json.loads(value(words, "--random-range-ratio") or "0")
    tokens = int(value(words, "--random-prefix-len") or 0)
    for side in ("input", "output"):
        widest = 1 + (ratio[side] if isinstance(ratio, dict) else ratio)
        tokens += math.ceil(int(value(words, f"--random-{side}-len")) * widest)
    return tokens


@pytest.mark.parametrize("version", ["0.11.0", "0.35.0"])
@pytest.mark.parametrize(
    ("keys", "context"),
    [
        ({"preset": "rag"}, 8192),
        ({"preset": "rag"} | prefix(1), 8192),
        ({"preset": "rag"}, 6300),
        ({"input_tokens": {"min": 1000, "max": 2003}, "output_tokens": 45}, 2048),
    ],
    ids=["log-normal", "with a prefix", "only the means fit", "a mean that rounds up"],
)
def test_random_lengths_stay_within_max_model_len(keys, context, version):
    command = bench({"rate": 4} | keys, max_model_len=context, version=version)
    assert context - 10 <= longest_request(command) <= context
    assert says(command, "to stay within max_model_len")
    assert not says(command, "above max_model_len")


def test_narrowing_keeps_the_means():
    command = bench({"rate": 4, "preset": "rag"}, max_model_len=8192)
    assert "--random-input-len 6000 --random-output-len 300" in command.text


def test_repeated_prefixes_leave_room_for_the_first_token():
    workload = {"rate": 4, "input_tokens": 1920, "output_tokens": 128} | prefix(8)
    assert "prefix-len 999 " in bench(workload, max_model_len=2048).text
    assert "prefix-len 1000 " in bench(workload, max_model_len=2049).text
