# yaml-language-server: $schema=../docs/scenario.schema.json
# Chat shares a server that a burst of batch work overloads. Priorities keep chat within the SLO;
# compare with --set deployment.engine.scheduling_policy=fcfs.
model: Qwen/Qwen3-14B
workload:
  - name: chat
    rate: 2
    duration_s: 300
    input_tokens: {mean: 600, sd: 300}
    output_tokens: {mean: 200, sd: 100}
    priority: 1
  - name: batch
    stages:
      - {rate: 0, duration_s: 60}
      - {rate: 20, duration_s: 60}
    input_tokens: 2000
    output_tokens: {min: 50, max: 150}
deployment:
  device: H100-SXM
  engine: {scheduling_policy: priority, max_num_seqs: 64, max_num_batched_tokens: 2048}
slo:
  ttft_p99_ms: 1000
