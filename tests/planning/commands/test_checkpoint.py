import json
import shlex

import pytest

from planning.commands.parts import AWKWARD, bench, calls_in_sh, says, serve
from support import LLAMA_70B

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "intermediate_size": 1024,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
}


@pytest.mark.parametrize(
    ("keys", "flags", "note"),
    [
        ({"weight_dtype": "bf16"}, "", None),
        ({"weight_dtype": "fp16"}, "--dtype float16", None),
        ({"weight_dtype": "fp8"}, "--quantization fp8_per_tensor", None),
        ({"weight_dtype": "fp8", "version": "0.11.0"}, "--quantization fp8", None),
        ({"weight_dtype": "fp8", "name": "sglang"}, "--quantization fp8", None),
        ({"weight_dtype": "fp8", "name": "trtllm"}, "", "a checkpoint in fp8"),
        ({"weight_dtype": "int4"}, "", "a checkpoint in int4"),
        ({"weight_dtype": "bf16", "model": "Qwen3-8B-FP8"}, "", "a checkpoint in bf16"),
        ({"weight_dtype": "fp8", "model": LLAMA_70B, "version": "0.15.1"}, "", "do not fit"),
        ({"weight_dtype": "fp8", "model": LLAMA_70B}, "--quantization fp8_per_tensor", None),
        ({"device": "T4", "model": "Qwen3-0.6B"}, "--dtype float16", "T4 has no bf16"),
        ({"device": "T4", "model": "gemma-3-1b-it"}, "", "serves fp32"),
        ({"model": "DeepSeek-V2-Lite"}, "", "--trust-remote-code"),
    ],
)
def test_weights_are_converted_only_where_that_works(keys, flags, note):
    command = serve(max_num_seqs=8, **keys)
    words = shlex.split(command.text)
    starts = [n for n, word in enumerate(words) if word in ("--dtype", "--quantization")]
    assert " ".join(word for n in starts for word in words[n : n + 2]) == flags
    assert says(command, note) if note else command.notes == []


def test_a_models_folder_stays_text(tmp_path, monkeypatch):
    folder = tmp_path / AWKWARD
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG | {"auto_map": {"AutoConfig": "a.B"}}))
    monkeypatch.chdir(tmp_path)
    command = serve(model=f"{AWKWARD}/config.json")
    assert calls_in_sh(command, tmp_path)[0][:2] == ["serve", str(folder)]
    assert says(command, "must hold its weights")
    assert says(command, "--trust-remote-code")
    (folder / "config.json").write_text(json.dumps(CONFIG))
    (folder / "model.safetensors").touch()
    assert serve(model=AWKWARD).notes == []
    assert shlex.split(bench({"rate": 1}, model=AWKWARD).text)[4] == str(folder)
