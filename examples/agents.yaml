# yaml-language-server: $schema=../docs/scenario.schema.json
# Agent loops, whose context grows with each tool call. Routing decides whether a turn finds that
# context cached: compare with --routing round-robin.
model: Qwen/Qwen3-14B
workload:
  name: agents
  rate: 1
  duration_s: 600
  input_tokens: {mean: 3000, sd: 800}
  output_tokens: {mean: 120, sd: 80}
  prefix: {tokens: 1500, groups: 16}
  session:
    turns: {min: 4, max: 16}
    think_s: {mean: 2, sd: 2}
    added_tokens: {mean: 600, sd: 400}
  timeout_s: 60
deployment:
  device: H100-SXM
  replicas: 4
slo:
  ttft_p90_ms: 300
