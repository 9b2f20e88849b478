# yaml-language-server: $schema=../docs/scenario.schema.json
# Batch work overloads four H100s that also serve chat. slo-aware sheds enough of it for chat to keep
# its TTFT. compare_admission.py runs this under each admission policy.
model: Qwen/Qwen3-14B
workload:
  - {name: chat, rate: 15, priority: 1, duration_s: 200, input_tokens: 1024, output_tokens: 256}
  - {name: batch, rate: 75, priority: -1, duration_s: 200, input_tokens: 1024, output_tokens: 256,
     slo: {}}  # Batch has no target, so shedding it is no miss.
deployment:
  device: H100-SXM
  replicas: 4
gateway:
  routing: llm-d
  admission: slo-aware
slo:
  ttft_p99_ms: 300
