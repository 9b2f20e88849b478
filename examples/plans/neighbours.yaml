# yaml-language-server: $schema=../../docs/scenario.schema.json
# A chat service on machines that also run batch jobs. `dryserve plan` weighs what to do about them.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  name: chat
  rate: 25
  input_tokens: {mean: 1000, sd: 300}
  output_tokens: {mean: 200, sd: 80}
deployment:
  host:
    cores: 16       # That come with each replica's GPUs.
    neighbours: 96  # Busy threads on those cores.
slo:
  ttft_p99_ms: 300
  tpot_p99_ms: 25
search:
  devices: [H100-SXM, A100-SXM-80GB, L40S]
  pp: [1]
