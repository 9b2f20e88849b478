# A recurrent hybrid on another engine, for comparing the two builds.
model: Qwen/Qwen3-Next-80B-A3B-Instruct
workload: {concurrency: 24, requests: 150, input_tokens: {min: 2000, max: 9000},
           output_tokens: {min: 20, max: 200}, prefix: {tokens: 2000, groups: 2}}
deployment: {device: B200, tp: 2, weight_dtype: nvfp4, engine: {name: sglang}}
