"""Read from each release's argument parser."""

import shlex

VLLM_11 = set(
    shlex.split("""
    --tensor-parallel-size --pipeline-parallel-size --enable-expert-parallel --dtype --quantization
    --max-model-len --max-num-seqs --max-num-batched-tokens --block-size --gpu-memory-utilization
    --kv-cache-memory-bytes --num-gpu-blocks-override --kv-cache-dtype --scheduling-policy
    --long-prefill-token-threshold --enable-prefix-caching --no-enable-prefix-caching
    --enable-chunked-prefill --no-enable-chunked-prefill --async-scheduling --no-async-scheduling
    --enforce-eager --api-server-count --tokenizer-mode --speculative-config --kv-transfer-config
    --enable-lora --max-loras --max-cpu-loras --max-lora-rank --data-parallel-size
    --data-parallel-backend --distributed-executor-backend
    """)
)
VLLM_11_1 = VLLM_11 | {"--nnodes", "--node-rank"}
VLLM_18 = VLLM_11_1 | {"--performance-mode"}
VLLM_19 = VLLM_18 | {"--scheduler-reserve-full-isl", "--no-scheduler-reserve-full-isl"}
SGLANG = set(
    shlex.split("""
    --model-path --port --tp-size --pp-size --ep-size --dtype --quantization --context-length
    --max-running-requests --page-size --mem-fraction-static --kv-cache-dtype --max-total-tokens
    --chunked-prefill-size --max-prefill-tokens --cuda-graph-max-bs --disable-radix-cache
    --disable-overlap-schedule --enable-priority-scheduling --schedule-low-priority-values-first
    --disable-cuda-graph --tokenizer-worker-num --tokenizer-mode --disaggregation-mode --dp-size
    --enable-dp-attention --nnodes --node-rank --enable-lora --max-loras-per-batch --max-lora-rank
    --max-loaded-loras --speculative-algorithm --speculative-num-steps --speculative-eagle-topk
    --speculative-num-draft-tokens --speculative-draft-model-path --lora-target-modules
    --speculative-ngram-max-bfs-breadth --is-embedding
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
    ("vllm", "0.11.1"): VLLM_11_1,
    ("vllm", "0.15.1"): VLLM_11_1,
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
    --header --ready-check-timeout-sec --save-result --result-filename --metadata --lora-modules
    """)
)
BENCH_35 = BENCH_11 | set(
    shlex.split("""
    --extra-body --timed-trace-chunk-hash-size --timed-trace-sec-multiplier
    --timed-trace-label-timestamp --timed-trace-label-input-length
    --timed-trace-label-output-length --timed-trace-label-hash-ids
    """)
)
