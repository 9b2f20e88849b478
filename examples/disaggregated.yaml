# yaml-language-server: $schema=../docs/scenario.schema.json
# Two replicas only prefill and one only decodes, so that no prompt interrupts an answer.
model: Qwen/Qwen3-14B
workload:
  rate: 4
  requests: 1000
  input_tokens: 4096
  output_tokens: 256
deployment:
  - {name: prefill, role: prefill, device: H100-SXM, replicas: 2}
  - {name: decode, role: decode, device: H100-SXM, replicas: 1}
slo:
  ttft_p99_ms: 1000
  itl_p99_ms: 50
