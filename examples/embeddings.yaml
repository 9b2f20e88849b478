# yaml-language-server: $schema=../docs/scenario.schema.json
# Four hours of search queries, with a re-indexing job that ramps up and runs for ten minutes.
# CPUs carry the quiet hours, and overflow into a GPU that is held only for the burst.
model: BAAI/bge-large-en
workload:
  input_tokens: {min: 32, max: 224}
  stages:
    - {rate: 1, duration_s: 6600}
    - {rate: 10, duration_s: 120}
    - {rate: 20, duration_s: 120}
    - {rate: 60, duration_s: 600}
    - {rate: 1, duration_s: 6960}
deployment:
  - name: cpu
    device: Xeon-6975P-C
    cpu: {instance: c8i.xlarge}
    overflow: {pool: gpu}
  - name: gpu
    device: L4
    replicas: 0
    autoscaling: {min_replicas: 0, max_replicas: 2, queue_length: 8}
slo: {e2e_p99_ms: 1000}
prices: {provider: aws}
