"""What `probe` makes of its timings, and the command on this machine."""

import json
import os
import shlex
from importlib.metadata import PackageNotFoundError

import pytest

from dryserve import InputError
from dryserve.live.probe import interpreter, tokenizer
from dryserve.live.probe.probe import busy_warnings, speed_of
from dryserve.live.probe.throughput import Lap, Rate, best_rate

from support import command, needs


def test_a_rate_is_of_all_threads_in_the_best_round_after_the_warm_up():
    first = [Lap(0, 1, 1, 99e9), Lap(1, 2, 1, 4e9), Lap(2, 3, 1, 9e9)]
    second = [Lap(0, 1, 1, 99e9), Lap(1, 2, 1, 4e9), Lap(2, 4, 0.5, 3e9)]
    assert best_rate([first, second]) == Rate(8, 1)  # The last round made 12 in 2 s.


def test_speed_is_of_the_best_time_and_is_never_clamped():
    reference_us = interpreter.REFERENCE_US
    assert speed_of([3 * reference_us, reference_us / 2]) == (2, [])
    speed, (warning,) = speed_of([20 * reference_us])
    assert speed is None
    assert "0.05 times" in warning


def test_a_busy_machine_is_warned_of():
    assert busy_warnings([Rate(9, 0.99)], [100, 105, 110]) == []
    assert "only 50% of the time" in busy_warnings([Rate(9, 0.5)], [100])[0]
    assert "2.0 times its best" in busy_warnings([], [100, 200, 200])[0]


def test_the_timed_work_is_that_of_the_reference():
    assert interpreter.schedule() == 64 * 32


def test_every_prompt_is_new_and_whole():
    prompts = tokenizer.prompts()
    assert len(set(prompts)) == 40
    assert {len(prompt.split()) for prompt in prompts} == {800}


@pytest.fixture
def words(tmp_path):
    needs("tokenizers")
    merges = [["t", "h"], ["th", "e"]]
    pieces = [*map(chr, range(33, 127)), "\u0120", "th", "the"]
    keys = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "BPE", "vocab": {p: n for n, p in enumerate(pieces)}, "merges": merges},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(keys))
    return tmp_path


def test_a_tokenizer_is_found_by_its_file_its_folder_or_in_the_cache(words, monkeypatch):
    for asked in (words, words / "tokenizer.json"):
        assert tokenizer.time_tokenizer(str(asked)).us_per_token > 0
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(words))
    assert tokenizer.time_tokenizer(None).us_per_token is None
    snapshot = words / "models--us--tiny" / "snapshots" / "abc"
    snapshot.mkdir(parents=True)
    (words / "tokenizer.json").rename(snapshot / "tokenizer.json")
    assert tokenizer.time_tokenizer(None).name.startswith("us/tiny, tokenizers ")


def test_a_broken_tokenizer_is_named(words):
    (words / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match=r"--tokenizer: cannot use .*tokenizer.json"):
        tokenizer.time_tokenizer(str(words))


def test_with_no_library_there_is_a_note_unless_one_was_asked_for(monkeypatch):
    def lacks(name):
        raise PackageNotFoundError(name)

    monkeypatch.setattr(tokenizer, "version", lacks)
    assert "not installed" in tokenizer.time_tokenizer(None).notes[0]
    with pytest.raises(InputError, match="not installed"):
        tokenizer.time_tokenizer("gpt2")


@pytest.mark.slow
def test_this_machines_profile_serves_the_commands_that_are_printed(words):
    done = command("probe", "-o", "my box.json", "--tokenizer", words, cwd=words)
    assert done.returncode == 0, done.stderr
    profile = json.loads((words / "my box.json").read_text())
    assert profile["hardware"]["threads"] == os.cpu_count()
    assert None not in profile["measured"].values()
    lines = [line for line in done.stdout.splitlines() if line.startswith("  dryserve ")]
    assert len(lines) == 1 + bool(profile["hardware"]["isa"] and profile["usable"]["numa_nodes"])
    for line in lines:
        used = command(*shlex.split(line)[1:], "--json", cwd=words)
        assert "my box.json" in " ".join(json.loads(used.stdout)["assumptions"])


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.json", "is not a profile"), ("a.txt", "must end in .json"), ("no/a.json", "no folder")],
)
def test_the_output_is_checked_first_and_replaces_only_a_profile(tmp_path, name, words):
    (tmp_path / "a.json").write_text('{"model": "mine"}')
    done = command("probe", "-o", name, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert (tmp_path / "a.json").read_text() == '{"model": "mine"}'
