# yaml-language-server: $schema=../docs/scenario.schema.json
# Four replicas behind llm-d's default scorers. docs/sweeps.md tunes their weights.
model: Qwen/Qwen3-14B
workload:
  rate: 30
  duration_s: 120
  input_tokens: {mean: 2000, sd: 600}
  output_tokens: {mean: 150, sd: 80}
  prefix: {tokens: 1200, groups: 24}
deployment:
  device: H100-SXM
  replicas: 4
gateway:
  scorers: {prefix-cache-scorer: 3, queue-scorer: 2, kv-cache-utilization-scorer: 2, active-request-scorer: 0}
slo:
  tpot_p99_ms: 50
