# yaml-language-server: $schema=../../docs/scenario.schema.json
# An 8B chat model, from one request in 100 s to 50 a second, on one cloud's CPUs and GPUs.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  input_tokens: {min: 64, max: 448}
  output_tokens: {min: 32, max: 224}
slo: {ttft_p90_ms: 10000, tpot_p90_ms: 200}  # As fast as people read.
prices: {provider: aws}
search:
  rates: {min: 0.01, max: 50}
  weight_dtype: [q4_k_m]  # llama.cpp may use it.
