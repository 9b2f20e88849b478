# yaml-language-server: $schema=../docs/scenario.schema.json
# DeepSeek on two nodes: each GPU runs attention for requests of its own, and has 16 of the experts.
model: deepseek-ai/DeepSeek-V3
workload:
  concurrency: 512
  requests: 4096
  input_tokens: 1024
  output_tokens: 512
deployment:
  device: H200
  dp: 16
  ep: 16
  network: {gbit_per_s: 400, gpus_per_node: 8}
