# Experts, a window and a pipeline, for comparing the two builds.
model: openai/gpt-oss-120b
workload: {rate: 6, requests: 300, input_tokens: {mean: 3000, sd: 3000},
           output_tokens: {mean: 100, sd: 100}, prefix: {tokens: 1000, groups: 3}}
deployment: {device: L40S, tp: 2, pp: 2, ep: 2, engine: {kv_cache_dtype: fp8}}
