# yaml-language-server: $schema=../docs/scenario.schema.json
# Conversations pause for longer than the GPU's cache keeps them, but not host memory and the disk.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  rate: 0.3
  duration_s: 1800
  input_tokens: 6000
  output_tokens: 100
  session: {turns: 5, think_s: {mean: 90, sd: 90}, added_tokens: 200}
deployment:
  device: L40S
  kv_offload:
    host: {gib: 64}
    disk: {gib: 1000}
