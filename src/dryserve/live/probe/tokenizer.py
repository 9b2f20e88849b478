"""Finds a tokenizer, and times it on English prompts."""

import os
import re
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median
from typing import Any

from msgspec import Struct

from dryserve.errors import InputError, quoted

_FILE = "tokenizer.json"
_TIMEOUT_S = 15
_PROMPTS, _WARM_UP_PROMPTS, _PROMPT_WORDS = 40, 8, 800
_WORD = re.compile(r"[(\"]?[A-Za-z][A-Za-z'-]*[.,;:)\"]*")


class Timing(Struct, frozen=True, kw_only=True):
    name: str | None = None
    us_per_token: float | None = None
    notes: list[str] = []


def time_tokenizer(asked: str | None) -> Timing:
    """With none asked for, one from Hugging Face's cache, and nothing is downloaded."""
    try:
        library = f"tokenizers {version('tokenizers')}"
    except PackageNotFoundError:
        lack = "the Python package `tokenizers` is not installed"
        if asked is not None:
            raise InputError(f"--tokenizer: {lack}. Install your server's version.") from None
        return Timing(notes=[f"No tokenizer was measured: {lack}."])
    if asked is not None:
        return Timing(name=f"{asked}, {library}", us_per_token=_us_per_token(tokenizer_file(asked)))
    for name, path in _cached():
        try:
            us_per_token = _us_per_token(path)
        except InputError:
            continue  # The user did not ask for this one.
        note = f"The tokenizer is {name}'s, which was on disk. Pick your own with --tokenizer."
        return Timing(name=f"{name}, {library}", us_per_token=us_per_token, notes=[note])
    return Timing(
        notes=[
            "No tokenizer was measured: Hugging Face's cache has none that loads. Give one with "
            "--tokenizer NAME_OR_PATH."
        ]
    )


def _cached() -> list[tuple[str, Path]]:
    """The last to be downloaded first."""
    from huggingface_hub.constants import HF_HUB_CACHE

    files = filter(Path.is_file, Path(HF_HUB_CACHE).glob(f"models--*/snapshots/*/{_FILE}"))
    return [
        (path.parents[2].name.removeprefix("models--").replace("--", "/"), path)
        for path in sorted(files, key=lambda path: path.stat().st_mtime, reverse=True)
    ]


def tokenizer_file(asked: str) -> Path:
    # os.path's functions, since Path's raise on an unknown user or a name that is too long.
    local = os.path.expanduser(asked)  # noqa: PTH111
    if os.path.isdir(local):  # noqa: PTH112
        return Path(local, _FILE)
    if os.path.exists(local) or asked.endswith(".json") or asked.startswith((".", "/", "~")):  # noqa: PTH110
        return Path(local)
    import huggingface_hub as hub

    try:
        if isinstance(cached := hub.try_to_load_from_cache(asked, _FILE), str):
            return Path(cached)
        # This fails at once, where a download retries for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(asked, _FILE), timeout=_TIMEOUT_S)
        return Path(hub.hf_hub_download(asked, _FILE))
    except Exception as error:  # Which classes mean "no network" changes with the Hub's client.
        raise InputError(
            f"--tokenizer: {quoted(asked)} is not a file, and its {_FILE} cannot be fetched from "
            f"Hugging Face ({type(error).__name__}). If it is gated, set HF_TOKEN; or give a path."
        ) from None


def _us_per_token(path: Path) -> float:
    """Each prompt is new to it, since it remembers the words that it has met."""
    try:
        tokenizer = loaded_tokenizer(path)
        times_us = [_time_us_per_token(tokenizer, prompt) for prompt in prompts()]
    except Exception as error:  # The library raises nothing narrower.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"--tokenizer: cannot use {path} as a {_FILE}: {reason}.") from None
    return median(times_us[_WARM_UP_PROMPTS:])


def loaded_tokenizer(path: Path) -> Any:
    """With no padding or truncation, which would falsify the count of tokens."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # From 1.0 on.
        tokenizer.padding = tokenizer.truncation = None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _time_us_per_token(tokenizer: Any, prompt: str) -> float:
    start_s = time.process_time()  # With the library's own threads.
    tokens = len(tokenizer.encode(prompt).ids)
    return 1e6 * (time.process_time() - start_s) / tokens


def prompts() -> list[str]:
    """The prose of Python's own help, in pieces of about 1,000 tokens."""
    words = [word for word in " ".join(topics.values()).split() if _WORD.fullmatch(word)]
    starts = range(0, _PROMPTS * _PROMPT_WORDS, _PROMPT_WORDS)
    return [" ".join(words[start : start + _PROMPT_WORDS]) for start in starts]
