# yaml-language-server: $schema=../../docs/scenario.schema.json
# Long answers to short prompts, on unbuilt processing-in-memory and on GPUs.
# CENT can only be owned, so the A100s are too, at its paper's price. The other GPUs are rented.
model: meta-llama/Llama-3.1-70B-Instruct
workload: {rate: 0.5, preset: reasoning}
slo: {ttft_p90_ms: 60000, tpot_p90_ms: 100}
deployment:
  device: A100-SXM-80GB
  tp: 4
  owned: {purchase_usd: 42128}  # Four cards and their host.
search:
  devices: [CENT, A100-SXM-80GB, H100-SXM, H200]
