# yaml-language-server: $schema=../docs/scenario.schema.json
# An EAGLE head drafts three tokens a step. Raise the concurrency to see the gain shrink.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  concurrency: 1
  requests: 1024
  input_tokens: 512
  output_tokens: 256
deployment:
  device: H100-SXM
  engine:
    speculative: {tokens: 3, acceptance: 0.7}
