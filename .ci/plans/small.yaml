# Small enough for the interpreted build, which must give the same plan and the same page.
model: Qwen/Qwen3-8B
workload: {rate: 60, input_tokens: {mean: 800, sd: 300}, output_tokens: 8}
slo: {ttft_p90_ms: 150}
search: {devices: [H100-SXM, L40S], tp: [1], pp: [1]}
