"""Reads a Hugging Face `config.json` by the mechanisms that its keys show."""

from dryserve.catalog.hf_config.reader import read_config

__all__ = ["read_config"]
