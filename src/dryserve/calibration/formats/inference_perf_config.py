"""The `config.yaml` that inference-perf writes beside its reports. Only it names the model."""

import os
from pathlib import Path
from typing import Any

import yaml
from msgspec import Struct

from dryserve.calibration.formats.documents import Document, Whole
from dryserve.calibration.formats.load import Load
from dryserve.scenario.syntax import load_yaml
from dryserve.textfile import read_text

_WITHOUT_PREFIX = ("random", "synthetic")
_CONVERSATIONS = ("conversation_replay", "synthetic_agentic")


class _Distribution(Struct):
    mean: Whole


class _SharedPrefix(Struct):
    num_unique_system_prompts: Whole = 10
    num_users_per_system_prompt: Whole = 10
    # Their names in older releases.
    num_groups: Whole | None = None
    num_prompts_per_group: Whole | None = None
    system_prompt_len: Whole | _Distribution = 100
    enable_multi_turn_chat: bool = False


class _Data(Struct):
    type: str
    shared_prefix: _SharedPrefix | None = None


class _Load(Struct):
    type: str
    num_workers: Whole = 0
    worker_max_concurrency: Whole = 0

    @property
    def cap(self) -> int | None:
        return self.num_workers * self.worker_max_concurrency or None


class _Server(Struct):
    model_name: str | None = None


class Config(Struct):
    data: _Data
    load: _Load
    server: _Server | None = None

    def describe_prompts(self, load: Load) -> bool:
        """Whether it tells what the prompts shared."""
        shared = self.data.shared_prefix if self.data.type == "shared_prefix" else None
        if self.data.type in _CONVERSATIONS or (shared and shared.enable_multi_turn_chat):
            load.cannot_replay("conversations of several turns")
        if shared is None:
            return self.data.type in _WITHOUT_PREFIX
        groups = shared.num_groups or shared.num_unique_system_prompts
        tokens = shared.system_prompt_len
        load.prefix(tokens if isinstance(tokens, int) else tokens.mean, groups)
        per_group = shared.num_prompts_per_group or shared.num_users_per_system_prompt
        load.prompt_pool(groups * per_group)
        return True


def config_beside(report: Path, load: Load) -> Config | None:
    """The reports of a run may all have a prefix to their names."""
    start, stage, _ = report.name.rpartition("stage_")
    path = report.parent / f"{start if stage else ''}config.yaml"
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a name that is too long)
        return None
    try:
        data: Any = load_yaml(read_text(path), str(path))
        config = Document(str(path), data).as_a(Config)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError, RecursionError):
        # PyYAML lets its own slips through, as for `!!bool x`.
        # The error is not quoted: it could show a line with an API key.
        load.notes.append(f"The {path.name} beside it is not inference-perf's, and is not used.")
        return None
    load.notes.append(f"Its model and kind of prompts are those of the {path.name} beside it.")
    return config
