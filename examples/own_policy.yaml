# yaml-language-server: $schema=../docs/scenario.schema.json
# Routes with the class in shortest_prefill.py. Compare with --routing llm-d.
model: Qwen/Qwen3-14B
workload:
  rate: 20
  duration_s: 300
  input_tokens: {mean: 3000, sd: 1000}
  output_tokens: {mean: 200, sd: 100}
  prefix: {tokens: 2000, groups: 200}
deployment:
  device: H100-SXM
  replicas: 4
gateway:
  routing: {name: "shortest_prefill:ShortestPrefill", tokens_per_request: 30}
slo:
  ttft_p99_ms: 600
