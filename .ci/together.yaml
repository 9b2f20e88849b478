# The mechanisms at once, which the examples have one by one.
model: Qwen/Qwen3-30B-A3B
workload:
  rate: 6
  requests: 400
  input_tokens: {mean: 2000, sd: 1000}
  output_tokens: {mean: 100, sd: 80}
  prefix: {tokens: 1024, groups: 12}
  timeout_s: 4
  lora: {adapters: 6}
deployment:
  - role: prefill
    device: H100-SXM
    replicas: 2
    tp: 2
    network: {gpus_per_node: 1, gbit_per_s: 100}
    kv_offload: {host: {gib: 1}, disk: {gib: 4}}
    losses: [{at_s: 20}]
    engine: &engine
      max_loras: 3
      max_model_len: 16384
      num_gpu_blocks_override: 400
      kv_cache_dtype: int4_per_token_head
      speculative: {tokens: 2, acceptance: 0.6}
  - {role: decode, device: H200, dp: 2, ep: 2, replicas: 2, engine: *engine}
gateway:
  prefix_index: precise
  retries: 1
  scorers: {prefix-cache-scorer: 2, lora-affinity-scorer: 1, queue-scorer: 1}
