# yaml-language-server: $schema=../../docs/scenario.schema.json
# Long prompts and a tight limit on the gaps between tokens: does a prefill pool pay?
model: Qwen/Qwen3-14B
workload:
  rate: 20
  input_tokens: 4096
  output_tokens: 256
slo:
  ttft_p99_ms: 1000
  itl_p99_ms: 25
search:
  devices: [H100-SXM]
