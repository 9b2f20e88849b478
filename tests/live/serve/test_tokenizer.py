"""--tokenizer."""

import asyncio
import json
import sys

import pytest
from live.serve.servers import serving

from dryserve import InputError
from dryserve.live.serve.vocabulary import RealVocabulary

from support import needs


def write_tokenizer(folder, merges):
    """A token for each character, but for the merges. It passes over spaces."""
    needs("tokenizers")
    pieces = [*map(chr, range(33, 127)), *map("".join, merges)]
    keys = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "BPE", "vocab": {p: n for n, p in enumerate(pieces)}, "merges": merges},
    }
    (folder / "tokenizer.json").write_text(json.dumps(keys))
    return folder


def test_prompts_get_its_counts_and_answers_use_only_its_whole_words(tmp_path):
    folder = write_tokenizer(tmp_path, [["t", "h"], ["th", "e"], ["o", "f"]])
    with serving("--tokenizer", folder, block_size=16) as server:
        reply = server.complete("the cat", max_tokens=45)
        text = reply["choices"][0]["text"]
        assert reply["usage"]["prompt_tokens"] == 1 + 3
        assert set(text.split()) == {"the", "of", "a"}
        usage = server.complete("the cat" + text + " the cat" * 1000, max_tokens=1)["usage"]
        assert usage["prompt_tokens"] == 4 + 45 + 4000
        assert usage["prompt_tokens_details"]["cached_tokens"] == 48


def test_a_text_far_past_the_most_tokens_is_counted_only_at_its_start(tmp_path):
    encode = RealVocabulary(str(write_tokenizer(tmp_path, [])), 100).encode
    assert len(asyncio.run(encode("a" * 9000, most_tokens=100))) == 800  # 8 characters for each.
    assert len(asyncio.run(encode(" " * 9000 + "abc", most_tokens=100))) == 3


def test_one_that_cannot_be_used_is_named(tmp_path, monkeypatch):
    path = write_tokenizer(tmp_path, []) / "tokenizer.json"
    path.write_text("{}")
    with pytest.raises(InputError, match=r"--tokenizer: cannot use .*tokenizer.json"):
        RealVocabulary(str(path), 100)
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(InputError, match="not installed"):
        RealVocabulary(str(path), 100)
