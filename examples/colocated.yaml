# yaml-language-server: $schema=../docs/scenario.schema.json
# A GPU whose host also runs other work. docs/host.md varies it.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  concurrency: 64
  requests: 384
  input_tokens: 1019
  output_tokens: 463
deployment:
  device: H100-SXM
  engine:
    async_scheduling: false
  host:
    cores: 16
    neighbours: 128  # Threads of other programs that always want a core.
