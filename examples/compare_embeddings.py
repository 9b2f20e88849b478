"""Runs embeddings.yaml on each kind of deployment: python examples/compare_embeddings.py"""

from pathlib import Path

import yaml

import dryserve

scenario = yaml.safe_load(Path(__file__).with_name("embeddings.yaml").read_text())
quiet, *_, burst, after = scenario["workload"]["stages"]
cpu = {"device": "Xeon-6975P-C"}
CASES = {
    "CPUs sized for the quiet hours (c8i.xlarge)": {
        "deployment": cpu | {"cpu": {"instance": "c8i.xlarge"}}
    },
    "CPUs sized for the burst (c8i.4xlarge)": {
        "deployment": cpu | {"cpu": {"instance": "c8i.4xlarge"}}
    },
    "An L4": {"deployment": {"device": "L4"}},
    "A seventh of an A100 (1g.5gb)": {"deployment": {"device": "A100-SXM-40GB/1g.5gb"}},
    "c8i.xlarge, overflowing into an L4": {},
    "The same, if the burst comes with no ramp": {
        "workload": scenario["workload"] | {"stages": [quiet, burst, after]}
    },
}

print("| Deployment | $ an hour | $ per M tokens | P99, ms | Within 1 s | Bill spent idle |")
print("|---|---|---|---|---|---|")
for label, keys in CASES.items():
    result = dryserve.simulate(scenario | keys)
    cost, on_time = result.cost, result.slo.goodput_per_s * result.duration_s
    print(
        f"| {label} | {cost.usd_per_hour:.2f} | {cost.usd_per_million_input_tokens:.2f} "
        f"| {result.e2e_ms.p99:,.0f} | {on_time / result.requests.arrived:.1%} "
        f"| {cost.idle_share:.0%} |"
    )
