import json
import os
import shlex
import subprocess

import pytest

from dryserve import InputError
from dryserve.engine.releases import nearest_release
from dryserve.planning.commands.bench import bench_command
from dryserve.planning.commands.serve import serve_command
from dryserve.scenario.load import load
from dryserve.scenario.schema import Engine

from support import LLAMA_8B, LLAMA_70B, scenario, simulate

MIXTRAL = "mistralai/Mixtral-8x7B-v0.1"

# Read from each release's argument parser.
VLLM_11 = set(
    shlex.split("""
    --tensor-parallel-size --pipeline-parallel-size --enable-expert-parallel --dtype --quantization
    --max-model-len --max-num-seqs --max-num-batched-tokens --block-size --gpu-memory-utilization
    --kv-cache-memory-bytes --num-gpu-blocks-override --kv-cache-dtype --scheduling-policy
    --long-prefill-token-threshold --enable-prefix-caching --no-enable-prefix-caching
    --enable-chunked-prefill --no-enable-chunked-prefill --async-scheduling --no-async-scheduling
    """)
)
VLLM_18 = VLLM_11 | {"--performance-mode"}
VLLM_19 = VLLM_18 | {"--scheduler-reserve-full-isl", "--no-scheduler-reserve-full-isl"}
SGLANG = set(
    shlex.split("""
    --model-path --port --tp-size --pp-size --ep-size --dtype --quantization --context-length
    --max-running-requests --page-size --mem-fraction-static --kv-cache-dtype --max-total-tokens
    --chunked-prefill-size --max-prefill-tokens --cuda-graph-max-bs --disable-radix-cache
    --disable-overlap-schedule --enable-priority-scheduling --schedule-low-priority-values-first
    """)
)
TRTLLM = set(
    shlex.split("""
    --backend --tp_size --pp_size --ep_size --max_seq_len --max_batch_size --max_num_tokens
    --kv_cache_free_gpu_memory_fraction --enable_chunked_prefill --extra_llm_api_options
    """)
)
SERVE_FLAGS = {
    ("vllm", "0.11.0"): VLLM_11,
    ("vllm", "0.11.1"): VLLM_11,
    ("vllm", "0.15.1"): VLLM_11,
    ("vllm", "0.18.0"): VLLM_18,
    ("vllm", "0.19.1"): VLLM_19,
    ("vllm", "0.27.1"): VLLM_19 | {"--watermark"},
    ("vllm", "0.35.0"): VLLM_19 | {"--watermark"},
    ("sglang", "0.5.9"): SGLANG,
    ("trtllm", "1.1.0"): TRTLLM,
}
BENCH_11 = set(
    shlex.split("""
    --model --request-rate --burstiness --max-concurrency --num-prompts --dataset-name --seed
    --dataset-path --random-input-len --random-output-len --random-prefix-len --random-range-ratio
    --prefix-repetition-num-prefixes --prefix-repetition-prefix-len --prefix-repetition-suffix-len
    --prefix-repetition-output-len --ignore-eos --percentile-metrics --metric-percentiles --goodput
    --header --ready-check-timeout-sec --save-result --result-filename --metadata
    """)
)
BENCH_35 = BENCH_11 | set(
    shlex.split("""
    --extra-body --timed-trace-chunk-hash-size --timed-trace-sec-multiplier
    --timed-trace-label-timestamp --timed-trace-label-input-length
    --timed-trace-label-output-length --timed-trace-label-hash-ids
    """)
)
# A value other than the default, and what vLLM 0.35.0 is then told.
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
}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 2,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "intermediate_size": 1024,
    "vocab_size": 1000,
    "max_position_embeddings": 4096,
}
AWKWARD = "-a b'c\"d $(touch hit) `touch hit`;\n*"


def flag_names(command):
    return {word.partition("=")[0] for word in shlex.split(command.text) if word.startswith("--")}


def serve(**keys):
    return serve_command(load(scenario(**keys)))


def bench(workload, **keys):
    command = bench_command(load(scenario(workload, **keys)))
    assert flag_names(command) <= (BENCH_11 if keys.get("version") == "0.11.0" else BENCH_35)
    return command


def says(command, text):
    return any(text in note for note in command.notes)


def calls_in_sh(command, folder, program="vllm"):
    """The arguments of each call that a real shell makes."""
    (folder / "bin").mkdir(exist_ok=True)
    stub = folder / "bin" / program
    stub.write_text("#!/bin/sh\nprintf '%s\\0' \"$@\" > call-$$\n")
    stub.chmod(0o755)
    env = {"PATH": f"{stub.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-c", command.text], cwd=folder, env=env, check=True)
    assert not (folder / "hit").exists()
    return [path.read_text().split("\0")[:-1] for path in folder.glob("call-*")]


def write_trace(folder, rows):
    (folder / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder / "trace.jsonl")


def mooncake(*rows):
    keys = ("timestamp", "input_length", "output_length", "hash_ids")
    return [dict(zip(keys, row, strict=True)) for row in rows]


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


@pytest.mark.parametrize("key", sorted(set(Engine.__struct_fields__) - {"name", "version"}))
def test_every_engine_key_is_a_real_flag_or_a_note(key):
    value, words = ENGINE_KEYS[key]
    assert serve(**{key: value}).text.endswith(f" {words}")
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
        ({"version": "0.11.1", "pp": 2, "async_scheduling": True}, "--async-scheduling"),
        ({"version": "0.11.0", "enable_chunked_prefill": False}, "--no-enable-chunked-prefill"),
    ],
)
def test_what_an_old_release_refuses_or_ignores_is_left_out(keys, flag):
    old, new = serve(**keys), serve(**keys | {"version": "0.19.1"})
    assert (flag in flag_names(old), says(old, "leaves out")) == (False, True)
    assert (flag in flag_names(new), new.notes) == (True, [])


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


def test_several_pools_are_refused():
    with pytest.raises(InputError, match="2 pools"):
        serve_command(load(scenario() | {"deployment": [{"device": "H200"}, {"device": "L40S"}]}))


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


def test_the_prefix_is_taken_out_of_the_input_length():
    workload = {"rate": 2.5, "duration_s": 60, "input_tokens": 3000, "prefix": {"tokens": 2000}}
    slo = {"ttft_p99_ms": 300, "ttft_p50_ms": 100, "itl_p99_ms": 80, "e2e_mean_ms": 2_500_000}
    command = bench(workload, slo=slo, seed=7)
    assert command.text == (
        f"vllm bench serve --model {LLAMA_8B} --request-rate 2.5 --num-prompts 150 "
        "--dataset-name random --random-prefix-len 2000 --random-input-len 1000 "
        "--random-output-len 128 --ignore-eos --seed 7 --percentile-metrics ttft,tpot,itl,e2el "
        "--metric-percentiles 50,90,95,99 --goodput ttft:100 e2el:2500000"
    )
    assert command.notes == []


def repeats(requests, prefixes, prefix, suffix):
    return (
        f"--num-prompts {requests} --dataset-name prefix_repetition "
        f"--prefix-repetition-num-prefixes {prefixes} --prefix-repetition-prefix-len {prefix} "
        f"--prefix-repetition-suffix-len {suffix} --prefix-repetition-output-len 128"
    )


def prefix(groups):
    return {"prefix": {"tokens": 1000, "groups": groups}}


VARIED = {"input_tokens": {"min": 1100, "max": 1900}, "output_tokens": {"min": 50, "max": 150}}
SPIKE = {"start_s": 0, "duration_s": 10, "factor": 5}


@pytest.mark.parametrize(
    ("keys", "words", "note"),
    [
        (prefix(8), repeats(1000, 8, 1000, 24), None),
        (prefix(7), repeats(1001, 7, 1000, 24), "1,001 requests, not 1,000"),
        (prefix(10**6), repeats(1000, 1000, 1000, 24), "1,000 prefixes, not 1,000,000"),
        (prefix(8) | VARIED, "suffix-len 500", "mean of 1,500 tokens, where"),
        ({"distinct_prompts": 50}, repeats(1000, 50, 1024, 0), "in random order"),
        (prefix(1) | {"distinct_prompts": 900}, "--random-prefix-len 1000", "repeat after 900"),
        (prefix(1) | {"distinct_prompts": 2}, repeats(1000, 2, 1024, 0), "first 1,000 tokens"),
        (
            prefix(1) | VARIED,
            '500 --random-output-len 100 --random-range-ratio \'{"input":0.8,"output":0.5}\'',
            None,
        ),
        (
            {"preset": "rag"},  # The sd of uniform lengths is their half-width over root 3.
            '{"input":0.5773,"output":0.866}',
            "uniform from 2,536 to 9,464 tokens, with an sd of 2,000",
        ),
        ({"preset": "code"}, "--random-range-ratio 0.999 ", "the same mean and an sd of 60"),
        ({"input_tokens": {"min": 1, "max": 9}}, '"input":0.7475', None),
        ({"input_tokens": 1}, "--random-input-len 2", "2 tokens"),
        ({"burstiness": 0.25}, "--request-rate 4 --burstiness 0.25", None),
        ({"burstiness": float("inf")}, "--burstiness inf", None),
        ({"rate": None, "concurrency": 16}, f"{LLAMA_8B} --max-concurrency 16 --num-", None),
        (
            {
                "rate": None,
                "stages": [{"rate": 9, "duration_s": 10}, {"rate": 1, "duration_s": 30}],
            },
            "--request-rate 3 --num-prompts 120",
            "from 1 to 9",
        ),
        ({"spikes": [SPIKE], "requests": 320}, "--request-rate 8 --num-prompts 320", "spikes"),
        (
            {"cycle": {"swing": 0.5, "period_s": 100}, "duration_s": 100},
            "--request-rate 4 --num-prompts 400",
            "from 2 to 6",
        ),
        ({"timeout_s": 5}, "--request-rate 4", "beyond 5 s"),
        ({"input_tokens": 131_000}, "131000", "131,128 tokens, above max_model_len"),
    ],
)
def test_traffic_is_reproduced_or_the_difference_is_named(keys, words, note):
    command = bench({"rate": 4} | keys)
    assert words in command.text
    assert says(command, note) if note else command.notes == []


def test_an_old_benchmark_gets_only_what_it_has():
    workload = {"rate": 4, "burstiness": float("inf"), "priority": 2} | prefix(1) | VARIED
    command = bench(workload, version="0.11.0", scheduling_policy="priority")
    for words in ("--burstiness 1000000000", "-ratio 0.8 ", "--ready-check-timeout-sec 0"):
        assert words in command.text
    assert says(command, "answers are uniform from 20 to 180 tokens, not 50 to 150")
    assert says(command, "cannot send the engine a priority")


def test_a_timed_closed_loop_sends_as_many_as_the_simulation():
    workload = {"concurrency": 2, "duration_s": 5}
    assert f"--num-prompts {simulate(workload).requests.completed} " in bench(workload).text


def test_sessions_keep_their_reuse():
    session = {"turns": 2, "added_tokens": 100}
    workload = {"concurrency": 1, "requests": 4, "input_tokens": 800, "output_tokens": 100}
    command = bench(workload | {"session": session})
    # Prompts of 800 and 1,000 tokens, the second of which repeats 900.
    assert "--max-concurrency 1 --num-prompts 4" in command.text
    assert "--random-prefix-len 450 --random-input-len 450" in command.text
    assert says(command, "no sessions")


def test_a_trace_with_hashes_is_replayed(tmp_path):
    rows = mooncake((0, 1024, 10, [1, 2]), (1000, 1000, 20, [1, 3]), (3000, 512, 30, [1]))
    (tmp_path / AWKWARD).mkdir()
    trace = write_trace(tmp_path / AWKWARD, rows)
    command = bench({"trace": trace, "rate_scale": 2, "duration_s": 2})
    assert calls_in_sh(command, tmp_path)[0][4:14] == [
        *("--num-prompts", "2", "--dataset-name", "timed_trace", "--dataset-path", trace),
        *("--timed-trace-chunk-hash-size", "512", "--timed-trace-sec-multiplier", "0.0005"),
    ]
    assert command.notes == []
    assert says(bench({"trace": trace}, version="0.19.1"), "cannot replay")
    assert says(bench({"trace": trace, "start_s": 1}), "cannot replay")


@pytest.mark.parametrize(
    "rows",
    [
        [(1000, 1024, 10, [1, 2]), (0, 1024, 10, [1, 3])],
        [(0, 1024, 10, [1, 2]), (1000, 1100, 10, [1, 3])],
        [(10**12, 1024, 10, [1, 2]), (10**12 + 1000, 1024, 10, [1, 3])],
    ],
    ids=["unsorted", "a block with no id", "unix times"],
)
def test_a_trace_that_would_be_replayed_wrongly_is_measured(tmp_path, rows):
    command = bench({"trace": write_trace(tmp_path, mooncake(*rows))})
    assert "--request-rate 1 " in command.text
    assert "--random-prefix-len 256" in command.text  # One of two prompts repeats 512 tokens.
    assert says(command, "cannot replay")


def test_a_replay_may_stop_among_simultaneous_requests(tmp_path):
    rows = mooncake((0, 512, 10, [1]), *((500, 512, 10 + n, [n]) for n in range(20)))
    assert "timed_trace" in bench({"trace": write_trace(tmp_path, rows), "requests": 4}).text


def test_a_prefix_longer_than_the_prompts_is_refused():
    with pytest.raises(InputError, match="is part of input_tokens"):
        bench({"rate": 1, "input_tokens": 500} | prefix(2))


def test_a_csv_gives_its_rate_burstiness_and_lengths(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("arrival_s,input_tokens,output_tokens\n0,100,10\n1,200,10\n4,300,10\n")
    assert (
        "--request-rate 0.5 --burstiness 4 --num-prompts 3 --dataset-name random "
        "--random-input-len 200 --random-output-len 10"
    ) in bench({"trace": str(path)}).text


def test_streams_run_at_once_each_with_its_own_seed_target_and_priority(tmp_path):
    streams = [{"rate": 1, "name": AWKWARD}, {"rate": 2, "priority": -1, "slo": {}}]
    keys = {"gateway": {"flow_control": {"ordering": "slo-deadline"}}, "slo": {"ttft_p99_ms": 300}}
    command = bench(streams, seed=-1, scheduling_policy="priority", **keys)
    first, second = sorted(calls_in_sh(command, tmp_path), key=lambda words: words[5])

    def value(words, flag):
        return words[words.index(flag) + 1] if flag in words else None

    assert [value(words, "--seed") for words in (first, second)] == ["4294967295", "0"]
    assert [value(words, "--goodput") for words in (first, second)] == ["ttft:300", None]
    assert [value(words, "--extra-body") for words in (first, second)] == [None, '{"priority":1}']
    assert value(first, "--metadata") == f"stream={AWKWARD}"
    assert "\n" not in value(first, "--header")
    assert "x-llm-d-slo-ttft-ms=300" in first
    assert "x-llm-d-inference-objective=priority-minus-1" in second
    assert "x-llm-d-inference-fairness-id=stream-1" in second
    assert command.text.count(" &\n") == 2


def test_several_replicas_are_reached_through_the_gateway():
    assert says(bench({"rate": 1}, replicas=2), "at the gateway")
