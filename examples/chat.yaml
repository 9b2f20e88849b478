# yaml-language-server: $schema=../docs/scenario.schema.json
# A chat service whose conversations start with one of eight system prompts.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  name: chat
  rate: 15
  duration_s: 600
  input_tokens: {mean: 1200, sd: 500}
  output_tokens: {mean: 250, sd: 150}
  prefix: {tokens: 512, groups: 8}
deployment:
  device: H100-SXM
slo:
  ttft_p99_ms: 300
  tpot_p99_ms: 50
