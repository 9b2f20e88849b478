"""Finds a model by catalogue name, path or Hugging Face id."""

from functools import cache
from pathlib import Path

from dryserve.catalog.hub import download_config
from dryserve.catalog.model import Model
from dryserve.catalog.tables import read_lines
from dryserve.scenario.load import local_config


@cache
def models() -> tuple[Model, ...]:
    return read_lines("models.jsonl", Model)


def find_model(name: str) -> tuple[Model, list[str]]:
    """The model, and warnings about what had to be assumed."""
    config = local_config(name, Path())
    if config is None:
        if model := in_catalogue(name):
            return model, []
        config = download_config(name, [model.name for model in models()])

    from dryserve.catalog.hf_config import read_config  # Kept out of start-up.

    return read_config(config, name)


def in_catalogue(name: str) -> Model | None:
    return _by_name().get(name.lower())


@cache
def _by_name() -> dict[str, Model]:
    """With and without the publisher. Of two that share a name, the first."""
    named = [(model.name.lower(), model) for model in reversed(models())]
    return {name: model for full, model in named for name in (full, full.partition("/")[2])}
