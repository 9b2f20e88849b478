"""Builds the shipped models from their configs. To rewrite data/models.jsonl:

PYTHONPATH=src python tests/catalog/sources.py FOLDER_WITH_HF_CONFIGS
"""

import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from dryserve.catalog.hf_config import read_config
from dryserve.catalog.tables import DATA

_LONG_CONTEXT = ({"max_position_embeddings": 262_144}, "with the 2507 30B model's context")
_ONLY_INNER_MLPS = ["self_attn", "model.layers.0", "model.layers.125"]
_GEMMA_12B = {
    "hidden_size": 3840,
    "intermediate_size": 15360,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "num_hidden_layers": 48,
    "head_dim": 256,
}
# Keys to lay over a config that is abridged or is another model's, and what `source` says of it.
CHANGES = {
    "meta-llama/Llama-3.1-405B-Instruct-FP8": (
        {"quantization_config": {"modules_to_not_convert": _ONLY_INNER_MLPS}},
        "its list of exclusions is cut short: attention and the first and last layers are 16-bit, "
        "as in meta-llama/llama-models",
    ),
    "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8": (
        {"quantization_config": {"ignore": ["re:(?!.*\\.experts\\.)"]}},
        "it lacks the list of exclusions: only routed experts are fp8, as in "
        "meta-llama/llama-models",
    ),
    "zai-org/GLM-4.7-FP8": (
        {"quantization_config": {"quant_method": "fp8"}},
        "it lacks quantization_config: fp8 with a scale a channel is assumed",
    ),
    "Qwen/Qwen3-14B-FP8": (
        {"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}},
        "in block fp8 like Qwen3-8B-FP8",
    ),
    "Qwen/Qwen3-235B-A22B-Instruct-2507": _LONG_CONTEXT,
    "Qwen/Qwen3-235B-A22B-Thinking-2507": _LONG_CONTEXT,
    "Qwen/Qwen3-235B-A22B-Instruct-2507-FP8": _LONG_CONTEXT,
    "Qwen/Qwen3-235B-A22B-Thinking-2507-FP8": _LONG_CONTEXT,
    "nvidia/DeepSeek-R1-0528-FP4-V2": ({}, "and its unquantised modules"),
    "nvidia/Llama-3.1-8B-Instruct-FP8": ({"quantization_config": {"quant_algo": "FP8"}}, "in fp8"),
    "nvidia/Llama-3.3-70B-Instruct-FP4": (
        {"quantization_config": {"quant_algo": "NVFP4"}},
        "in nvfp4",
    ),
    "google/gemma-3-12b-it": ({"text_config": _GEMMA_12B}, "with sizes from an excerpt of its own"),
    "teknium/OpenHermes-2.5-Mistral-7B": ({}, "and its vocabulary"),
}


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def config_path(folder, name):
    return folder / "hf-configs" / f"{name.replace('/', '__')}.json"


def decoders(folder):
    return [row for row in table(folder / "models.csv") if row["kv_bytes_per_token_bf16"] != "0"]


def build(folder):
    rows = table(folder / "models.csv")
    models = [_read(folder, row["model"], row["model"], _credit(row)) for row in rows]
    for row in table(folder / "stand_ins.csv"):
        name, other = row["model"], row["use_config"]
        assert (row["change"] == "none") == (name not in CHANGES), name
        models.append(_read(folder, name, other, f"assumed to have the shape of {other}"))
    return sorted(models, key=lambda model: model.name.lower())


def _credit(row):
    if row["provenance"] == "third-party copy":
        return f"copy of config.json in {row['source'].split(':')[0].split('@')[0]}"
    return "config.json" if row["provenance"] == "publisher" else "a transcription of config.json"


def _read(folder, name, config_name, source):
    changes, note = CHANGES.get(name, ({}, ""))
    original = config_path(folder, config_name)
    config = json.loads(original.read_text())
    for key, value in changes.items():
        config[key] = config.get(key, {}) | value if isinstance(value, dict) else value
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "config.json")
        path.write_text(json.dumps(config))
        if (beside := original.with_suffix(".hf_quant_config.json")).exists():
            shutil.copy(beside, path.with_name("hf_quant_config.json"))
        model, warnings = read_config(path, name)
    assert not warnings, warnings
    return replace(model, source=f"{source}; {note}" if note else source)


if __name__ == "__main__":
    lines = msgspec.json.Encoder().encode_lines(build(Path(sys.argv[1])))
    (DATA / "models.jsonl").write_bytes(lines)
