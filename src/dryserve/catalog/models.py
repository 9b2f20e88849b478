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
    return next((model for model in models() if _goes_by(model.name, name)), None)


def _goes_by(full_name: str, name: str) -> bool:
    return name.lower() in (full_name.lower(), full_name.lower().partition("/")[2])
