import json

import pytest

from dryserve import InputError
from dryserve.engine.adapter_setup import LORA_FLAGS
from dryserve.engine.releases import nearest_release
from dryserve.planning.commands.serve import serve_command
from dryserve.scenario.load import load
from dryserve.scenario.schema import Engine

from planning.commands.parts import calls_in_sh, flag_names, says, serve
from planning.commands.real_flags import SERVE_FLAGS
from support import LLAMA_8B, scenario, simulate

MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"


# A value other than the default, and what the newest vLLM that has it is then told.
ENGINE_KEYS = {
    "max_num_seqs": (48, "--max-num-seqs 48"),
    "max_num_batched_tokens": (4096, "--max-num-batched-tokens 4096"),
    "max_model_len": (3000, "--max-model-len 3000"),
    "block_size": (128, "--block-size 128"),
    "gpu_memory_utilization": (0.85, "--gpu-memory-utilization 0.85"),
    "kv_cache_memory_bytes": (2**33, "--kv-cache-memory-bytes 8589934592"),
    "num_gpu_blocks_override": (9000, "--num-gpu-blocks-override 9000"),
    "kv_cache_dtype": ("fp8", "--kv-cache-dtype fp8"),
    "enable_prefix_caching": (False, "--no-enable-prefix-caching"),
    "enable_chunked_prefill": (False, "--no-enable-chunked-prefill"),
    "long_prefill_token_threshold": (512, "--long-prefill-token-threshold 512"),
    "async_scheduling": (False, "--no-async-scheduling"),
    "scheduling_policy": ("priority", "--scheduling-policy priority"),
    "scheduler_reserve_full_isl": (True, "--scheduler-reserve-full-isl"),
    "watermark": (0.02, "--watermark 0.02"),
    "performance_mode": ("throughput", "--performance-mode throughput"),
    "enforce_eager": (True, "--enforce-eager"),
    "api_server_count": (4, "--api-server-count 4"),
    "tokenizer_mode": ("slow", "--tokenizer-mode slow"),
}
NOT_FOR_GPU_DECODERS = {"name", "version", "ubatch_size", "max_batch_wait_ms"}
TESTED_APART = {"speculative", *LORA_FLAGS}


def test_a_short_name_becomes_the_full_one_with_the_length_that_fits():
    command = serve(model="llama-3.1-8b-instruct")
    assert command.text == f"vllm serve {LLAMA_8B} --tensor-parallel-size 1 --max-model-len 131072"
    assert command.notes == []
    fits = simulate(device="L4").engine.max_model_len
    assert fits < 131072
    assert serve(device="L4").text.endswith(f"--max-model-len {fits}")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("vllm", "--tensor-parallel-size 2 --pipeline-parallel-size 2 --enable-expert-parallel"),
        ("sglang", "--tp-size 2 --pp-size 2 --ep-size 2"),
        ("trtllm", "--tp_size 2 --pp_size 2 --ep_size 2"),
    ],
)
def test_splits(name, flags):
    assert flags in serve(model=MIXTRAL, tp=2, pp=2, ep=2, name=name).text


@pytest.mark.parametrize(
    "key", sorted(set(Engine.__struct_fields__) - NOT_FOR_GPU_DECODERS - TESTED_APART)
)
def test_every_engine_key_is_a_real_flag_or_a_note(key):
    value, words = ENGINE_KEYS[key]
    newest = "0.19.1" if key == "tokenizer_mode" else None
    assert serve(version=newest, **{key: value}).text.endswith(f" {words}")
    for (name, version), real in SERVE_FLAGS.items():
        base = {"name": name, "version": version, "max_model_len": 8000}
        if key in nearest_release(version, name).missing_flags:  # Start-up refuses those.
            continue
        command = serve(**base | {key: value})
        assert flag_names(command) <= real
        assert (command.text != serve(**base).text) != says(command, key), (name, version)


@pytest.mark.parametrize(
    ("keys", "flag"),
    [
        ({"version": "0.15.1", "block_size": 48}, "--block-size"),
        ({"version": "0.35.0", "tokenizer_mode": "slow"}, "--tokenizer-mode"),
        ({"version": "0.11.0", "enable_chunked_prefill": False}, "--no-enable-chunked-prefill"),
    ],
)
def test_what_a_release_refuses_or_ignores_is_left_out(keys, flag):
    old, new = serve(**keys), serve(**keys | {"version": "0.19.1"})
    assert (flag in flag_names(old), says(old, "leaves out")) == (False, True)
    assert (flag in flag_names(new), new.notes) == (True, [])


def test_sglang():
    keys = {"max_model_len": 4096, "max_num_seqs": 64, "block_size": 16, "kv_cache_dtype": "fp8"}
    command = serve(name="sglang", max_num_batched_tokens=1000, num_gpu_blocks_override=501, **keys)
    assert command.text == (
        f"python3 -m sglang.launch_server --model-path {LLAMA_8B} --port 8000 --tp-size 1 "
        "--context-length 4096 --max-running-requests 64 --page-size 16 --kv-cache-dtype fp8_e4m3 "
        "--chunked-prefill-size 992 --max-total-tokens 8000 --cuda-graph-max-bs 64"
    )
    assert says(command, "992 tokens, not 1,000")


def test_trtllm_gets_what_has_no_flag_in_a_file(tmp_path):
    keys = {"max_model_len": 4096, "max_num_seqs": 64, "gpu_memory_utilization": 0.8}
    command = serve(name="trtllm", block_size=64, async_scheduling=False, **keys)
    [words] = calls_in_sh(command, tmp_path, "trtllm-serve")
    assert " ".join(words) == (
        f"{LLAMA_8B} --backend pytorch --tp_size 1 --max_seq_len 4096 --max_batch_size 64 "
        "--enable_chunked_prefill --extra_llm_api_options trtllm-options.json"
    )
    assert json.loads((tmp_path / words[-1]).read_text()) == {
        "kv_cache_config": {"tokens_per_block": 64, "free_gpu_memory_fraction": 0.8},
        "cuda_graph_config": {"max_batch_size": 64, "enable_padding": True},
        "disable_overlap_scheduler": True,
    }


def test_eager_launches_replace_the_graph_sizes(tmp_path):
    keys = {"enforce_eager": True, "tokenizer_mode": "slow", "max_num_seqs": 64}
    sglang = serve(name="sglang", api_server_count=2, **keys)
    assert sglang.text.endswith("-worker-num 2 --tokenizer-mode slow --disable-cuda-graph")
    [words] = calls_in_sh(serve(name="trtllm", **keys), tmp_path, "trtllm-serve")
    options = json.loads((tmp_path / words[-1]).read_text())
    assert options == {"tokenizer_mode": "slow", "cuda_graph_config": None}


@pytest.mark.parametrize(("version", "is_async"), [("0.18.0", True), ("0.27.1", False)])
def test_vllm_runs_an_encoder_one_batch_at_a_time(version, is_async):
    command = serve(model="e5-small-v2", version=version)
    assert ("--no-async-scheduling" in flag_names(command)) == is_async


def test_other_engines_are_told_not_to_cut_or_cache_an_encoders_input():
    sglang, trtllm = (serve(model="e5-small-v2", name=name) for name in ("sglang", "trtllm"))
    assert "--chunked-prefill-size -1" in sglang.text
    assert {"--is-embedding", "--disable-radix-cache"} <= flag_names(sglang)
    assert "--enable_chunked_prefill" not in flag_names(trtllm)
    assert '"enable_block_reuse":false' in trtllm.text


def test_an_encoder_keeps_the_flags_of_its_host():
    command = serve(model="BAAI/bge-reranker-v2-m3", enforce_eager=True, api_server_count=2)
    assert {"--enforce-eager", "--api-server-count"} <= flag_names(command)


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ({"reserved_cores": 3}, "`taskset -c 0-2`"),
        ({"reserved_cores": 1}, "`taskset -c 0`"),
        ({"priority": "all"}, "`chrt --fifo 1`"),
        ({"priority": "engine"}, "`chrt --all-tasks --fifo --pid 1 PID`"),
        ({"cache_partitioning": True}, "resctrl"),
    ],
)
def test_what_only_the_system_can_do_is_a_note(host, words):
    command = serve_command(load(scenario(), [("deployment.host", host | {"neighbours": 8})]))
    assert command.text == serve().text
    [note] = command.notes
    assert words in note


def test_blink_has_no_command():
    with pytest.raises(InputError, match="Blink has no public code"):
        serve_command(load(scenario(), [("deployment.host.control", "blink")]))


def test_several_pools_are_refused():
    with pytest.raises(InputError, match="2 pools"):
        serve_command(load(scenario() | {"deployment": [{"device": "H200"}, {"device": "L40S"}]}))
