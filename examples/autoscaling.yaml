# yaml-language-server: $schema=../docs/scenario.schema.json
# A day's cycle in an hour, with a spike and a lost replica.
model: meta-llama/Llama-3.1-8B-Instruct
workload:
  preset: chat
  rate: 20
  duration_s: 3600
  cycle: {swing: 0.9, period_s: 3600}
  spikes:
    - {start_s: 2900, duration_s: 120, factor: 3}
deployment:
  device: L40S
  replicas: 2
  autoscaling: {max_replicas: 16, kv_usage: 0.2, queue_length: 5}
  cold_start: {provision_s: 45, weights_gb_per_s: 1}
  losses:
    - {at_s: 1800}
gateway:
  routing: least-loaded
  retries: 1
slo:
  ttft_p90_ms: 1000
