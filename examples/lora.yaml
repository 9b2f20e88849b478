# yaml-language-server: $schema=../docs/scenario.schema.json
# A hundred adapters, a few of them popular, on four replicas with eight slots each.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  rate: 30
  requests: 5000
  input_tokens: 512
  output_tokens: 128
  lora: {adapters: 100, skew: 1, rank: 16}
deployment:
  device: H100-SXM
  replicas: 4
  engine: {max_loras: 8}
gateway:
  scorers: {lora-affinity-scorer: 1, queue-scorer: 1}
