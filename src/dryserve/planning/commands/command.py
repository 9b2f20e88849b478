"""A shell command for the user to run, and what `serve_command` and `bench_command` share."""

import json
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from dryserve.catalog.hf_config.keys import read_keys
from dryserve.catalog.hub import download_config
from dryserve.catalog.model import Model
from dryserve.catalog.models import find_model, models
from dryserve.scenario.load import local_config

# The catalogue keeps no configs. Those of these models have an auto_map.
_WITH_OWN_CODE = re.compile(r"DeepSeek|Kimi|MiniMax|Nemotron")
_REFUSE_FP16 = ("gemma2", "gemma3", "gemma3_text", "glm4")  # vllm/config/model.py


class Command(Struct, frozen=True):
    text: str  # For a POSIX shell.
    notes: list[str]  # Where running it would differ from what was simulated.


class Checkpoint(Struct, frozen=True):
    argument: str  # A Hugging Face id or an absolute path, so it never starts with a dash.
    model: Model
    refuses_fp16: bool
    notes: list[str]


def shell_line(words: Iterable[object]) -> str:
    """Each word reaches the program as it is. A dict does so as JSON."""
    return shlex.join(
        json.dumps(word, separators=(",", ":")) if isinstance(word, dict) else _text(word)
        for word in words
    )


def _text(word: object) -> str:
    return f"{word:.15g}" if isinstance(word, float) else str(word)


def is_at_least(version: str | None, release: tuple[int, int, int]) -> bool:
    """A version with no number in it is the newest."""
    match = re.search(r"(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?", version or "")
    return not match or tuple(int(part) for part in match.groups("0")) >= release


def find_checkpoint(name: str) -> Checkpoint:
    model, _ = find_model(name)
    argument, notes = model.name, []
    config = local_config(name, Path())
    if config:
        folder = config.parent.absolute()
        argument = str(folder)
        has_weights = any(folder.glob("*.safetensors")) or any(folder.glob("*.bin"))
        if config.name != "config.json" or not has_weights:
            notes.append(
                "The model's folder must hold its weights, its tokenizer and a config.json. If "
                "they are elsewhere, put that folder or the Hugging Face id in its place."
            )
    if config or model not in models():
        keys = read_keys(config or download_config(name, [])).values
        has_code, refuses_fp16 = "auto_map" in keys, keys.get("model_type") in _REFUSE_FP16
    else:
        has_code = bool(_WITH_OWN_CODE.search(model.name))
        refuses_fp16 = model.name.startswith(("google/gemma-2", "google/gemma-3"))
    if has_code:
        notes.append(
            "The model comes with Python code of its own. If it will not load without, and you "
            "trust that code, add --trust-remote-code (--trust_remote_code for trtllm-serve)."
        )
    return Checkpoint(argument, model, refuses_fp16, notes)
