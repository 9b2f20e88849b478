model: meta-llama/Llama-3.1-8B-Instruct
workload:
  rate: 200
  requests: 100000
  input_tokens: 1280
  output_tokens: 256
  prefix: {tokens: 1024, groups: 32}
deployment:
  device: H100-SXM
  replicas: 16
  engine: {block_size: 16, max_num_seqs: 256, max_num_batched_tokens: 2048}
gateway: {routing: llm-d}
