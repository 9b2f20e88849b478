# The gateway's paths that the examples leave out, for comparing the two builds.
model: Qwen/Qwen3-8B
workload:
  - {name: chat, rate: 3, duration_s: 60, priority: 1, prefix: {tokens: 300, groups: 5},
     session: {turns: 3, think_s: 1}, slo: {ttft_p99_ms: 500}}
  - {name: batch, rate: 30, duration_s: 60, priority: -1, timeout_s: 20, pool: small}
deployment:
  - {name: large, device: H100-SXM, losses: [{at_s: 20}], cold_start: {provision_s: 1}}
  - {name: small, device: L40S, replicas: 2, engine: {num_gpu_blocks_override: 3000}}
gateway: {epp_config: ../examples/llm-d/epp-config.yaml, admission: token-bucket, retries: 1}
