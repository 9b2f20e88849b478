"""A real inference server on loopback: llama.cpp's, serving SmolLM2-135M-Instruct.

It needs `llama-server` on the PATH and the `gguf` package. Benchmarks use it too, so it does
without pytest.
"""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH_TOKENS, UBATCH_TOKENS = 2048, 512
_START_S = 180


@dataclass(frozen=True)
class LlamaServer:
    url: str
    # `model` and `deployment`, which lacks only a `device`: that of `dryserve probe`.
    keys: dict


@contextmanager
def llama_server(slots=4, context_per_slot=2048, threads=1, weight_dtype="q8_0", api_key=None):
    """`weight_dtype` is q8_0 or fp16."""
    program = shutil.which("llama-server")
    if program is None:
        raise RuntimeError("llama-server is not on the PATH.")
    model, port = gguf_file(weight_dtype), _free_port()
    words = [program, "--model", model, "--alias", MODEL, "--host", "127.0.0.1", "--port", port]
    words += ["--threads", threads, "--parallel", slots, "--ctx-size", slots * context_per_slot]
    words += ["--batch-size", BATCH_TOKENS, "--ubatch-size", UBATCH_TOKENS, "--flash-attn", "on"]
    words += ["--cache-ram", 512, *(["--api-key", api_key] if api_key else [])]
    engine = {
        "name": "llama.cpp",
        "max_num_seqs": slots,
        "max_model_len": context_per_slot,
        "max_num_batched_tokens": BATCH_TOKENS,
        "ubatch_size": UBATCH_TOKENS,
    }
    deployment = {"weight_dtype": weight_dtype, "cpu": {"cores": threads}, "engine": engine}
    # conda-forge's build multiplies prompts in a BLAS library, which has threads of its own.
    env = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "MKL", "OPENBLAS")}
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(list(map(str, words)), stdout=log, stderr=log, env=env) as process,
    ):
        try:
            _wait_until_healthy(url, process, log)
            yield LlamaServer(url, {"model": MODEL, "deployment": deployment})
        finally:
            process.kill()  # A polite stop waits for the step under way.


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _wait_until_healthy(url, process, log):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    deadline = time.monotonic() + _START_S
    while process.poll() is None and time.monotonic() < deadline:
        try:
            with direct.open(f"{url}/health", timeout=5):
                return
        except OSError as error:  # Refused, and then 503 while the model loads.
            with suppress(AttributeError):
                error.close()
            time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(
        f"llama-server did not start:\n{log.read().decode(errors='replace')[-3000:]}"
    )


def gguf_file(weight_dtype="q8_0"):
    """Written once, and then kept in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dryserve-tests"
    path = cache / f"{MODEL.partition('/')[2]}-{weight_dtype}.gguf"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        _write_gguf(partial, weight_dtype)
        partial.replace(path)
    return path


def _downloaded_json(name):
    return json.loads(Path(hf_hub_download(MODEL, name)).read_text(encoding="utf-8"))


def _write_gguf(path, weight_dtype):
    import gguf

    kind, file_type = {
        "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
        "fp16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    }[weight_dtype]
    config = _downloaded_json("config.json")
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(file_type)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)
    _add_tokenizer(writer, config, gguf.TokenType)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors(hf_hub_download(MODEL, "model.safetensors")):
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
            continue
        rows = _in_pairs(weights, head_size) if "q_proj" in name or "k_proj" in name else weights
        writer.add_tensor(renamed, gguf.quantize(rows, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_tokenizer(writer, config, token_type):
    tokenizer = _downloaded_json("tokenizer.json")
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [token_type.CONTROL if n in special else token_type.NORMAL for n in range(len(ids))]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_downloaded_json("tokenizer_config.json")["chat_template"])


def _tensors(path):
    """As float32. NumPy has no bf16, which is the upper half of one."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        assert entry["dtype"] == "BF16", entry
        first, last = entry["data_offsets"]
        halves = np.frombuffer(data, "<u2", (last - first) // 2, start + first)
        yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _in_pairs(weights, head_size):
    """Hugging Face rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    half = np.arange(head_size // 2)
    order = np.stack([half, half + len(half)], axis=1).ravel()
    return weights.reshape(-1, head_size, weights.shape[1])[:, order].reshape(weights.shape)
