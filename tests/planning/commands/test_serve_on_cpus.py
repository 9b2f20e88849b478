import shlex
import subprocess

import pytest
from on_cpus import LLAMA_CPP

from dryserve import InputError

from planning.commands.parts import bench, flag_names, says, serve, value
from planning.commands.real_flags import VLLM_11
from support import LLAMA_8B, needs_program

EMBEDDER, RERANKER = "BAAI/bge-large-en", "BAAI/bge-reranker-v2-m3"
C8G = {"device": "Graviton4", "cpu": {"instance": "c8g.4xlarge"}}


def test_llama_server_gets_the_context_of_all_its_slots():
    command = serve(max_num_seqs=8, max_model_len=4096, ubatch_size=256, **C8G, **LLAMA_CPP)
    assert command.text == (
        f"llama-server --model ./Llama-3.1-8B-Instruct-Q4_K_M.gguf --alias {LLAMA_8B} --port 8000 "
        "--threads 16 --parallel 8 --ctx-size 32768 --batch-size 2048 --ubatch-size 256 "
        "--flash-attn on"
    )
    assert len(command.notes) == 1
    assert says(command, "GGUF file")


def test_the_prompt_cache_gets_only_the_memory_that_is_left():
    words = serve(max_num_seqs=20, max_model_len=10_240, **C8G, **LLAMA_CPP).text.split()
    left_gib = 32 - 4.58 - 1.1 - 25  # The weights, the system and the slots.
    assert int(value(words, "--cache-ram")) / 1024 == pytest.approx(left_gib, abs=0.05)


def test_the_old_build_gets_only_flags_that_it_has():
    command = serve(version="b4753", enable_prefix_caching=False, **C8G, **LLAMA_CPP)
    assert command.text.endswith("--flash-attn")
    assert says(command, "cache_prompt")


@pytest.mark.parametrize(
    ("keys", "flag"),
    [
        ({"max_num_seqs": 20, "max_model_len": 10_240}, "--cache-ram"),
        ({"enable_prefix_caching": False}, "--no-cache-prompt"),
        ({"model": EMBEDDER}, "--embeddings"),
        ({"model": RERANKER}, "--reranking"),
    ],
)
def test_the_real_llama_server_accepts_the_command(keys, flag):
    """It parses every argument before it gives help, and then loads and serves nothing."""
    program = needs_program("llama-server")
    words = shlex.split(serve(**C8G, **LLAMA_CPP, **keys).text)[1:]
    assert flag in words

    def status(*more):
        line = [program, *words, *more, "--offline", "--help"]
        return subprocess.run(line, capture_output=True, timeout=60).returncode

    assert (status(), status("--no-such-flag")) == (0, 1)


def test_vllm_on_cpus_is_told_its_ranks_and_to_leave_fp16():
    keys = {"device": "Xeon-8488C", "cpu": {"instance": "m7i.48xlarge"}, "tp": 2}
    command = serve(model="meta-llama/Llama-2-7b-hf", **keys)
    assert command.text.endswith("--tensor-parallel-size 2 --dtype bfloat16 --max-model-len 4096")
    assert says(command, "build for CPUs")
    assert says(serve(weight_dtype="fp8", **keys), "Put a checkpoint in fp8")


@pytest.mark.parametrize(
    ("keys", "gib"),
    [({"kv_cache_memory_bytes": 8 * 2**30}, 8), ({}, 14)],  # Half of 32 GiB does not fit.
)
def test_older_vllm_is_told_the_size_of_its_cache_by_the_environment(keys, gib):
    text = serve(version="0.19.1", **C8G, **keys).text
    assert text.startswith(f"VLLM_CPU_KVCACHE_SPACE={gib} vllm serve")
    assert "--kv-cache-memory-bytes" not in text
    assert serve(**C8G, **keys).text.startswith("vllm serve")


def test_llama_server_is_told_nothing_that_is_only_for_python_engines():
    keys = {"model": "deepseek-ai/DeepSeek-V2-Lite", "enable_chunked_prefill": True}
    (note,) = serve(**keys, **C8G, **LLAMA_CPP).notes
    assert "GGUF file" in note


def test_with_unknown_memory_the_command_says_what_the_slots_take():
    assert says(serve(device="Graviton4", **LLAMA_CPP), "64.0 GiB")  # 4 x 131,072 x 128 KiB


@pytest.mark.parametrize(("where", "dtype"), [(C8G, "bfloat16"), ({"device": "T4"}, "float16")])
def test_an_encoder_gets_the_pooling_runner_and_no_flag_of_a_cache(where, dtype):
    command = serve(model=RERANKER, max_num_seqs=32, block_size=32, max_batch_wait_ms=5, **where)
    words = command.text.split()
    assert (value(words, "--runner"), value(words, "--dtype")) == ("pooling", dtype)
    assert (value(words, "--max-num-seqs"), value(words, "--block-size")) == ("32", None)
    assert value(words, "--max-num-batched-tokens") == "8192"  # Its longest input.
    assert flag_names(command) <= VLLM_11 | {"--runner"}
    assert says(command, "max_batch_wait_ms")


def test_no_command_starts_unbuilt_hardware():
    with pytest.raises(InputError, match="not built"):
        serve(device="CENT", model="meta-llama/Llama-2-7b-hf")


def test_the_benchmark_is_said_to_miscount_only_against_llama_cpp():
    commands = [bench(None, device="Graviton4", **keys) for keys in (LLAMA_CPP, {})]
    assert [says(command, "dryserve measure") for command in commands] == [True, False]
