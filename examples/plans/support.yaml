# yaml-language-server: $schema=../../docs/scenario.schema.json
# A support assistant at its busiest hour. It names no deployment: `dryserve plan` finds one.
model: Qwen/Qwen3-14B
workload:
  name: support
  rate: 40
  input_tokens: {mean: 1500, sd: 500}
  output_tokens: {mean: 200, sd: 100}
  prefix: {tokens: 800, groups: 4}  # One system prompt for each product.
slo:
  ttft_p99_ms: 400
  tpot_p99_ms: 40
